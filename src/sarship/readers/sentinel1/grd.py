"""A band of a GRD product, with the border noise of old products masked."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import cv2
import numpy as np

from sarship.core.arrays import Array, Floats
from sarship.readers.scene import ALL_COLUMNS
from sarship.readers.sentinel1.calibration import ThermalNoise, read_gains
from sarship.readers.sentinel1.measurement import MeasurementReader, ProductBand
from sarship.readers.sentinel1.product import Measurement, Product

_FIRST_CLEAN_IPF = 2.9
_MAX_BORDER_PX = 1500
_SMOOTHING_PX = 15
# Border noise is darker than the adjacent sea. Thermal noise alone keeps the sea near 20 DN,
# which is the only lower bound in cross-polarisation.
_THRESHOLD_BOUNDS_DN = {"co": (12, 30), "cross": (12, 16)}
_BORDER_TO_INTERIOR_RATIO = 0.65


def has_border_noise(product: Product) -> bool:
    return (product.ipf_version or _FIRST_CLEAN_IPF) < _FIRST_CLEAN_IPF


class GrdBand(ProductBand):
    def __init__(
        self, product: Product, measurement: Measurement, shape: tuple[int, int], is_denoised: bool
    ) -> None:
        super().__init__(product, is_denoised)
        self._measurement, self._shape = measurement, shape
        self._reader: MeasurementReader | None = None

    def open_files(self) -> None:
        self._reader = reader = MeasurementReader(self.product, self._measurement, self._shape)
        calibration = self.product.read_xml(self._measurement.calibration)
        self._gains = read_gains(calibration, np.arange(self._shape[1]))
        if has_border_noise(self.product):
            self._read_window = _BorderMask(reader, self._shape, self._measurement.pol).read_window
        else:
            self._read_window, self.has_random_access = reader.read_window, reader.has_random_access
            self.is_memory_mapped = reader.is_memory_mapped

    def read_window(self, rows: slice, columns: slice, out: Array | None = None) -> Array:
        return self._read_window(rows, columns, out)

    def set_read_region(self, region_px: Any) -> None:
        # Border masking needs whole rows and columns.
        if self._reader and not has_border_noise(self.product):
            self._reader.set_read_region(region_px)

    def convert_to_amplitude(self, samples: Array, top: int, left: int) -> Floats:
        """Return the square root of sigma nought."""
        height, width = samples.shape
        amplitude = self.radiometry.convert_to_amplitude(samples)
        amplitude /= self._gains.interpolate_window(
            np.arange(top, top + height), slice(left, left + width)
        )
        return amplitude

    @property
    def has_noise_table(self) -> bool:
        return self._noise.is_usable

    def compute_noise(self, rows: slice, columns: slice) -> Floats:
        lines = np.arange(rows.start, rows.stop)
        return (
            self._noise.interpolate_window(lines, columns)
            / self._gains.interpolate_window(lines, columns) ** 2
        )

    @cached_property
    def _noise(self) -> ThermalNoise:
        document = self.product.read_xml(self._measurement.noise)
        return ThermalNoise(document, np.arange(self._shape[1]))

    def close(self) -> None:
        if self._reader:
            self._reader.close()


class _BorderMask:
    """Sets low non-zero margins, which resemble calm sea, to 0, independently of the window."""

    def __init__(self, reader: MeasurementReader, shape: tuple[int, int], pol: str) -> None:
        self._bounds_dn = _THRESHOLD_BOUNDS_DN["co" if pol in ("VV", "HH") else "cross"]
        self._reader = reader
        end_rows, self._side_px = (min(_MAX_BORDER_PX, side // 2) for side in shape)
        self._zone_edges = (0, end_rows, shape[0] - end_rows, shape[0])
        self._cached_zone: tuple[int, Array] | None = None

    def read_window(self, rows: slice, columns: slice, out: Array | None = None) -> Array:
        parts = []
        for zone, (start, stop) in enumerate(pairwise(self._zone_edges)):
            top, bottom = max(rows.start, start), min(rows.stop, stop)
            if top < bottom and zone == 1:
                parts.append(self._read_with_masked_sides(top, bottom)[:, columns])
            elif top < bottom:
                parts.append(
                    self._read_end_zone(start, stop)[top - start : bottom - start, columns]
                )
        return np.concatenate(parts, out=out)

    def _read_with_masked_sides(self, top: int, bottom: int) -> Array:
        samples = self._reader.read_window(slice(top, bottom), ALL_COLUMNS)
        for inward in (samples, samples[:, ::-1]):
            _mask_margin(inward[:, : self._side_px], self._bounds_dn)
        return samples

    def _read_end_zone(self, start: int, stop: int) -> Array:
        """The first or last rows are cached, because their margin is found along columns."""
        if self._cached_zone is None or self._cached_zone[0] != start:
            samples = self._read_with_masked_sides(start, stop)
            _mask_margin(samples.T if start == 0 else samples[::-1].T, self._bounds_dn)
            self._cached_zone = start, samples
        return self._cached_zone[1]


def _mask_margin(inward: Array, bounds_dn: tuple[int, int]) -> None:
    """Set the run of low values at the start of each row to 0."""
    smoothed = cv2.blur(np.ascontiguousarray(inward), (_SMOOTHING_PX, 1))
    interior = np.median(smoothed[:, smoothed.shape[1] * 3 // 4 :: 5], axis=1)
    threshold = np.clip(_BORDER_TO_INTERIOR_RATIO * interior, *bounds_dn)
    above = smoothed > threshold[:, None]
    depth = np.where(above.any(axis=1), np.argmax(above, axis=1), smoothed.shape[1])
    depth[depth > 0] += _SMOOTHING_PX // 2 + 1  # smoothing moves a bright edge outward
    inward[np.arange(inward.shape[1]) < depth[:, None]] = 0
