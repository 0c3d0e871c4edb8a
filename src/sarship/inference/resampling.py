"""Downsampling of fine imagery to a pixel size at which ships have sizes that detectors know."""

import math
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from sarship.core.arrays import Array
from sarship.readers.chips import Chip
from sarship.readers.radiometry import Radiometry
from sarship.readers.scene import BandReader, Scene, SceneMetadata

# At this size the longest ships span 130 px.
_TARGET_PIXEL_M = 3.0
_MAX_FACTOR = 12
_MIN_SIDE_PX = 32
_CHUNK_PIXELS = 2**22


def select_downsampling_factor(metadata: SceneMetadata) -> int:
    """Return the side of the blocks to average: 1 if the pixel size is coarse or unknown."""
    if not metadata.pixel_size_m:
        return 1
    factor = round(_TARGET_PIXEL_M / math.sqrt(math.prod(metadata.pixel_size_m)))
    return max(min(factor, _MAX_FACTOR, min(metadata.height, metadata.width) // _MIN_SIDE_PX), 1)


def downsample_scene(scene: Scene, factor: int) -> Scene:
    """Return a view of the means of `factor` x `factor` blocks, without a georeference."""
    if factor == 1:
        return scene
    metadata = scene.metadata
    bands = [_DownsampledBand(band, metadata, factor) for band in scene.bands]
    height, width = math.ceil(metadata.height / factor), math.ceil(metadata.width / factor)
    return Scene(SceneMetadata(metadata.name, height, width, bands[0].radiometry), bands)


def upsample_chip(chip: Chip, factor: int, metadata: SceneMetadata) -> Chip:
    """Interpolate a chip of a downsampled scene to the pixels of the scene that has `metadata`."""
    if factor == 1:
        return chip
    top, left = chip.top * factor, chip.left * factor
    amplitude = cv2.resize(chip.amplitude, None, fx=factor, fy=factor)
    return replace(
        chip,
        amplitude=amplitude[: metadata.height - top, : metadata.width - left],
        top=top,
        left=left,
    )


class _DownsampledBand(BandReader):
    """Its samples are amplitudes. Calibrated ones are averaged as power, as in multilooking."""

    def __init__(self, band: BandReader, metadata: SceneMetadata, factor: int) -> None:
        self._band, self._factor = band, factor
        self._height, self._width = metadata.height, metadata.width
        self.radiometry = Radiometry(intensity_offset=band.radiometry.intensity_offset)
        self.has_random_access = band.has_random_access

    def read_window(self, rows: slice, columns: slice, out: Array | None = None) -> Array:
        factor = self._factor
        first, last, _ = columns.indices(math.ceil(self._width / factor))
        if out is None:
            out = np.empty((rows.stop - rows.start, last - first), np.float32)
        source_columns = slice(first * factor, min(last * factor, self._width))
        chunk_rows = max(_CHUNK_PIXELS // (out.shape[1] * factor**2), 1)
        for start in range(0, len(out), chunk_rows):
            chunk, top = out[start : start + chunk_rows], (rows.start + start) * factor
            source_rows = slice(top, min(top + len(chunk) * factor, self._height))
            samples = self._band.read_window(source_rows, source_columns)
            amplitude = self._band.convert_to_amplitude(samples, top, source_columns.start)
            chunk[:] = self._average_blocks(amplitude, chunk.shape[::-1])
        return out

    def _average_blocks(self, amplitude: Array, size_wh: Any) -> Array:
        padding = (0, -amplitude.shape[0] % self._factor, 0, -amplitude.shape[1] % self._factor)
        amplitude = cv2.copyMakeBorder(amplitude, *padding, cv2.BORDER_REPLICATE)
        exponent = 2 if self.radiometry.is_calibrated else 1
        planes = np.fmax(amplitude, 0) ** exponent, np.isfinite(amplitude).astype(np.float32)
        mean, valid_fraction = (
            cv2.resize(p, size_wh, interpolation=cv2.INTER_AREA) for p in planes
        )
        return (mean / np.maximum(valid_fraction, 1e-6)) ** (1 / exponent)
