"""Statistics of the labelled images and of their label conventions, computed once per run."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np

from sarship.core import boxes
from sarship.core.arrays import Array, Floats
from sarship.core.concurrency import get_thread_count
from sarship.datasets.dataset import LabelledImage, read_greyscale
from sarship.inference.preprocessing import estimate_clutter_level
from sarship.readers.radiometry import Radiometry

#: Images past this total are decoded for each crop. Those with ships are cached first.
_CACHE_BYTES = 3_400_000_000
_CLUTTER_CELL_PX = 16
_MIN_CLUTTER_CONTRAST = 2.2
#: The contrast is relative to that of the image's median cell, which holds speckle only.
_MAX_PEAK_COUNT, _MIN_PEAK_CONTRAST = 24, 1.5
#: A dataset with fewer ships is taken as it is labelled.
_MIN_SHIP_COUNT = 200
#: Median side of the bright extent over the side of the box, under which boxes are loose.
_MIN_TIGHTNESS = 0.92
#: Median ship length under which a dataset is already at Sentinel-1's scale.
_MAX_COARSE_LENGTH_PX = 18


@dataclass(frozen=True)
class ImageStatistics:
    image: LabelledImage
    #: None if the image did not fit in the cache.
    cached_pixels: Array | None
    radiometry: Radiometry
    clutter_level: float
    #: Per ship, from -1 to 1: the correlation of x and y, which gives the diagonal it lies along.
    correlations: Floats
    #: Per ship: from the centre of its box to its intensity centroid. NaN for a dark ship.
    centroid_offsets_xy: Floats
    #: Per ship: the box around its pixels above half its peak.
    extents_xyxy: Floats
    #: Centres of bright cells without a ship: mostly land.
    clutter_xy: Floats
    #: Compact bright targets without a label: the likely false positives.
    peaks_xy: Floats

    def read_pixels(self) -> Array:
        return read_greyscale(self.image.path) if self.cached_pixels is None else self.cached_pixels


@dataclass(frozen=True)
class DatasetStatistics:
    """The images of one directory, with the conventions of their labels."""

    images: Sequence[ImageStatistics]
    #: Median offset of ships from their boxes. VOC's inclusive corners give half a pixel, which
    #: flipping would turn into a whole pixel of label noise.
    label_offset_xy: Floats
    has_loose_boxes: bool
    is_coarse: bool

    @property
    def empty_fraction(self) -> float:
        """The fraction of the images that have no ship."""
        return fmean(not each.image.ships for each in self.images)


def compute_dataset_statistics(images: Sequence[LabelledImage]) -> list[DatasetStatistics]:
    """Decode and analyse `images`, grouped by directory."""
    ordered = sorted(images, key=lambda image: not len(image.ships.xyxy))
    by_directory: dict[Path, list[ImageStatistics]] = defaultdict(list)
    free_bytes = _CACHE_BYTES
    with ThreadPoolExecutor(get_thread_count()) as pool:
        for pixels, statistics in pool.map(_analyse_image, ordered, buffersize=64):
            free_bytes -= pixels.nbytes
            if free_bytes >= 0:
                statistics = replace(statistics, cached_pixels=pixels)
            by_directory[statistics.image.path.parent].append(statistics)
    return [_summarise_dataset(group) for group in by_directory.values()]


def _summarise_dataset(images: list[ImageStatistics]) -> DatasetStatistics:
    ships_xyxy = np.vstack([each.image.ships.xyxy for each in images])
    lengths_px = boxes.get_sizes_wh(ships_xyxy).max(axis=1)
    is_coarse = not len(lengths_px) or bool(np.median(lengths_px) < _MAX_COARSE_LENGTH_PX)
    if len(ships_xyxy) < _MIN_SHIP_COUNT:
        return DatasetStatistics(images, np.zeros(2), False, is_coarse)
    extents_xyxy = np.vstack([each.extents_xyxy for each in images])
    tightness = (
        np.median(boxes.compute_areas(extents_xyxy) / boxes.compute_areas(ships_xyxy)) ** 0.5
    )
    if tightness < _MIN_TIGHTNESS:
        return DatasetStatistics(images, np.zeros(2), True, is_coarse)
    offsets_xy = np.ma.masked_invalid(np.vstack([each.centroid_offsets_xy for each in images]))
    offset_xy = np.ma.median(offsets_xy, axis=0).filled(0).clip(-1, 1)
    return DatasetStatistics(images, offset_xy, False, is_coarse)


def _analyse_image(image: LabelledImage) -> tuple[Array, ImageStatistics]:
    pixels = read_greyscale(image.path)
    radiometry = Radiometry.from_pixels(pixels)
    amplitude = radiometry.convert_to_amplitude(pixels)
    level = estimate_clutter_level(amplitude)
    amplitude = cv2.patchNaNs(amplitude, 0)
    corners_xyxy = np.rint(image.ships.xyxy).clip(0).astype(int)
    regions = [np.s_[top:bottom, left:right] for left, top, right, bottom in corners_xyxy]
    moments = np.reshape([_compute_moments(amplitude[r] - 2 * level) for r in regions], (-1, 3))
    extents_xyxy = np.reshape([_measure_extent(amplitude[r]) for r in regions], (-1, 4))
    for region in regions:
        amplitude[region] = level
    cell_counts = [max(side // _CLUTTER_CELL_PX, 1) for side in pixels.shape[::-1]]
    means = cv2.resize(amplitude, cell_counts, interpolation=cv2.INTER_AREA)
    clutter_yx = np.argwhere(means > _MIN_CLUTTER_CONTRAST * (level + radiometry.intensity_offset))
    return pixels, ImageStatistics(
        image,
        None,
        radiometry,
        level,
        moments[:, 0],
        corners_xyxy[:, :2] + moments[:, 1:] - boxes.get_centres_xy(image.ships.xyxy),
        extents_xyxy + np.tile(corners_xyxy[:, :2], 2),
        (clutter_yx[:, ::-1] + 0.5) * _CLUTTER_CELL_PX,
        _find_peaks(amplitude, means, level + radiometry.intensity_offset),
    )


def _compute_moments(excess: Floats) -> tuple[float, float, float]:
    """Return the x-y correlation and the centroid (x, y) of the positive part of `excess`."""
    if not (excess > 0).any():
        return 0.0, np.nan, np.nan
    moments = cv2.moments(np.maximum(excess, 0, dtype=np.float64))
    correlation = moments["mu11"] / max(np.sqrt(abs(moments["mu20"] * moments["mu02"])), 1e-9)
    x, y = (moments[name] / moments["m00"] + 0.5 for name in ("m10", "m01"))
    return float(np.clip(correlation, -0.93, 0.93)), x, y


def _measure_extent(amplitude: Floats) -> Floats:
    """Return the box, with a margin of 1 px, of the bright component nearest the centre."""
    height, width = amplitude.shape
    if not amplitude.size:
        return np.array([0.0, 0, 1, 1])
    weighted = amplitude * np.outer(np.hanning(height + 2)[1:-1], np.hanning(width + 2)[1:-1])
    peak_yx = np.unravel_index(weighted.argmax(), weighted.shape)
    peak = amplitude[peak_yx]
    is_bright = amplitude >= (peak + min(peak, np.quantile(amplitude, 0.2))) / 2
    components = cv2.connectedComponents(cv2.dilate(is_bright.view(np.uint8), np.ones((3, 3))))[1]
    x, y, width, height = cv2.boundingRect(
        (is_bright & (components == components[peak_yx])).view(np.uint8)
    )
    half_wh = np.maximum(np.array([width, height]) / 2 + 1, 3)
    centre_xy = np.array([x + width / 2, y + height / 2])
    return np.concatenate([centre_xy - half_wh, centre_xy + half_wh])


def _find_peaks(amplitude: Floats, cell_means: Floats, level: float) -> Floats:
    """Return the centres of the cells whose peak most exceeds the darkest neighbouring cell."""
    halved = cv2.resize(amplitude, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    rows, columns = cell_means.shape
    side = _CLUTTER_CELL_PX // 2
    if min(halved.shape) < side:
        return np.zeros((0, 2))
    peaks = halved[: rows * side, : columns * side].reshape(rows, side, -1).max(axis=1)
    peaks = peaks.reshape(rows, columns, side).max(axis=2)
    background = np.maximum(cv2.erode(cell_means, np.ones((3, 3))), level)
    contrast = (peaks / (background + cell_means / 2)).ravel()
    strongest = np.argsort(-contrast)[:_MAX_PEAK_COUNT]
    row, column = np.divmod(
        strongest[contrast[strongest] > _MIN_PEAK_CONTRAST * np.median(contrast)], columns
    )
    return (np.column_stack([column, row]) + 0.5) * _CLUTTER_CELL_PX
