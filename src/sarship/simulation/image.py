"""Composing sea, land, speckle and ships into an image with ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from sarship.core import boxes
from sarship.core.arrays import Bools, Floats
from sarship.simulation import clutter, targets
from sarship.simulation.fields import generate_speckle, sample_log_uniform
from sarship.simulation.targets import TargetSignature

_MIN_SPECULAR_DB = 30


@dataclass
class SimulatedImage:
    power: Floats
    #: Mean sea clutter power, without swell and speckle.
    clutter_power: Floats
    land_mask: Bools
    ships_xyxy: Floats = field(default_factory=boxes.create_empty_boxes)

    def add_ship(self, signature: TargetSignature, row: int, col: int, contrast_db: float) -> None:
        """Add `signature` centred on (row, col), unless it would overlap land or another ship."""
        contrast = 10 ** (contrast_db / 10)
        top, left = row - len(signature.power) // 2, col - len(signature.power) // 2
        xyxy = signature.compute_visible_box(contrast) + np.array([left, top, left, top])
        # A low-contrast target needs a wider margin to be distinguishable from the shore.
        margin_px = 1 if contrast_db > 25 else 8
        x0, y0, x1, y1 = np.maximum(boxes.pad_boxes(xyxy, margin_px), 0).astype(int)
        padded = boxes.pad_boxes(xyxy, 2)
        has_overlap = boxes.compute_intersections(self.ships_xyxy, padded).any()
        if has_overlap or self.land_mask[y0:y1, x0:x1].any():
            return
        # Skip a target that the sidelobes of a brighter one would mask.
        peak_power = contrast * self.clutter_power[row, col]
        if self.power[y0:y1, x0:x1].max(initial=0) > peak_power:
            return
        targets.add_patch(self.power, signature.power * peak_power, top, left)
        self.ships_xyxy = np.vstack([self.ships_xyxy, xyxy])


def simulate_sea(
    rng: np.random.Generator,
    shape: tuple[int, int],
    *,
    land_mask: Bools | None = None,
    looks: int = 5,
    blur_px: float = 0.8,
    swell_db: float = 0.5,
) -> SimulatedImage:
    """Return an image without ships. The defaults resemble a Sentinel-1 IW GRD."""
    sea_power = clutter.generate_sea_power(rng, shape)
    mean = sea_power * clutter.generate_swell(rng, shape, swell_db) if swell_db else sea_power
    if land_mask is None:
        land_mask = np.zeros(shape, bool)
    else:
        mean = clutter.add_land_clutter(rng, mean, land_mask)
    return SimulatedImage(mean * generate_speckle(rng, shape, looks, blur_px), sea_power, land_mask)


def scatter_ships(
    rng: np.random.Generator,
    image: SimulatedImage,
    count: int,
    *,
    contrast_db: tuple[float, float],
    scale: float = 1.0,
    real_signatures: Sequence[TargetSignature] = (),
) -> None:
    """Try to add `count` ships, some of them clustered. `scale` is 1 at 10 m pixels."""
    height, width = image.power.shape
    for _ in range(count):
        if real_signatures and rng.random() < 0.6:
            signature = real_signatures[rng.choice(len(real_signatures))]
            signature = signature.flip_and_resize(rng, scale * sample_log_uniform(rng, 0.75, 1.25))
        else:
            signature = targets.synthesise_signature(rng, sample_log_uniform(rng, 1.5, 42))
            signature = signature.flip_and_resize(rng, scale)
        if rng.random() < 0.15:  # a ship that rolls or turns is smeared along azimuth
            sigma_px, gain = sample_log_uniform(rng, 2, 10), sample_log_uniform(rng, 0.01, 0.3)
            smear = cv2.GaussianBlur(signature.power, (1, 0), 0, sigmaY=sigma_px)
            signature = TargetSignature(signature.power + gain * smear, signature.hull_mask)
        col, row = rng.integers(0, (width, height))
        if len(image.ships_xyxy) and rng.random() < 0.25:
            neighbour_xy = boxes.get_centres_xy(image.ships_xyxy[-1]) + rng.normal(0, 14, 2)
            col, row = np.clip(neighbour_xy, 0, (width - 1, height - 1)).astype(int)
        low, high = contrast_db
        peak_db = low + (high - low) * rng.random() ** 1.6
        if peak_db > _MIN_SPECULAR_DB and rng.random() < 0.4:
            signature, peak_db = (
                targets.add_specular_return(rng, signature),
                peak_db + rng.uniform(3, 20),
            )
        image.add_ship(signature, int(row), int(col), peak_db)
