"""The stages that turn one input into a `SceneResult`."""

import threading
from collections.abc import Callable
from dataclasses import replace
from enum import IntEnum
from functools import partial
from itertools import compress

import msgspec
import numpy as np
import shapely

from sarship.ais import MatchResult
from sarship.analysis.coverage import SearchedArea
from sarship.core import boxes
from sarship.core.arrays import Bools, Floats, Ints
from sarship.core.errors import BadInputError
from sarship.core.progress import Progress, ignore_progress, logger
from sarship.core.records import Detection, SearchedImage, UndetectedVessel
from sarship.geo.polygons import Bounds
from sarship.inference.tiled_inference import InferenceResult, TiledInference
from sarship.maritime.land_mask import LandMask
from sarship.outputs.imagery import SceneImagery, ScenePixels, capture_imagery
from sarship.pipeline.attributes import describe_detections, format_polarisations
from sarship.pipeline.resources import Resources
from sarship.readers.description import check_resolution, describe_scene
from sarship.readers.opening import open_scene
from sarship.readers.scene import Scene, SceneMetadata
from sarship.sources.scene_source import SceneSource

# The source of an azimuth ambiguity is up to 6 km away, along a near-polar track.
_AMBIGUITY_MARGIN_XY_M = (2000, 6300)
_LARGE_SCENE_PIXELS = 4 * 10**6
# A large scene uses every core, so processing two at once would only double the memory.
_LARGE_SCENE_LOCK = threading.Lock()


class ImageryLevel(IntEnum):
    NONE = 0
    CHIPS = 1
    #: The chips, and an overview of the scene.
    BACKDROP = 2


class ImageryRequest(msgspec.Struct, frozen=True):
    """The imagery that a run needs of each scene."""

    level: ImageryLevel
    #: The number of inputs, among which a report's size is divided.
    scene_count: int
    is_stored: bool

    def select_level(self, metadata: SceneMetadata) -> ImageryLevel:
        """A stored georeferenced scene keeps everything, so a later report needs no search."""
        return ImageryLevel.BACKDROP if self.is_stored and metadata.georeference else self.level


class SceneResult(msgspec.Struct, frozen=True):
    """The result of one input, as the result store and Dask workers serialise it."""

    image: SearchedImage
    detections: list[Detection] = msgspec.field(default_factory=list, name="rows")
    undetected: list[UndetectedVessel] = msgspec.field(default_factory=list)
    imagery: SceneImagery | None = None
    imagery_level: ImageryLevel = ImageryLevel.NONE
    is_outside_aoi: bool = msgspec.field(default=False, name="misses_aoi")
    #: The AIS provider has not published this date yet, so the result must not be stored.
    is_provisional: bool = False
    #: What the reader assumed about the input.
    assumptions: tuple[str, ...] = ()

    def limit_imagery(self, level: ImageryLevel) -> SceneResult:
        """Drop imagery that is only for the store, so that a large batch does not accumulate it."""
        return self if level > ImageryLevel.NONE else msgspec.structs.replace(self, imagery=None)


def process_source(
    source: SceneSource,
    resources: Resources,
    request: ImageryRequest,
    progress: Progress = ignore_progress,
) -> SceneResult:
    """Open and process one input. Only a large scene reports progress."""
    config = resources.config
    with open_scene(
        source, pol=config.pol, units=config.units, pixel_size_m=config.pixel_size, time=source.time
    ) as scene:
        if scene.metadata.height * scene.metadata.width <= _LARGE_SCENE_PIXELS:
            return process_scene(scene, source, resources, request, ignore_progress)
        with _LARGE_SCENE_LOCK:
            return process_scene(scene, source, resources, request, progress)


def process_scene(
    scene: Scene,
    source: SceneSource,
    resources: Resources,
    request: ImageryRequest,
    progress: Progress,
) -> SceneResult:
    """Prescreen and detect, mask land, geocode and measure, match AIS, and crop to the AOI."""
    metadata, level = scene.metadata, request.select_level(scene.metadata)
    _check_options(metadata, source, resources)
    image = _describe_image(metadata, source)
    aoi_px = _project_aoi(metadata, resources)
    if aoi_px.is_empty:
        return SceneResult(replace(image, footprint_wkb=aoi_px.wkb), is_outside_aoi=True)
    bounds = _compute_read_bounds(metadata, aoi_px)
    land = _build_land_mask(metadata, bounds, resources)
    shows_inland = level == ImageryLevel.BACKDROP and not source.is_remote
    select_tiles = partial(_select_tiles, metadata, aoi_px, None if shows_inland else land)
    tiled_inference = _configure_inference(scene, bounds, land, select_tiles, level, resources)
    inference = _mask_land(metadata, tiled_inference.detect_ships(progress), land)
    match = MatchResult(describe_detections(metadata, inference, resources), [], False)
    if metadata.georeference and inference.overview:
        searched = SearchedArea(inference.overview, metadata.georeference, aoi_px)
        image = replace(image, footprint_wkb=searched.polygon_deg.wkb)
        match = _match_ais(metadata, match, bounds, searched, land, resources)
    detections = match.detections
    if resources.aoi:
        detections, inference = _crop_to_aoi(detections, inference, aoi_px)
    imagery = None
    if level > ImageryLevel.NONE:
        pixels = _collect_pixels(metadata, inference, land, resources)
        imagery = capture_imagery(pixels, request.scene_count, level == ImageryLevel.BACKDROP)
    return SceneResult(
        image,
        detections,
        match.undetected,
        imagery,
        level,
        is_provisional=match.is_provisional,
        assumptions=tuple(metadata.assumptions),
    )


def _describe_image(metadata: SceneMetadata, source: SceneSource) -> SearchedImage:
    return SearchedImage(
        metadata.name,
        metadata.width,
        metadata.height,
        metadata.time,
        uri=source.uri or None,
        polarisations=format_polarisations(metadata),
    )


def _check_options(metadata: SceneMetadata, source: SceneSource, resources: Resources) -> None:
    """Raise `BadInputError` for options that the scene cannot support, and log ignored ones."""
    config, name, georeference = resources.config, metadata.name, metadata.georeference
    check_resolution(metadata)
    for option, value in {"--ais": config.ais, "--aoi": resources.aoi}.items():
        if value and georeference is None:
            raise BadInputError(f"{name} has no georeference, so {option} cannot apply to it")
    if config.ais and metadata.time is None:
        raise BadInputError(
            f"{name} has no acquisition time, which --ais needs; "
            "add --time, such as --time 2024-03-01T06:00:12Z"
        )
    if config.units not in (None, metadata.radiometry.units):
        logger.warning("%s: --units does not apply to 8-bit, complex or SAFE data", name)
    if georeference is None and config.land_file:
        logger.warning("%s has no georeference, so --land cannot be applied to it", name)
    if georeference and config.pixel_size:
        logger.warning("%s has a georeference, so --pixel-size does not apply to it", name)
    if georeference and georeference.acquisition and source.time:
        logger.warning("%s has its own line times, so --time does not apply to it", name)


def _project_aoi(metadata: SceneMetadata, resources: Resources) -> shapely.Geometry:
    """Return the AOI in pixels, or the whole frame without one."""
    if resources.aoi and metadata.georeference:
        return resources.aoi.project_to_pixels(
            metadata.georeference, metadata.width, metadata.height
        )
    return shapely.box(0, 0, metadata.width, metadata.height)


def _compute_margins_px(metadata: SceneMetadata) -> Floats:
    """Return how far beyond the searched area to read, on the left, top, right and bottom."""
    pixel_size_m = metadata.pixel_size_m if metadata.georeference else None
    return np.tile(np.divide(_AMBIGUITY_MARGIN_XY_M, pixel_size_m or np.inf), 2)


def _compute_read_bounds(metadata: SceneMetadata, aoi_px: shapely.Geometry) -> Bounds:
    padded = boxes.pad_boxes(np.add(aoi_px.bounds, (0, 0, 1, 1)), _compute_margins_px(metadata))
    left, top, right, bottom = map(int, boxes.clip_boxes(padded, metadata.height, metadata.width))
    return left, top, right, bottom


def _select_tiles(
    metadata: SceneMetadata, aoi_px: shapely.Geometry, land: LandMask | None, xyxy: Ints
) -> Bools:
    """Select the tiles near enough to the AOI, and to water, to affect a detection there."""
    padded = boxes.pad_boxes(xyxy, _compute_margins_px(metadata))
    is_selected: Bools = shapely.intersects(aoi_px, shapely.box(*padded.T))
    if land:
        is_selected &= [land.may_contain_water(tuple(box)) for box in padded.astype(int).tolist()]
    return is_selected


def _build_land_mask(
    metadata: SceneMetadata, bounds: Bounds, resources: Resources
) -> LandMask | None:
    if metadata.georeference is None or not resources.config.masks_land:
        return None
    return LandMask.from_scene(metadata.georeference, bounds, resources.land_polygons)


def _configure_inference(
    scene: Scene,
    bounds: Bounds,
    land: LandMask | None,
    select_tiles: Callable[[Ints], Bools],
    level: ImageryLevel,
    resources: Resources,
) -> TiledInference:
    metadata = scene.metadata
    is_measurable = metadata.pixel_size_m is not None or metadata.radiometry.is_calibrated
    return TiledInference(
        scene,
        resources.detector,
        resources.min_score,
        resources.config.tiling,
        resources.config.exhaustive,
        compute_skip_mask=land.compute_inland_mask if land else None,
        rasterise_land=land.rasterise_land if land else None,
        bounds_xyxy=bounds,
        extracts_chips=is_measurable or level > ImageryLevel.NONE,
        builds_overview=bool(metadata.georeference) or level > ImageryLevel.NONE,
        select_tiles=select_tiles if resources.aoi or land else None,
    )


def _mask_land(
    metadata: SceneMetadata, inference: InferenceResult, land: LandMask | None
) -> InferenceResult:
    name, overview = metadata.name, inference.overview
    if land and overview:
        inference = inference.select_boxes(land.compute_water_mask(inference.boxes.xyxy, overview))
    if land and land.is_all_land and not inference.boxes:
        logger.warning("%s lies wholly on land; add --land none to search it anyway", name)
    elif metadata.georeference and overview and not overview.peak.any():
        logger.warning("%s contains nothing but no-data in the searched area", name)
    return inference


def _match_ais(
    metadata: SceneMetadata,
    unmatched: MatchResult,
    bounds: Bounds,
    searched: SearchedArea,
    land: LandMask | None,
    resources: Resources,
) -> MatchResult:
    if not (resources.ais_logs and metadata.georeference):
        return unmatched

    def is_searched_water(xy: Floats) -> Bools:
        return searched.contains_pixels(xy) & ~(land.contains_pixels(xy) if land else np.False_)

    resources.ais_logs.wait_until_loaded()
    return resources.ais_logs.match_detections(
        unmatched.detections, metadata.georeference, bounds, is_searched_water, metadata.name
    )


def _crop_to_aoi(
    detections: list[Detection], inference: InferenceResult, aoi_px: shapely.Geometry
) -> tuple[list[Detection], InferenceResult]:
    """Drop the detections in the margin around the AOI, and renumber the rest."""
    is_inside = shapely.intersects_xy(aoi_px, *boxes.get_centres_xy(inference.boxes.xyxy).T)
    selected = enumerate(compress(detections, is_inside), 1)
    return [replace(row, id=row_id) for row_id, row in selected], inference.select_boxes(is_inside)


def _collect_pixels(
    metadata: SceneMetadata, inference: InferenceResult, land: LandMask | None, resources: Resources
) -> ScenePixels:
    assert inference.overview
    pixels = ScenePixels(
        source=metadata.name,
        height=metadata.height,
        width=metadata.width,
        georeference=metadata.georeference,
        overview=inference.overview,
        chips=inference.chips,
        radiometry=metadata.radiometry,
        land_px=land.polygons_px if land else None,
        properties=describe_scene(metadata),
        pixel_size_m=metadata.pixel_size_override_m,
    )
    return replace(pixels, land_credit="") if resources.config.land_file else pixels
