"""Resolving the inputs of `sarship.detect`: paths, arrays, URLs or a catalogue search."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from fnmatch import fnmatch
from pathlib import PurePath
from typing import Any

import numpy as np

from sarship.core.errors import MissingInputError, OptionError, SarshipError
from sarship.core.progress import logger
from sarship.geo.aoi import AoiSpec
from sarship.pipeline.config import convert_to_tuple, parse_time
from sarship.readers.array import GeoreferencedArray, split_time_steps
from sarship.sources.resolution import resolve_sources
from sarship.sources.scene_source import SceneSource, SourceLike, is_in_memory_image

type Inputs = SourceLike | Iterable[SourceLike]
type Time = str | datetime
type Times = Time | Sequence[Time | None] | Mapping[Any, Time]
type ErrorCallback = Callable[[SarshipError], None]


@dataclass(frozen=True)
class CatalogQuery:
    aoi: AoiSpec
    start: str | date
    end: str | date | None
    catalog: str | None

    def search_sources(self) -> list[SceneSource]:
        """Raise `MissingInputError` if the search is empty, which must not read as "no ships"."""
        from sarship.sources.catalog import search

        items = search(self.aoi, self.start, self.end, catalog=self.catalog)
        period = f"from {self.start} to {self.end or 'now'}"
        if not items:
            raise MissingInputError(f"the catalogue has no scene of --aoi {period}")
        logger.info("The catalogue has %d scene%s %s", len(items), "s" * (len(items) > 1), period)
        return resolve_sources(items)


def build_query(
    has_inputs: bool,
    aoi: AoiSpec | None,
    start: str | date | None,
    end: str | date | None,
    catalog: str | None,
) -> CatalogQuery | None:
    """Return the catalogue search that replaces the inputs, or None if there are inputs."""
    if has_inputs and (start or end):
        raise OptionError("--start and --end search a catalogue; give them or inputs, not both")
    if has_inputs:
        return None
    if aoi is None or not start:
        raise OptionError("give inputs to search, or --aoi and --start to search a catalogue")
    return CatalogQuery(aoi, start, end, catalog)


def resolve_inputs(
    inputs: Any, transform: Any, crs: Any, catalog: str | None, on_error: ErrorCallback | None
) -> list[SceneSource]:
    """Resolve explicit inputs. An xarray object yields one source per time step."""
    values = [inputs] if is_in_memory_image(inputs) else list(convert_to_tuple(inputs))
    if transform is not None or crs is not None:
        if not all(isinstance(value, np.ndarray) for value in values):
            raise OptionError("transform and crs apply only to NumPy arrays")
        values = [GeoreferencedArray(value, transform, crs) for value in values]
    steps = [step for value in values for step in split_time_steps(value)]
    return resolve_sources(steps, catalog=catalog, on_error=on_error)


def assign_times(sources: Sequence[SceneSource], times: Times | None) -> list[SceneSource]:
    """Set each source's acquisition time.

    `times` holds one time per source, in order, or else maps name patterns to times, as a
    mapping or as "PATTERN=TIME" strings.

    Raises:
        OptionError: The counts differ, a pattern matches no source, or two patterns conflict.
    """
    if isinstance(times, Mapping):
        return _assign_times_by_pattern(sources, list(times.items()))
    values = () if times is None else convert_to_tuple(times)
    if not values:
        return list(sources)
    if all(isinstance(value, str) and "=" in value for value in values):
        return _assign_times_by_pattern(sources, [value.rsplit("=", 1) for value in values])
    parsed = [None if value is None else parse_time(value) for value in values]
    if len(parsed) != len(sources):
        raise OptionError(
            f"--time needs one value per input, but has {len(parsed)} for {len(sources)}; repeat "
            "it in input order, or give --time 'PATTERN=TIME' for the inputs whose names match"
        )
    return [
        replace(source, time=time) if time else source
        for source, time in zip(sources, parsed, strict=True)
    ]


def _assign_times_by_pattern(
    sources: Sequence[SceneSource], pairs: Sequence[Sequence[Any]]
) -> list[SceneSource]:
    times: dict[int, datetime] = {}
    for pattern, value in pairs:
        time = parse_time(value)
        indices = [i for i, source in enumerate(sources) if _is_match(source.name, str(pattern))]
        if not indices:
            raise OptionError(f"--time {pattern}={value} matches the name of no input")
        for index in indices:
            if times.setdefault(index, time) != time:
                raise OptionError(f"--time gives {sources[index].name} two different times")
    return [
        replace(source, time=times[index]) if index in times else source
        for index, source in enumerate(sources)
    ]


def _is_match(name: str, pattern: str) -> bool:
    return any(part == pattern or fnmatch(part, pattern) for part in (name, PurePath(name).name))
