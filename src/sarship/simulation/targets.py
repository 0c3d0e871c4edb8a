"""Target signatures at 10 m pixel spacing, synthesised from point scatterers."""

from dataclasses import dataclass

import cv2
import numpy as np

from sarship.core.arrays import Array, Bools, Floats
from sarship.simulation.fields import sample_log_uniform

# The visibility threshold is 26 dB below the peak, clipped to 3 to 15 dB above the clutter level.
_VISIBLE_OVER_CLUTTER = (2.0, 32.0)
_VISIBLE_UNDER_PEAK = 10**-2.6
_SIDELOBE_RADIUS_PX, _MAIN_LOBE_RADIUS_PX = 90, 4


@dataclass(frozen=True)
class TargetSignature:
    #: Power without clutter, normalised to a peak of 1.
    power: Floats
    #: The ship's extent, excluding sidelobes and azimuth smear.
    hull_mask: Bools

    def flip_and_resize(self, rng: np.random.Generator, scale: float) -> TargetSignature:
        """Return a copy that is randomly transposed and flipped, and resized by `scale`."""
        power, hull = self.power, self.hull_mask
        if rng.random() < 0.5:
            power, hull = power.T, hull.T
        flip = np.s_[:: rng.choice((-1, 1)), :: rng.choice((-1, 1))]
        side = max(round(len(power) * scale), 3)
        method = cv2.INTER_AREA if scale < 0.8 else cv2.INTER_LINEAR
        power, hull_fraction = (
            cv2.resize(plane[flip].astype(np.float32), (side, side), interpolation=method)
            for plane in (power, hull)
        )
        return TargetSignature(power / power.max(), hull_fraction >= min(0.3, hull_fraction.max()))

    def compute_visible_box(self, contrast: float) -> Floats:
        """Return the xyxy box of the hull pixels visible at peak-to-clutter ratio `contrast`."""
        on_hull = self.power * self.hull_mask
        threshold = np.clip(_VISIBLE_UNDER_PEAK * contrast, *_VISIBLE_OVER_CLUTTER) / contrast
        is_visible = on_hull >= min(threshold, on_hull.max())
        x, y, width, height = cv2.boundingRect(is_visible.view(np.uint8))
        # Benchmark annotations include a margin, and a 2 px box cannot be matched by IoU.
        half_wh = np.maximum(np.array([width, height]) / 2 + 0.5, 2.5)
        centre = np.array([x + width / 2, y + height / 2])
        return np.concatenate([centre - half_wh, centre + half_wh])


def synthesise_signature(rng: np.random.Generator, length_px: float) -> TargetSignature:
    """Return log-normal scatterers on a hull, convolved with a SAR impulse response."""
    half = int(length_px / 2) + 30
    beam_px = length_px / rng.uniform(5.5, 8)
    angle = rng.uniform(0, np.pi)
    along, across = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    count = max(int(length_px * (1 + beam_px) * rng.uniform(0.5, 1.5)), 1)
    offsets = rng.uniform(-0.5, 0.5, (count, 2)) * (length_px, beam_px)
    points_xy = half + offsets[:, :1] * along + offsets[:, 1:] * across
    strength = rng.lognormal(0, rng.uniform(0.6, 1.8), count)
    # Modulate along the hull: decks backscatter less than the superstructure.
    strength *= np.exp(rng.uniform(0, 1.6) * np.cos(offsets[:, 0] / length_px * rng.uniform(2, 14)))
    if rng.random() < 0.3:
        strength[rng.integers(count)] += strength.max() * sample_log_uniform(rng, 2, 40)
    width_px = rng.uniform(0.7, 1.15)
    cols, rows = (
        generate_impulse_response(rng, np.arange(2 * half + 1) - points_xy[:, [axis]], width_px)
        for axis in (0, 1)
    )
    power = ((rows.T * strength) @ cols).astype(np.float32)
    bow, stern = (np.rint(half + end * length_px * along).astype(int) for end in (0.5, -0.5))
    hull = cv2.line(np.zeros(power.shape, np.uint8), bow, stern, 1, round(beam_px) + 3)
    taper = np.hanning(len(power)).astype(np.float32) ** 0.5
    power *= np.outer(taper, taper)
    return TargetSignature(power / power.max(), hull.view(bool))


def add_specular_return(rng: np.random.Generator, signature: TargetSignature) -> TargetSignature:
    """Return `signature` with one dominant scatterer, whose sidelobes form a long cross."""
    radius_px = _SIDELOBE_RADIUS_PX
    power, hull = np.pad(signature.power, radius_px), np.pad(signature.hull_mask, radius_px)
    scatterers_yx = np.argwhere(power * hull >= 0.05 * (power * hull).max())
    row, col = scatterers_yx[rng.integers(len(scatterers_yx))].tolist()
    pattern = generate_sidelobe_pattern(rng, radius_px)
    if rng.random() < 0.3:  # in a geocoded image, azimuth is not parallel to the y axis
        rotation = cv2.getRotationMatrix2D((radius_px, radius_px), rng.uniform(-20, 20), 1)
        pattern = cv2.warpAffine(pattern, rotation, pattern.shape)
    add_patch(power, pattern * sample_log_uniform(rng, 2, 100), row - radius_px, col - radius_px)
    # The main lobe covers a small hull, so the annotation must include it.
    hull_mask = cv2.circle(hull.astype(np.uint8), (int(col), int(row)), _MAIN_LOBE_RADIUS_PX, 1, -1)
    return TargetSignature(power / power.max(), hull_mask.view(bool))


def generate_sidelobe_pattern(rng: np.random.Generator, radius_px: int) -> Floats:
    """Return a point target's 2-D impulse response, tapered to 0 at `radius_px`."""
    distance_px = np.arange(-radius_px, radius_px + 1)
    taper = np.hanning(len(distance_px))
    width_px = rng.uniform(0.8, 1.2)
    return np.outer(
        *(taper * generate_impulse_response(rng, distance_px, width_px) for _ in range(2))
    )


def generate_impulse_response(
    rng: np.random.Generator, distance_px: Array, width_px: float
) -> Floats:
    """Return power along one image axis: a Gaussian main lobe and rippled sidelobes."""
    distance_px = distance_px.astype(np.float32)
    ripple = 1 + 0.8 * np.cos(distance_px * rng.uniform(1.5, 3))
    sidelobes = sample_log_uniform(rng, 1e-3, 3e-2) * ripple / (1 + (distance_px / 2.5) ** 2)
    return np.exp(-0.5 * (distance_px / width_px) ** 2) + sidelobes


def add_patch(image: Floats, patch: Floats, top: int, left: int) -> None:
    """Add the part of `patch` that falls inside the image."""
    rows = slice(max(top, 0), min(top + patch.shape[0], image.shape[0]))
    cols = slice(max(left, 0), min(left + patch.shape[1], image.shape[1]))
    if rows.start < rows.stop and cols.start < cols.stop:
        inside = np.s_[rows.start - top : rows.stop - top, cols.start - left : cols.stop - left]
        image[rows, cols] += patch[inside]
