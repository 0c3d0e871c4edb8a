"""Running a detector on the windows of a strip, and again with more context on near misses."""

import math
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from sarship.core import boxes
from sarship.core.arrays import Array, Floats, Ints
from sarship.core.boxes import BoxSet
from sarship.inference.detector import Detector, find_boxes_on_data
from sarship.inference.nms import CORE_XYXY, WINDOW_XYXY
from sarship.inference.preprocessing import restore_thermal_noise
from sarship.inference.prescreening import CELL_PX, select_context_windows
from sarship.inference.tiling import MAX_TILE_PX, Window
from sarship.readers.radiometry import Radiometry
from sarship.readers.scene import Strip

_MAX_CALL_PIXELS = 2**19  # bounds the memory of the windows in one call of the detector
_SAME_SHIP_IOU = 0.25


class _Retry(NamedTuple):
    """The network scores a faint ship lower in a small window than in its whole tile."""

    #: A near miss scores under the default threshold, but at least this fraction of it.
    min_fraction: float
    margin_px: int


_CALIBRATED_RETRIES = (_Retry(0.7, 2 * CELL_PX),)
# Far more ships score near the threshold in 8-bit images, so the closest get their whole tile.
_UNCALIBRATED_RETRIES = (_Retry(0.5, 2 * CELL_PX), _Retry(0.85, MAX_TILE_PX))


class TileWindow(NamedTuple):
    """A window to search, with the tile that holds it."""

    window: Window
    tile: Window
    #: The tile's, in the unit of its brightness. If None, the window's own is used.
    clutter_level: float | None = None


@dataclass(frozen=True)
class WindowSearch:
    strip: Strip
    radiometry: Radiometry
    detector: Detector
    min_score: float

    def detect_ships(self, windows: list[TileWindow]) -> BoxSet:
        """Return scene-pixel boxes for `merge_across_windows`. `windows` are in order of tiles."""
        detected, indices = self._search_windows(windows)
        if detected:
            box_windows = [windows[index] for index in indices]
            is_calibrated = self.radiometry.is_calibrated
            for retry in _CALIBRATED_RETRIES if is_calibrated else _UNCALIBRATED_RETRIES:
                detected = self._rescore_near_misses(detected, box_windows, retry)
        return detected

    def _rescore_near_misses(
        self, detected: BoxSet, box_windows: list[TileWindow], retry: _Retry
    ) -> BoxSet:
        """Raise each near miss to its score in a larger window. `box_windows` has one per box."""
        threshold, scores = self.detector.default_min_score, detected.scores.copy()
        is_near_miss = (scores < threshold) & (scores >= retry.min_fraction * threshold)
        is_near_miss &= [window.shape != tile.shape for window, tile, _ in box_windows]
        windows = []
        for (tile, level), group in groupby(
            np.flatnonzero(is_near_miss), lambda index: box_windows[index][1:]
        ):
            larger = select_context_windows(detected.xyxy[list(group)], tile, retry.margin_px)
            windows += [TileWindow(window, tile, level) for window in larger]
        retried, _ = self._search_windows(windows)
        for xyxy, score in zip(retried.xyxy, retried.scores, strict=True):
            iou = boxes.compute_iou(detected.xyxy, xyxy)
            if is_near_miss[best := iou.argmax()] and iou[best] > _SAME_SHIP_IOU:
                scores[best] = max(scores[best], score)
        return replace(detected, scores=scores)

    def _search_windows(self, windows: list[TileWindow]) -> tuple[BoxSet, Ints]:
        """Return the boxes that reach their windows' cores, and the index of each one's window."""
        box_sets, is_on_data = [], []
        calls = np.cumsum([math.prod(window.shape) for window, *_ in windows]) // _MAX_CALL_PIXELS
        for _, call_indices in groupby(range(len(windows)), calls.item):
            amplitudes, call_sets = self._call_detector([windows[i] for i in call_indices])
            box_sets += call_sets
            box_amplitudes = (a for a, b in zip(amplitudes, call_sets, strict=True) for _ in b.xyxy)
            xyxy = np.concatenate([box_set.xyxy for box_set in call_sets])
            is_on_data += find_boxes_on_data(box_amplitudes, xyxy).tolist()
        if not (local := BoxSet.concatenate_sets(box_sets)):
            return local, np.zeros(0, int)
        indices = np.repeat(np.arange(len(windows)), list(map(len, box_sets)))
        windows_xyxy = np.array([window.xyxy for window, *_ in windows])[indices]
        cores_xyxy = np.array([window.core_xyxy for window, *_ in windows])[indices]
        xyxy = local.xyxy + np.tile(windows_xyxy[:, :2], 2)
        is_kept = (boxes.compute_intersections(xyxy, cores_xyxy) > 0) & is_on_data
        attributes = {WINDOW_XYXY: windows_xyxy, CORE_XYXY: cores_xyxy}
        detected = BoxSet(xyxy, local.scores.astype(float), attributes=attributes)
        return detected[is_kept], indices[is_kept]

    def _call_detector(self, windows: list[TileWindow]) -> tuple[list[Floats], list[BoxSet]]:
        """Return each window's amplitude, and its boxes in its own pixels."""
        strip, radiometry = self.strip, self.radiometry

        def restore_noise(amplitude: Array) -> Array:
            return restore_thermal_noise(amplitude) if radiometry.is_calibrated else amplitude

        def read_other_band(index: int) -> Array:
            return restore_noise(strip.read_amplitude(1, *windows[index].window.slices))

        amplitudes, levels = [], []
        for window, _, level in windows:
            amplitude = strip.read_amplitude(0, *window.slices)
            amplitudes.append(restore_noise(amplitude))
            if level and radiometry.is_calibrated:  # apply the calibration gain to it too
                brightness = radiometry.compute_brightness(strip.get_samples(*window.slices))
                peak = int(brightness.argmax())
                gain = amplitude.item(peak) / max(brightness.item(peak), 1e-30)
                level = level * gain if gain > 0 and amplitudes[-1] is amplitude else None
            levels.append(level)
        reader = read_other_band if len(strip.bands) > 1 else None
        return amplitudes, self.detector(amplitudes, radiometry, reader, self.min_score, levels)
