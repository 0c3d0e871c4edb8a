"""Cell-averaging CFAR with guard cells: the classical detector, which needs no training."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from statistics import NormalDist

import cv2
import numpy as np

from sarship.core.arrays import Bools, Floats
from sarship.core.boxes import BoxSet
from sarship.inference.detector import (
    WindowReader,
    average_bands,
    find_boxes_on_data,
    iterate_box_crops,
)
from sarship.readers.radiometry import Radiometry

_MIN_RING_PIXELS = 100
_LOOKS_BOUNDS = (1.0, 30.0)
_BLOCK_PX = 16
_CLUSTER_KERNEL = np.ones((7, 7), np.uint8)  # target pixels within 7 px belong to one ship
_SIDELOBE_RATIO = 10**-2.0


@dataclass(frozen=True)
class CfarDetector:
    """Thresholds each pixel against the mean intensity of a square ring of clutter around it.

    Clutter intensity is modelled as gamma-distributed, with the window's equivalent looks.
    """

    #: Sides of the squares that bound the ring. The guard holds a 400 m ship at 10 m pixels.
    guard_px: int = 61
    outer_px: int = 91
    false_alarm_rate: float = 1e-10
    #: A target at the threshold scores 0.5, and one 10 dB above it 0.91.
    default_min_score: float = 0.5

    def __call__(
        self,
        amplitudes: Sequence[Floats],
        radiometry: Radiometry,
        read_other_band: WindowReader | None = None,
        min_score: float = 0,
        clutter_levels: Sequence[float | None] = (),
    ) -> list[BoxSet]:
        offset, box_sets = radiometry.intensity_offset, []
        for index, amplitude in enumerate(amplitudes):
            box_set = _cluster_targets(*self.compute_exceedance(amplitude + offset))
            if read_other_band and box_set:
                other = read_other_band(index)
                _, ratio = self.compute_exceedance(other + offset)
                crops = iterate_box_crops(repeat(ratio), box_set.xyxy)
                peaks = np.array([crop.max() for crop in crops])
                has_other = find_boxes_on_data(repeat(other), box_set.xyxy)
                scores = average_bands(box_set.scores, peaks / (1 + peaks), has_other)
                box_set = BoxSet(box_set.xyxy, scores)
            box_sets.append(box_set)
        return box_sets

    def compute_exceedance(self, amplitude: Floats) -> tuple[Floats, Floats]:
        """Return the intensity and its ratio to each pixel's threshold; both are 0 in no-data."""
        is_valid = np.isfinite(amplitude)
        intensity = np.where(is_valid, amplitude, 0).astype(np.float64) ** 2
        looks = estimate_equivalent_looks(intensity)
        factor = _compute_threshold_factor(looks, self.false_alarm_rate)
        ratio = intensity / (factor * self._compute_ring_mean(intensity, is_valid))
        # A target in the ring raises its neighbours' threshold, so a second pass censors targets.
        targets = cv2.dilate((ratio > 1).view(np.uint8), _CLUSTER_KERNEL)
        if targets.any():
            is_clutter = is_valid & (targets == 0)
            ratio = intensity / (factor * self._compute_ring_mean(intensity, is_clutter))
        return intensity, ratio

    def _compute_ring_mean(self, intensity: Floats, is_clutter: Bools) -> Floats:
        def sum_ring(plane: Floats) -> Floats:
            outer, guard = (
                cv2.boxFilter(plane, -1, (s, s), normalize=False, borderType=cv2.BORDER_CONSTANT)
                for s in (self.outer_px, self.guard_px)
            )
            return outer - guard

        count, total = sum_ring(is_clutter.astype(np.float64)), sum_ring(intensity * is_clutter)
        is_usable = (count >= _MIN_RING_PIXELS) & (total > 0)
        return np.where(is_usable, total / np.maximum(count, 1), np.inf)


def _compute_threshold_factor(looks: float, false_alarm_rate: float) -> float:
    """Return the quantile of unit-mean gamma speckle, by the Wilson-Hilferty approximation."""
    variance = 1 / (9 * looks)
    return (1 - variance - NormalDist().inv_cdf(false_alarm_rate) * variance**0.5) ** 3


def estimate_equivalent_looks(intensity: Floats) -> float:
    """Return the median over blocks of mean squared over variance, which is robust to targets."""
    rows, columns = (side // _BLOCK_PX for side in intensity.shape)
    blocks = intensity[: rows * _BLOCK_PX, : columns * _BLOCK_PX]
    blocks = blocks.reshape(rows, _BLOCK_PX, columns, _BLOCK_PX)
    mean, variance = blocks.mean(axis=(1, 3)), blocks.var(axis=(1, 3))
    is_usable = (blocks.min(axis=(1, 3)) > 0) & (variance > 0)
    looks = np.median(mean[is_usable] ** 2 / variance[is_usable]) if is_usable.any() else 1.0
    return float(np.clip(looks, *_LOOKS_BOUNDS))


def _cluster_targets(intensity: Floats, ratio: Floats) -> BoxSet:
    """Return a box for each cluster of target pixels, excluding its sidelobes."""
    targets = ratio > 1
    dilated = cv2.dilate(targets.view(np.uint8), _CLUSTER_KERNEL)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(dilated)
    xyxy, scores = [], []
    for label, (left, top, width, height) in enumerate(stats[1:, :4].tolist(), 1):
        area = np.s_[top : top + height, left : left + width]
        members = targets[area] & (labels[area] == label)
        body = members & (intensity[area] >= _SIDELOBE_RATIO * intensity[area][members].max())
        if members.sum() > 1:  # the impulse response spreads a real target over several pixels
            x, y, body_width, body_height = cv2.boundingRect(body.view(np.uint8))
            xyxy.append([left + x, top + y, left + x + body_width, top + y + body_height])
            peak = ratio[area][members].max()
            scores.append(peak / (1 + peak))
    return BoxSet(xyxy, scores)
