"""From boxes to `Detection` rows: geocoding, measurement and classification."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from sarship.core import boxes
from sarship.core.records import Detection
from sarship.inference.tiled_inference import InferenceResult
from sarship.maritime.azimuth_ambiguities import find_azimuth_ambiguities
from sarship.maritime.dimensions import measure_contrast_db, measure_ships
from sarship.maritime.shore_distance import compute_shore_distances_m
from sarship.pipeline.resources import Resources
from sarship.readers.scene import SceneMetadata


def describe_detections(
    metadata: SceneMetadata, inference: InferenceResult, resources: Resources
) -> list[Detection]:
    if not inference.boxes:
        return []
    xyxy = inference.boxes.xyxy
    columns: dict[str, Any] = dict(zip(("x_min", "y_min", "x_max", "y_max"), xyxy.T, strict=True))
    columns["score"] = inference.boxes.scores
    columns["polarisations"] = [format_polarisations(metadata)] * len(xyxy)
    if inference.chips:
        columns["contrast_db"] = measure_contrast_db(inference.chips, xyxy, metadata.radiometry)
    if metadata.georeference:
        columns |= _compute_ground_columns(metadata, inference, resources)
    elif pixel_size_m := metadata.pixel_size_override_m:  # no north, so no heading
        axes_m = np.tile(np.diag([1.0, -1.0]) * pixel_size_m, (len(xyxy), 1, 1))
        sizes = measure_ships(inference.chips, xyxy, axes_m, metadata.radiometry)
        columns["length_m"], columns["width_m"], _ = sizes
    rows = zip(*map(_convert_column, columns.values()), strict=True)
    return [
        Detection(source=metadata.name, id=row_id, **dict(zip(columns, row, strict=True)))
        for row_id, row in enumerate(rows, 1)
    ]


def _compute_ground_columns(
    metadata: SceneMetadata, inference: InferenceResult, resources: Resources
) -> dict[str, Any]:
    """Geocode, measure and classify the detections of a georeferenced scene."""
    georeference, xyxy, chips = metadata.georeference, inference.boxes.xyxy, inference.chips
    assert georeference and inference.overview
    x, y = boxes.get_centres_xy(xyxy).T
    lon, lat = georeference.convert_to_lonlat(x, y)
    columns: dict[str, Any] = {"lon": lon, "lat": lat, "time": georeference.compute_times(x, y)}
    with ThreadPoolExecutor(1) as pool:  # GEOS releases the GIL, so it can use a second core
        if resources.config.masks_land:
            distances_m = pool.submit(compute_shore_distances_m, lon, lat, resources.land_polygons)
        axes_m = georeference.compute_ground_axes_m(x, y)
        viewing = georeference.compute_viewing_geometry(x, y)
        track_deg = viewing.track_deg if viewing else None
        sizes = measure_ships(chips, xyxy, axes_m, metadata.radiometry, track_deg)
        is_ambiguity = find_azimuth_ambiguities(xyxy, chips, inference.overview, georeference)
    columns |= zip(("length_m", "width_m", "heading_deg"), sizes, strict=True)
    columns["label"] = np.where(is_ambiguity, "ghost", "ship")
    if resources.config.masks_land:
        columns["shore_distance_m"] = distances_m.result()
    return columns


def format_polarisations(metadata: SceneMetadata) -> str | None:
    """Return the searched polarisations, co-polarised first, as `--pol` takes them."""
    return ",".join(name for name in reversed(metadata.polarisations) if name) or None


def _convert_column(column: Any) -> list[Any]:
    """Convert to Python values, with None for NaN."""
    values = np.asarray(column).tolist()
    return [None if isinstance(value, float) and math.isnan(value) else value for value in values]
