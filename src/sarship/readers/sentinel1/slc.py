"""A band of an SLC product: calibrated, debursted, merged and multilooked by window."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import cv2
import numpy as np

from sarship.core.arrays import Array, Floats
from sarship.core.errors import BadInputError
from sarship.core.progress import logger
from sarship.readers.sentinel1.bursts import RANGE_LOOKS, Burst, Mosaic, Swath, intersect_ranges
from sarship.readers.sentinel1.calibration import ThermalNoise, read_gains
from sarship.readers.sentinel1.measurement import MeasurementReader, ProductBand
from sarship.readers.sentinel1.product import Measurement, Product

_CHUNK_ROWS = 32  # fits the CPU cache
_MAX_SERIAL_COLUMNS = 2048


class SlcBand(ProductBand):
    """Its samples are the square root of sigma nought already."""

    def __init__(
        self, product: Product, measurements: list[Measurement], mosaic: Mosaic, is_denoised: bool
    ) -> None:
        super().__init__(product, is_denoised)
        self.measurements, self.mosaic = measurements, mosaic
        # A swath can be downloaded alone, whereas an empty file is a failed download.
        absent = [m.swath for m in measurements if not product.has_entry(m.image)]
        self.absent_swaths = absent if len(absent) < len(measurements) else []
        self._readers: list[_SwathReader] = []

    def open_files(self) -> None:
        mosaic = self.mosaic
        boundaries = [
            0,
            *(sample // RANGE_LOOKS for sample in mosaic.swath_boundaries),
            mosaic.shape[1],
        ]
        parts = zip(self.measurements, mosaic.swaths, pairwise(boundaries), strict=True)
        for measurement, swath, span in parts:
            if measurement.swath not in self.absent_swaths:
                self._readers.append(_SwathReader(self.product, measurement, swath, range(*span)))
        self.has_random_access = all(reader.pixels.has_random_access for reader in self._readers)
        if names := " and ".join(self.absent_swaths):
            logger.warning(
                "%s has no %s pixels for %s, so only the rest is read",
                self.product.name,
                self.measurements[0].pol,
                names,
            )

    def read_window(self, rows: slice, columns: slice, out: Array | None = None) -> Array:
        return self._merge_swaths(_SwathReader.read_amplitude, rows, columns, out)

    @property
    def has_noise_table(self) -> bool:
        return all(reader.thermal_noise.is_usable for reader in self._readers)

    def compute_noise(self, rows: slice, columns: slice) -> Floats:
        return self._merge_swaths(_SwathReader.compute_noise, rows, columns, None)

    def _merge_swaths(
        self,
        read_chunk: Callable[[_SwathReader, _BurstChunk], Floats],
        rows: slice,
        columns: slice,
        out: Array | None,
    ) -> Floats:
        lines, samples = range(rows.start, rows.stop), range(self.mosaic.shape[1])[columns]
        merged = np.empty((len(lines), len(samples)), np.float32) if out is None else out
        merged[:] = 0

        def fill_swath(reader: _SwathReader) -> None:
            for chunk in reader.iterate_chunks(lines, samples):
                chunk_rows = _shift_range(chunk.lines, -lines.start)
                merged[chunk_rows, _shift_range(chunk.columns, -samples.start)] = read_chunk(
                    reader, chunk
                )

        with ThreadPoolExecutor(len(self._readers)) as pool:  # each swath is a separate file
            list(
                (pool.map if len(samples) > _MAX_SERIAL_COLUMNS else map)(fill_swath, self._readers)
            )
        return merged

    def close(self) -> None:
        for reader in self._readers:
            reader.pixels.close()


@dataclass(frozen=True)
class _BurstChunk:
    """A few valid lines of one burst, in the merged and multilooked image."""

    burst: Burst
    lines: range
    columns: range

    @property
    def tiff_rows(self) -> Array:
        return np.arange(self.lines.start, self.lines.stop) + self.burst.row_offset


class _SwathReader:
    def __init__(
        self, product: Product, measurement: Measurement, swath: Swath, columns: range
    ) -> None:
        self._product, self._measurement = product, measurement
        self._swath, self._columns = swath, columns
        self.pixels = MeasurementReader(product, measurement, swath.shape)
        if not self.pixels.is_complex:
            raise BadInputError(
                f"{product.name}: {measurement.image} is not complex, as an SLC's must be; "
                "download the product again"
            )
        # The tables vary slowly, so they are sampled once per pixel, at the centre of its looks.
        self._look_centres = (
            (np.arange(columns.stop) + 0.5) * RANGE_LOOKS - 0.5 - swath.first_sample
        )
        self._gains = read_gains(product.read_xml(measurement.calibration), self._look_centres)

    def iterate_chunks(self, lines: range, columns: range) -> Iterator[_BurstChunk]:
        for burst in self._swath.bursts:
            valid = range(-(-burst.samples.start // RANGE_LOOKS), burst.samples.stop // RANGE_LOOKS)
            across, down = (
                intersect_ranges(intersect_ranges(valid, self._columns), columns),
                intersect_ranges(burst.lines, lines),
            )
            for first in range(0, len(down) if across else 0, _CHUNK_ROWS):
                yield _BurstChunk(burst, down[first : first + _CHUNK_ROWS], across)

    def read_amplitude(self, chunk: _BurstChunk) -> Floats:
        rows, columns = chunk.tiff_rows, chunk.columns
        samples = range(columns.start * RANGE_LOOKS, columns.stop * RANGE_LOOKS)
        iq = self.pixels.read_window(
            slice(rows[0], rows[-1] + 1), _shift_range(samples, -self._swath.first_sample)
        )
        if chunk.lines.stop == self._swath.bursts[-1].lines.stop:
            self.pixels.verify_checksum()
        squares = np.square(iq, dtype=np.float32).reshape(len(rows), -1)
        means = cv2.resize(squares, (len(columns), len(rows)), interpolation=cv2.INTER_AREA)
        return np.sqrt(2 * means) / self._gains.interpolate_window(rows, _shift_range(columns, 0))

    def compute_noise(self, chunk: _BurstChunk) -> Floats:
        rows, columns = chunk.tiff_rows, _shift_range(chunk.columns, 0)
        return (
            self.thermal_noise.interpolate_window(rows, columns, chunk.burst.time)
            / self._gains.interpolate_window(rows, columns) ** 2
        )

    @cached_property
    def thermal_noise(self) -> ThermalNoise:
        return ThermalNoise(self._product.read_xml(self._measurement.noise), self._look_centres)


def _shift_range(span: range, offset: int) -> slice:
    return slice(span.start + offset, span.stop + offset)
