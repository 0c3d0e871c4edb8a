"""The interface through which every kind of input is read."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sarship.core.arrays import Array, Floats
from sarship.core.errors import BadInputError
from sarship.readers.radiometry import CALIBRATED_RADIOMETRY, Radiometry

if TYPE_CHECKING:
    from sarship.geo.georeference import Georeference

#: A whole Sentinel-1 scene is about 26,000 x 17,000 px.
MAX_WIDTH_PX, MAX_PIXELS = 250_000, 50 * 10**9
ALL_COLUMNS = slice(None)


@dataclass(frozen=True)
class SceneMetadata:
    """What is known of a scene without reading its pixels."""

    name: str
    height: int
    width: int
    #: Of the primary band.
    radiometry: Radiometry = CALIBRATED_RADIOMETRY
    georeference: Georeference | None = None
    #: One per band; None where the input does not state it.
    polarisations: tuple[str | None, ...] = (None,)
    #: The user's pixel size, which applies to a scene without a georeference.
    pixel_size_override_m: float | None = None
    #: Labelled text for `sarship info` and the report. The labels are keys of `info --json`.
    properties: Mapping[str, str] = field(default_factory=dict)
    #: What was inferred where the input is ambiguous, each with the option that overrides it.
    assumptions: tuple[str, ...] = ()

    @cached_property
    def pixel_size_m(self) -> tuple[float, float] | None:
        """Along x and y, at the centre."""
        if self.georeference:
            return self.georeference.compute_pixel_size_m(self.width / 2, self.height / 2)
        size_m = self.pixel_size_override_m
        return (size_m, size_m) if size_m else None

    @cached_property
    def time(self) -> datetime | None:
        """The acquisition time of the centre, in UTC."""
        centre_xy = np.array([[self.width / 2], [self.height / 2]])
        return self.georeference.compute_times(*centre_xy)[0] if self.georeference else None


def check_dimensions(name: str, height: int, width: int) -> None:
    if width > MAX_WIDTH_PX or height * width > MAX_PIXELS:
        raise BadInputError(
            f"{name} declares {width:,} x {height:,} px, over the limit of {MAX_WIDTH_PX:,} "
            f"columns and {MAX_PIXELS:,} pixels; split it into smaller images"
        )


class BandReader(ABC):
    """One band in one storage format. Windows are shaped (rows, columns)."""

    radiometry = CALIBRATED_RADIOMETRY
    #: Whether a window costs only its own pixels, in any order and from any thread. If not, one
    #: thread reads from the top down.
    has_random_access = False
    #: Whether a wide window is a view of the file, so that overlapping rows cost nothing.
    is_memory_mapped = False

    def open_files(self) -> None:  # noqa: B027 (only products keep pixels in separate files)
        """Validate and open the files that `read_window` needs."""

    @abstractmethod
    def read_window(self, rows: slice, columns: slice, out: Array | None = None) -> Array:
        """Return the stored samples, with 0 for no-data, in `out` if it is given."""

    def set_read_region(self, region_px: Any) -> None:  # noqa: B027 (only for remote files)
        """Fetch only the tiles that intersect a shapely geometry; others read as no-data."""

    def convert_to_amplitude(self, samples: Array, top: int, left: int) -> Floats:
        return self.radiometry.convert_to_amplitude(samples)

    def close(self) -> None:  # noqa: B027 (only products own files)
        """Close the band's files."""


@dataclass(frozen=True)
class Strip:
    """Rows of a scene, in memory. Its methods take scene coordinates, and are thread-safe."""

    top: int
    left: int
    bands: Sequence[BandReader]
    #: The samples of each band; None for one that is read on demand.
    planes: Sequence[Array | None]

    @property
    def samples(self) -> Array:
        """Of the primary band."""
        assert self.planes[0] is not None
        return self.planes[0]

    def get_samples(self, rows: slice, columns: slice, band_index: int = 0) -> Array:
        if (plane := self.planes[band_index]) is None:
            return self.bands[band_index].read_window(rows, columns)
        top, left = self.top, self.left
        return plane[rows.start - top : rows.stop - top, columns.start - left : columns.stop - left]

    def read_amplitude(self, band_index: int, rows: slice, columns: slice) -> Floats:
        """Return float32 amplitude, calibrated where the input allows, with NaN for no-data."""
        samples = self.get_samples(rows, columns, band_index)
        return self.bands[band_index].convert_to_amplitude(samples, rows.start, columns.start)


@dataclass(frozen=True)
class Scene:
    """A SAR image of one or more co-registered bands, of which the first is the primary one.

    Windows are shaped (bands, rows, columns).
    """

    metadata: SceneMetadata
    bands: Sequence[BandReader]
    #: Files that several bands share, closed with the scene.
    resources: ExitStack = field(default_factory=ExitStack)

    @property
    def has_random_access(self) -> bool:
        return all(band.has_random_access for band in self.bands)

    def select_band(self, index: int) -> Scene:
        """Return a one-band view that shares this scene's open files."""
        band, polarisations = self.bands[index], (self.metadata.polarisations[index],)
        metadata = replace(self.metadata, radiometry=band.radiometry, polarisations=polarisations)
        return Scene(metadata, (band,))

    def open_bands(self) -> None:
        for band in self.bands:
            band.open_files()

    def set_read_region(self, region_px: Any) -> None:
        """Limit what is fetched of remote bands that are streamed to a shapely geometry."""
        for band in self._streamed_bands:
            band.set_read_region(region_px)

    @property
    def _streamed_bands(self) -> list[BandReader]:
        return [self.bands[0], *(band for band in self.bands[1:] if not band.has_random_access)]

    def read_window(self, rows: slice, columns: slice = ALL_COLUMNS) -> Array:
        """Return the stored samples, with 0 for no-data."""
        rows = slice(*rows.indices(self.metadata.height)[:2])
        return _stack_bands([band.read_window(rows, columns) for band in self.bands])

    def convert_to_amplitude(self, samples: Array, top: int, left: int) -> Floats:
        """Return float32 amplitude, calibrated where the input allows, with NaN for no-data."""
        pairs = zip(self.bands, samples, strict=True)
        return _stack_bands([band.convert_to_amplitude(plane, top, left) for band, plane in pairs])

    def stream_strips(
        self,
        row_spans: Iterable[tuple[int, int]],
        columns: slice = ALL_COLUMNS,
        *,
        in_place: bool = False,
    ) -> Iterator[Strip]:
        """Yield the strip of each (top, bottom) span, reading overlapping rows only once.

        A second band is read only in the windows that are requested of a strip if it has random
        access, and otherwise in parallel with the primary band. With `in_place`, the spans must
        have equal heights, and each strip overwrites the last.
        """
        spans, streamed = list(row_spans), self._streamed_bands
        primary, *others = (
            _read_strips(band, spans, columns, in_place) if band in streamed else repeat(None)
            for band in self.bands
        )
        with ThreadPoolExecutor(1) as pool:
            for top, _ in spans:
                pending = [pool.submit(next, strips) for strips in others]
                planes = [next(primary), *(future.result() for future in pending)]
                yield Strip(top, columns.start or 0, self.bands, planes)

    def close(self) -> None:
        for band in self.bands:
            band.close()
        self.resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _read_strips(
    band: BandReader, spans: Sequence[tuple[int, int]], columns: slice, in_place: bool
) -> Iterator[Array]:
    strip, next_row = None, 0
    free_buffers: list[Array] = []
    for top, bottom in spans:
        if strip is None or band.is_memory_mapped:
            strip = band.read_window(slice(top, bottom), columns)
        else:
            overlap = strip[len(strip) - max(next_row - top, 0) :]
            if not (in_place and strip.flags.writeable):
                strip = _allocate_strip((bottom - top, strip.shape[1]), strip.dtype, free_buffers)
            strip[: len(overlap)] = overlap
            if bottom > next_row:
                band.read_window(slice(top + len(overlap), bottom), columns, strip[len(overlap) :])
        next_row = bottom
        yield strip


def _allocate_strip(shape: tuple[int, int], dtype: Any, free_buffers: list[Array]) -> Array:
    """Reuse the memory of released strips, since the kernel is slow to clear new pages."""
    buffer = free_buffers.pop() if free_buffers else None
    if buffer is None or buffer.shape != shape:
        buffer = np.empty(shape, dtype)
    strip = np.asarray(buffer.data)  # its views keep it alive, unlike those of a plain view
    weakref.finalize(strip, free_buffers.append, buffer)
    return strip


def _stack_bands(planes: Sequence[Array]) -> Array:
    return planes[0][None] if len(planes) == 1 else np.stack(planes)  # one band needs no copy
