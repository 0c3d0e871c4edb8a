"""The stages that need all inputs: duplicates, persistence, tracks, zones and the summary."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sarship.analysis import passes
from sarship.analysis.coverage import WaterArea
from sarship.analysis.persistence import label_fixed_structures
from sarship.analysis.summary import summarise_zones
from sarship.analysis.tracks import assign_tracks
from sarship.analysis.zones import Zone, assign_zones, read_zones
from sarship.core.errors import OptionError
from sarship.core.progress import logger
from sarship.core.records import AIS_STATUSES, SearchedImage
from sarship.geo.vector_files import read_positions
from sarship.outputs.detections import Detections
from sarship.pipeline.config import convert_to_tuple, is_file_name
from sarship.pipeline.output_files import File
from sarship.pipeline.resources import Resources, describe_file
from sarship.pipeline.stages import SceneResult
from sarship.sources.urls import is_url


class Aggregator:
    """Holds the options that stored results do not depend on. It reads their files at once."""

    def __init__(
        self,
        resources: Resources,
        structures: File | None,
        zones: Any,
        status: str | Iterable[str] | None,
    ) -> None:
        self._resources = resources
        self._statuses = _parse_statuses(status, has_ais=bool(resources.config.ais))
        named = {"structures": structures, "zones": zones}
        paths = {
            option: _localise_file(file) for option, file in named.items() if is_file_name(file)
        }
        #: Pairs of an option name and its local file.
        self.files = list(paths.items())
        self._structures_lonlat = read_positions(paths["structures"]) if structures else None
        self._zones = [] if zones is None else read_zones(paths.get("zones", zones))
        #: The options that are set, as the report lists them.
        self.settings = {option.title(): describe_file(named[option]) for option in paths}
        if self._statuses:
            self.settings["status"] = ",".join(self._statuses)

    def aggregate_results(self, results: Sequence[SceneResult]) -> Detections:
        if not results:
            return Detections()
        _check_aoi_overlap(results)
        resources = self._resources
        images = self._assign_coverage([result.image for result in results])
        rows = [detection for result in results for detection in result.detections]
        undetected = [vessel for result in results for vessel in result.undetected]
        rows = passes.remove_duplicates(rows, images)
        undetected = passes.remove_duplicate_vessels(undetected, rows)
        rows = label_fixed_structures(rows, images, self._structures_lonlat)
        rows = assign_tracks(rows, images)
        rows = passes.assign_nearest_ship_distances(rows, images)
        if self._zones:
            rows = assign_zones(rows, self._zones)
            for name in (image.source for image in images if image.footprint_wkb is None):
                logger.warning("%s has no georeference, so --zones cannot apply to it", name)
        zones = self._zones or ([Zone("aoi", resources.aoi.geometry_deg)] if resources.aoi else [])
        has_ais = bool(resources.config.ais)
        summary = summarise_zones(rows, images, zones, resources.land, has_ais=has_ais)
        return Detections(
            [row for row in rows if not self._statuses or row.ais_status in self._statuses],
            images,
            undetected,
            imagery={result.image.source: result.imagery for result in results if result.imagery},
            zones=zones,
            summary=summary,
            settings=resources.describe_settings() | self.settings,
        )

    def _assign_coverage(self, images: list[SearchedImage]) -> list[SearchedImage]:
        if not self._resources.aoi:
            return images
        water = WaterArea(self._resources.aoi.geometry_deg, self._resources.land)
        return [
            replace(image, coverage=water.compute_coverage([image.footprint_wkb]))
            for image in images
        ]


def _localise_file(file: File) -> Path:
    if not is_url(file):
        return Path(file)
    from sarship.sources.download import download_to_cache

    return download_to_cache(str(file))


def _parse_statuses(status: str | Iterable[str] | None, has_ais: bool) -> list[str]:
    statuses = ",".join(convert_to_tuple(status or ())).lower().replace(",", " ").split()
    if invalid := [name for name in statuses if name not in AIS_STATUSES]:
        raise OptionError(f"--status must be matched, dark or unknown, not {invalid[0]}")
    if statuses and not has_ais:
        raise OptionError("--status filters by AIS status; add --ais")
    return statuses


def _check_aoi_overlap(results: Sequence[SceneResult]) -> None:
    outside = [result.image.source for result in results if result.is_outside_aoi]
    if len(outside) == len(results):
        name = outside[0] if len(outside) == 1 else "every input"
        raise OptionError(f"--aoi lies outside {name}; `sarship info` shows what an input covers")
    for name in outside:
        logger.info("%s lies outside --aoi", name)
