"""Counts and coverage for each input and zone."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import shapely

from sarship.analysis.coverage import WaterArea
from sarship.analysis.passes import get_columns
from sarship.analysis.zones import Zone
from sarship.core.records import AIS_STATUSES, Detection, SearchedImage, ZoneSummary
from sarship.maritime.coastline import LandSpec

_INPUT_ZONE_NAME = "input"


def summarise_zones(
    rows: Sequence[Detection],
    images: Sequence[SearchedImage],
    zones: Sequence[Zone],
    land: LandSpec,
    *,
    has_ais: bool,
) -> list[ZoneSummary]:
    """Return a row for each image and zone. Without zones, each image is its own zone.

    A count is None where it would mislead as a zero: in a zone that the image does not cover, and
    for the AIS statuses unless `has_ais`.
    """
    waters = {zone.name: WaterArea(zone.geometry, land) for zone in zones}
    counts = dict.fromkeys(("ships", "fixed", *AIS_STATUSES))
    summary = []
    for image in images:
        footprints = [image.footprint_wkb]
        coverages = {name: water.compute_coverage(footprints) for name, water in waters.items()}
        summary += [
            ZoneSummary(source=image.source, time=image.time, zone=name, coverage=value, **counts)
            for name, value in (coverages or {_INPUT_ZONE_NAME: _get_input_coverage(image)}).items()
        ]
    return _count_rows(summary, rows, zones, has_ais=has_ais)


def recount_summary(
    summary: Sequence[ZoneSummary], rows: Sequence[Detection], zones: Sequence[Zone]
) -> list[ZoneSummary]:
    """Count edited rows again. A summary row whose zone is not in `zones` counts all its source."""
    has_ais = any(entry.matched is not None for entry in summary)
    return _count_rows(summary, rows, zones, has_ais=has_ais)


def _get_input_coverage(image: SearchedImage) -> float:
    """An input is searched in full, unless it holds no data at all."""
    return float(image.footprint_wkb is None or not shapely.from_wkb(image.footprint_wkb).is_empty)


def _count_rows(
    summary: Sequence[ZoneSummary],
    rows: Sequence[Detection],
    zones: Sequence[Zone],
    *,
    has_ais: bool,
) -> list[ZoneSummary]:
    lonlat = get_columns(rows, "lon", "lat")
    zones_by_name = {zone.name: zone for zone in zones}
    counters: dict[tuple[str, str], Counter[str | None]] = defaultdict(Counter)
    for name in {entry.zone for entry in summary}:
        zone = zones_by_name.get(name)
        for row in compress(rows, zone.contains_positions(lonlat)) if zone else rows:
            counter = counters[row.source, name]
            counter[row.label] += 1
            counter[row.ais_status] += row.label == "ship"
    recounted = []
    for entry in summary:
        counter = counters[entry.source, entry.zone]
        is_imaged = bool(entry.coverage or counter)
        counts: dict[str, Any] = {"ships": counter["ship"], "fixed": counter["fixed"]}
        counts |= {status: counter[status] if has_ais else None for status in AIS_STATUSES}
        recounted.append(replace(entry, **(counts if is_imaged else dict.fromkeys(counts))))
    return recounted
