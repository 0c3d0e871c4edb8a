"""Calibration and thermal noise lookup tables: sigma0 = (DN^2 - noise) / gain^2."""

from datetime import datetime

import numpy as np

from sarship.core.arrays import Array, Floats
from sarship.core.errors import BadInputError
from sarship.core.xml_document import Document

_MIN_NOISE = 0.01  # real tables are about 10 to 3,000; those before IPF 2.50 are unscaled


class LookupTable:
    """Range vectors, interpolated bilinearly at `columns` and clamped beyond their ends."""

    def __init__(self, vectors: list[Document], tag: str, columns: Array) -> None:
        self.lines = np.array([vector.get_number("line") for vector in vectors])
        values = [np.interp(columns, *_read_nodes(vector, "pixel", tag)) for vector in vectors]
        self.values = np.array(values, np.float32)

    def interpolate_window(self, lines: Array, columns: slice) -> Floats:
        last = len(self.lines) - 1
        position = np.interp(lines, self.lines, np.arange(last + 1))
        before, values = position.astype(int), self.values[:, columns]
        fraction = (position - before).astype(np.float32)
        result = np.empty((len(lines), values.shape[1]), np.float32)
        for index in set(before.tolist()):
            rows = slice(*before.searchsorted((index, index + 1)))
            change = values[min(index + 1, last)] - values[index]
            np.multiply(fraction[rows, None], change, out=result[rows])
            result[rows] += values[index]
        return result


def read_gains(calibration: Document, columns: Array) -> LookupTable:
    table = LookupTable(
        calibration.find_all("calibrationVectorList/calibrationVector"), "sigmaNought", columns
    )
    if table.values.min() <= 0 or (np.diff(table.lines) < 0).any():
        raise _create_table_error(calibration)
    return table


class ThermalNoise:
    """Noise power in DN^2. Products before IPF 2.90 have no azimuth vectors."""

    def __init__(self, noise: Document, columns: Array) -> None:
        legacy = noise.find_all("noiseVectorList/noiseVector", min_count=0)
        vectors = legacy or noise.find_all("noiseRangeVectorList/noiseRangeVector")
        self._table = LookupTable(vectors, "noiseLut" if legacy else "noiseRangeLut", columns)
        self._times = [vector.get_time("azimuthTime") for vector in vectors]
        blocks = noise.find_all("noiseAzimuthVectorList/noiseAzimuthVector", min_count=0)
        self._blocks = [
            (
                _read_edges(b, "AzimuthLine"),
                _read_edges(b, "RangeSample"),
                _read_nodes(b, "line", "noiseAzimuthLut"),
            )
            for b in blocks
        ]
        self._columns = columns
        self.is_usable = bool(self._table.values.max() > _MIN_NOISE)

    def interpolate_window(
        self, lines: Array, columns: slice, burst_time: datetime | None = None
    ) -> Floats:
        if burst_time:  # an SLC's vectors are often labelled with another burst's line
            nearest = np.argmin([abs((time - burst_time).total_seconds()) for time in self._times])
            power: Floats = np.tile(self._table.values[nearest, columns], (len(lines), 1))
        else:
            power = self._table.interpolate_window(lines, columns)
        for line_edges, sample_edges, nodes in self._blocks:
            rows = slice(*np.searchsorted(lines, line_edges))
            samples = slice(*np.searchsorted(self._columns[columns], sample_edges))
            power[rows, samples] *= np.interp(lines[rows], *nodes).astype(np.float32)[:, None]
        return power


def _read_edges(block: Document, tag: str) -> tuple[float, float]:
    return block.get_number(f"first{tag}"), block.get_number(f"last{tag}") + 1


def _read_nodes(vector: Document, axis: str, tag: str) -> tuple[Floats, Floats]:
    nodes, values = vector.get_numbers(axis), vector.get_numbers(tag)
    if len(nodes) != len(values):
        raise _create_table_error(vector)
    is_valid = (values > 0) | (values.max() <= 0)  # zeros mark the no-data margins
    return nodes[is_valid], values[is_valid]


def _create_table_error(document: Document) -> BadInputError:
    return BadInputError(f"{document.name} has a damaged table; download the product again")
