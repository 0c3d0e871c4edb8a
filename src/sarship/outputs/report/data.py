"""The JSON data that the report's script reads."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate
from typing import Any

import numpy as np
import shapely

from sarship.ais.reasons import UNKNOWN_REASONS
from sarship.core.arrays import Floats
from sarship.core.records import FIELDS, Detection, UndetectedVessel
from sarship.core.text import escape_control_characters
from sarship.geo.geodesy import WGS84, wrap_longitude
from sarship.geo.polygons import extract_polygons
from sarship.outputs.imagery import (
    COAST_VERTICES,
    OVERVIEW_PIXELS,
    Budget,
    EncodedImage,
    SceneImagery,
    shrink_overview,
)
from sarship.outputs.layers import (
    FORMAT_VERSION,
    STATUSES,
    VERSION_KEY,
    ResultSet,
    assign_short_names,
    get_encoded_chip,
    get_status,
    list_sources,
)

#: JPEG bytes; Base64 adds a third.
CHIP_BUDGET_BYTES = 9 * 10**6
#: Of all overviews. Scenes stored by earlier, smaller runs can exceed it together.
OVERVIEW_BUDGET_BYTES = 8 * 10**6
_FOOTPRINT_VERTICES, _ZONE_VERTICES = Budget(50_000, 40, 4000), Budget(100_000, 20, 50_000)
_MAX_EDGE_DEG = 0.25
#: Above this many scenes, each has a mesh of 8 x 8 cells in place of 32 x 32.
_MAX_FINE_MESH_COUNT = 30
#: Between scene centres. Adjacent frames of a pass share a map, whose scale error is under 1%.
_REGION_RADIUS_M = 700_000
_MIN_EXTENT_DEG = 0.01

type _LonLat = tuple[float, float]


@dataclass
class ReportScene:
    #: Without directories, since a report is passed on.
    name: str
    imagery: SceneImagery
    time: datetime | None
    footprint: shapely.Geometry | None
    ship_count: int
    #: Whether `imagery.mesh_deg` maps pixels, rather than only bounding the rows.
    has_pixel_mesh: bool


def build_scenes(ships: ResultSet) -> dict[str, ReportScene]:
    """Return the scene of each source, less those outside the AOI."""
    rows: dict[str, list[Detection | UndetectedVessel]] = defaultdict(list)
    for row in (*ships, *ships.undetected):
        rows[row.source].append(row)
    images = {image.source: image for image in ships.images}
    scenes = {}
    for source, name in assign_short_names(list_sources(ships)).items():
        image, imagery = images.get(source), ships.imagery.get(source)
        footprint = shapely.from_wkb(image and image.footprint_wkb)
        if footprint is not None and footprint.is_empty and not (imagery or rows[source]):
            continue
        times = [image.time if image else None, *(row.time for row in rows[source][:1])]
        size_px = (image.width_px, image.height_px) if image else (1, 1)
        scenes[source] = ReportScene(
            name,
            imagery or _build_blank_imagery(rows[source], footprint, size_px),
            next(filter(None, times), None),
            footprint,
            sum(isinstance(row, Detection) and row.label == "ship" for row in rows[source]),
            has_pixel_mesh=bool(imagery),
        )
    return scenes


def _build_blank_imagery(
    rows: Sequence[Detection | UndetectedVessel],
    footprint: shapely.Geometry | None,
    size_px: tuple[int, int],
) -> SceneImagery:
    """For a result file without imagery: the extent of the footprint and the rows."""
    corners_px = [(row.x_max, row.y_max) for row in rows if isinstance(row, Detection)]
    width, height = np.ceil(np.max([size_px, *corners_px], axis=0)).astype(int).tolist()
    positions = [(row.lon, row.lat) for row in rows if row.lon is not None]
    lon, lat = np.reshape([*positions, *shapely.get_coordinates(footprint)], (-1, 2)).T
    if not len(lon):
        return SceneImagery(height=height, width=width)
    margins_deg = np.array([-_MIN_EXTENT_DEG, _MIN_EXTENT_DEG])
    lons, lats = (
        (np.quantile(values, (0, 1)) + margins_deg).tolist()
        for values in (wrap_longitude(lon, lon[0]), lat)
    )
    mesh_deg = [[(x, y) for x in lons] for y in reversed(lats)]
    return SceneImagery(height=height, width=width, mesh_deg=mesh_deg)


def build_rows(ships: ResultSet) -> list[dict[str, Any]]:
    """Return detections and undetected vessels with their status and chip, in review order."""
    ranks = {status: rank for rank, status in enumerate(STATUSES)}
    rows = [row.as_dict() for row in (*ships, *ships.undetected)]
    for row in rows:
        row["status"] = get_status(row)
        row["chip"] = get_encoded_chip(ships, row["source"], row.get("id", 0))
    rows.sort(key=lambda row: (ranks[row["status"]], -row.get("score", 0)))
    return rows


def drop_excess_chips(rows: Sequence[dict[str, Any]]) -> int:
    """Remove the last rows' chips beyond `CHIP_BUDGET_BYTES`, and return how many."""
    rows = [row for row in rows if row["chip"]]
    totals = accumulate(len(row["chip"].jpeg) for row in rows)
    excess = [row for row, total in zip(rows, totals, strict=True) if total > CHIP_BUDGET_BYTES]
    for row in excess:
        row["chip"] = None
    return len(excess)


def build_data(
    ships: ResultSet, scenes: Mapping[str, ReportScene], rows: Sequence[dict[str, Any]]
) -> dict[str, Any]:
    indices = {source: index for index, source in enumerate(scenes)}
    names = [name for name in FIELDS if name != "source"]
    columns = {name: _encode_column([row.get(name) for row in rows]) for name in names}
    columns["statusKey"] = _encode_column([row["status"] for row in rows])
    columns["sceneIndex"] = [indices[row["source"]] for row in rows]
    columns["encodedChip"] = [_encode_image(row["chip"]) for row in rows]
    max_vertices = _ZONE_VERTICES.compute_allowance(len(ships.zones))
    return {
        VERSION_KEY: FORMAT_VERSION,
        "statuses": [{"key": key, **status._asdict()} for key, status in STATUSES.items()],
        "aisReasons": {key: [r.phrase, r.explanation] for key, r in UNKNOWN_REASONS.items()},
        "regions": _group_by_region([scene.imagery for scene in scenes.values()]),
        "scenes": _encode_scenes(list(scenes.values())),
        "zones": [
            {
                "name": escape_control_characters(zone.name),
                "rings": _encode_rings(zone.geometry, max_vertices),
            }
            for zone in ships.zones
        ],
        "coverage": [
            [row.time and f"{row.time:%Y-%m-%d}", escape_control_characters(row.zone), row.coverage]
            for row in ships.summary
        ],
        "fields": FIELDS,
        "columns": columns,
    }


def _encode_column(values: list[Any]) -> Any:
    """Return None if all are null, a dictionary encoding for text, or else `values`."""
    first = next((value for value in values if value is not None), None)
    if not isinstance(first, str):
        return None if first is None else values
    indices: dict[str | None, int] = {}
    codes = [indices.setdefault(value, len(indices)) for value in values]
    return {"codes": codes, "values": [v and escape_control_characters(v) for v in indices]}


def _encode_image(image: EncodedImage | None) -> list[Any] | None:
    return [b64encode(image.jpeg).decode(), *image[1:]] if image else None


def _encode_scenes(scenes: Sequence[ReportScene]) -> list[dict[str, Any]]:
    overviews = [scene.imagery.overview for scene in scenes]
    if sum(len(image.jpeg) for image in overviews if image) > OVERVIEW_BUDGET_BYTES:
        max_pixels = OVERVIEW_PIXELS.compute_allowance(len(scenes))
        overviews = [image and shrink_overview(image, max_pixels) for image in overviews]
    vertex_counts = [sum(len(ring.deltas_px) // 2 for ring in s.imagery.coast) for s in scenes]
    totals = list(accumulate(reversed(vertex_counts)))[::-1]  # the last scenes have priority
    cell_count = 32 if len(scenes) <= _MAX_FINE_MESH_COUNT else 8
    max_vertices = _FOOTPRINT_VERTICES.compute_allowance(len(scenes))
    return [
        {
            "name": scene.name,
            "date": scene.time and f"{scene.time:%Y-%m-%d}",
            "width": scene.imagery.width,
            "height": scene.imagery.height,
            "mesh": scene.imagery.mesh_deg and scene.imagery.sample_mesh(cell_count).tolist(),
            "isSearched": scene.footprint is None or not scene.footprint.is_empty,
            "hasPixelMesh": scene.has_pixel_mesh,
            "footprint": _encode_rings(scene.footprint, max_vertices),
            "overview": _encode_image(overview),
            "coast": scene.imagery.coast if total <= 3 * COAST_VERTICES.total else [],
            "credit": scene.imagery.land_credit,
        }
        for scene, overview, total in zip(scenes, overviews, totals, strict=True)
    ]


def _encode_rings(geometry: shapely.Geometry | None, max_vertices: int) -> list[Any]:
    """Return rings of (lon, lat), simplified, with edges short enough to draw straight."""
    polygons, tolerance_deg = extract_polygons(np.array([geometry])), 1e-5
    while shapely.get_num_coordinates(polygons).sum() > max_vertices:
        polygons = shapely.simplify(polygons, tolerance_deg, preserve_topology=False)
        polygons, tolerance_deg = extract_polygons(polygons), 2 * tolerance_deg
    rings = shapely.get_rings(shapely.segmentize(polygons, _MAX_EDGE_DEG))
    return [shapely.get_coordinates(ring).round(5).tolist() for ring in rings]


def _group_by_region(imageries: Sequence[SceneImagery]) -> list[dict[str, Any]]:
    """Group the scenes that share a map. Those without a georeference have the centre None."""
    regions: dict[_LonLat | None, list[int]] = {}
    for index, imagery in enumerate(imageries):
        centre = _compute_centre_deg(imagery.sample_mesh(2)) if imagery.mesh_deg else None
        nearby = (
            c for c in regions if c and centre and WGS84.inv(*c, *centre)[2] < _REGION_RADIUS_M
        )
        regions.setdefault(next(nearby, centre), []).append(index)
    return [{"centreDeg": centre, "scenes": indices} for centre, indices in regions.items()]


def _compute_centre_deg(mesh_deg: Floats) -> _LonLat:
    lon, lat = np.radians(mesh_deg).T
    equatorial, polar = (np.cos(lat) * np.exp(1j * lon)).mean(), np.sin(lat).mean()
    centre = np.degrees([np.angle(equatorial), np.arctan2(polar, abs(equatorial))])
    return float(centre[0]), float(centre[1])
