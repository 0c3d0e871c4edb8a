"""A reviewer's edits to a result file: changed labels, and added, moved or deleted points."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from sarship.analysis.zones import Zone, assign_zones
from sarship.core.errors import BadInputError, SarshipError
from sarship.core.progress import logger
from sarship.core.records import Detection, SearchedImage
from sarship.geo.geodesy import wrap_longitude
from sarship.geo.georeference import Georeference
from sarship.outputs.geopackage import StoredScene
from sarship.outputs.layers import assign_short_names
from sarship.sources.urls import is_url

type Row = dict[str, Any]

_BOX_FIELDS = ("x_min", "y_min", "x_max", "y_max")
_LABELS = {
    **dict.fromkeys(["", "ship", "ships", "vessel", "boat"], "ship"),
    **{label: label for label in ("ghost", "fixed", "rejected")},
}
#: About 1 m: more than the rounding of `lon` and `lat`, or of a round trip through another CRS.
_MOVE_TOLERANCE_DEG = 1e-5
_DEFAULT_LENGTH_M = 60


def apply_corrections(
    rows: Sequence[Row],
    geometries: Sequence[shapely.Geometry | None],
    images: Sequence[SearchedImage],
    scenes: Mapping[str, StoredScene],
    zones: Sequence[Zone],
    path: Path,
) -> tuple[list[Detection], list[Detection]]:
    """Complete `rows` in place, and return the detections and the deleted detections.

    Args:
        rows: The fields of each feature; None where an added feature lacks them.
        geometries: The position of each feature, which overrides its `lon` and `lat`.
        scenes: What the GeoPackage stored of each input when it was written.
    """
    _normalise_labels(rows, path)
    sizes = {image.source: (image.width_px, image.height_px) for image in images}
    sources = [
        *sizes,
        *(row["source"] for row in rows if row["source"] and row["x_min"] is not None),
    ]
    names = assign_short_names(dict.fromkeys(sources))
    times = {row["source"]: row["time"] for row in rows if row["time"]}
    times |= {image.source: image.time for image in images if image.time}
    load_georeference = cache(lambda source: _load_georeference(source, images, scenes))
    positions = shapely.centroid(np.array(geometries, object))
    positions = np.where(shapely.is_empty(positions), None, positions)
    lonlats = zip(shapely.get_x(positions).tolist(), shapely.get_y(positions).tolist(), strict=True)
    edited = []
    for index, (row, lonlat) in enumerate(zip(rows, lonlats, strict=True)):
        location = f"{path}, detections row {index + 1}"
        is_moved = _update_position(row, *lonlat)
        if is_moved or not _has_box(row) or not row["source"]:
            if row["lon"] is None or row["lat"] is None:
                raise BadInputError(f"{location} has neither a position nor a source and a box")
            row["source"] = _find_source(row, images, names, location)
            row["time"] = row["time"] or times.get(row["source"])
            _update_box(row, load_georeference(row["source"]), sizes.get(row["source"]), location)
            edited.append(index)
        row["score"] = 1.0 if row["score"] is None else row["score"]
    deleted = _find_deleted_rows(rows, scenes)
    _assign_ids(rows, set(edited), deleted)
    detections = [Detection(**row) for row in rows]
    if any(row.zone for row in detections) or [zone.name for zone in zones] != ["aoi"]:
        relocated = assign_zones([detections[index] for index in edited], zones)
        for index, detection in zip(edited, relocated, strict=True):
            detections[index] = detection
    return detections, deleted


def _normalise_labels(rows: Sequence[Row], path: Path) -> None:
    other_labels = Counter[str]()
    for row in rows:
        label = unicodedata.normalize("NFKC", row["label"] or "").strip(" .\t\n").casefold()
        row["label"] = _LABELS.get(label, "rejected")
        other_labels[label] += label not in _LABELS
        status = (row["ais_status"] or "").strip().casefold() or None
        if status not in (None, "matched", "dark", "unknown"):
            raise BadInputError(
                f"{path}: expected an ais_status of matched, dark or unknown, got {status!r}"
            )
        row["ais_status"] = status
    if other_labels := +other_labels:
        counts = ", ".join(f"{label!r} ({count})" for label, count in other_labels.most_common(5))
        logger.warning(
            "%s: labels other than ship, ghost and fixed count as rejected: %s", path, counts
        )


def _update_position(row: Row, lon: float, lat: float) -> bool:
    """Take the position of the geometry, if there is one, and return whether it differs."""
    if not np.isfinite([lon, lat]).all():
        return False
    if row["lon"] is not None and row["lat"] is not None:
        offsets_deg = (lon - row["lon"] + 180) % 360 - 180, lat - row["lat"]
        if max(map(abs, offsets_deg)) < _MOVE_TOLERANCE_DEG:
            return False
    row["lon"], row["lat"] = float(wrap_longitude(np.array(lon))), lat
    return True


def _find_source(
    row: Row, images: Sequence[SearchedImage], names: Mapping[str, str], location: str
) -> str:
    """Use the row's `source`, or else the one input whose footprint and date fit it."""
    if row["source"]:
        return next(
            (source for source, name in names.items() if name == row["source"]), row["source"]
        )
    points = shapely.multipoints([(row["lon"] + turn, row["lat"]) for turn in (-360, 0, 360)])
    candidates = [
        image.source
        for image in images
        if shapely.intersects(shapely.from_wkb(image.footprint_wkb), points)
        and not (row["time"] and image.time and row["time"].date() != image.time.date())
    ]
    if not any(image.footprint_wkb for image in images):
        candidates = list(names)
    if len(candidates) == 1:
        return candidates[0]
    position = f"the added point at {row['lat']:.5f}, {row['lon']:.5f}"
    if not candidates:
        raise BadInputError(f"{location}: {position} is in no input's footprint; move or delete it")
    raise BadInputError(
        f"{location}: {position} could belong to {len(candidates)} inputs; "
        f"set its source field, for example to {names[candidates[0]]}"
    )


def _load_georeference(
    source: str, images: Sequence[SearchedImage], scenes: Mapping[str, StoredScene]
) -> Georeference | None:
    if source in scenes and (imagery := scenes[source].imagery):
        return imagery.build_georeference()
    from sarship.readers.opening import open_scene

    uri = next((image.uri for image in images if image.source == source), None) or source
    if is_url(uri):  # reading a result file must not cause a request
        return None
    try:
        with open_scene(uri) as scene:
            return scene.metadata.georeference
    except SarshipError:
        return None


def _has_box(row: Row) -> bool:
    return all(row[name] is not None for name in _BOX_FIELDS)


def _update_box(
    row: Row, georeference: Georeference | None, size_px: tuple[int, int] | None, location: str
) -> None:
    """Centre the box on the row's position. A new box is a square of side `length_m`."""
    if georeference is None:
        raise BadInputError(
            f"{location} was added or moved, and its pixel position needs the georeferenced "
            f"input {row['source']}; run from the directory where that path is valid"
        )
    centre_xy = np.ravel(georeference.convert_to_pixels(*np.array([[row["lon"]], [row["lat"]]])))
    if not ((centre_xy >= 0) & (centre_xy < (size_px or np.inf))).all():
        raise BadInputError(f"{location} lies outside {row['source']}; move or delete it")
    if _has_box(row):
        size_xy = np.array([row["x_max"] - row["x_min"], row["y_max"] - row["y_min"]])
    else:
        pixel_size_m = georeference.compute_pixel_size_m(*centre_xy)
        size_xy = np.divide(row["length_m"] or _DEFAULT_LENGTH_M, pixel_size_m)
    box = np.concatenate([centre_xy - size_xy / 2, centre_xy + size_xy / 2])
    row.update(zip(_BOX_FIELDS, box.tolist(), strict=True))


def _find_deleted_rows(rows: Sequence[Row], scenes: Mapping[str, StoredScene]) -> list[Detection]:
    """A row whose `id` or `source` was edited is recognised by its box."""
    remaining = {(row["source"], row["id"]) for row in rows}
    remaining_boxes = {tuple(row[name] for name in _BOX_FIELDS) for row in rows}
    return [
        Detection(
            source=source,
            id=id_,
            label="rejected",
            score=score,
            **dict[str, Any](zip(_BOX_FIELDS, box, strict=True)),
        )
        for source, scene in scenes.items()
        for id_, score, *box in scene.boxes
        if (source, id_) not in remaining
        and tuple(round(value, 2) for value in box) not in remaining_boxes
    ]


def _assign_ids(rows: Sequence[Row], edited: set[int], deleted: Sequence[Detection]) -> None:
    """Give a new id to each added row, and to each copy of another row."""
    last_ids: dict[str, int] = defaultdict(int)
    for source, id_ in [
        *((r["source"], r["id"]) for r in rows),
        *((r.source, r.id) for r in deleted),
    ]:
        last_ids[source] = max(last_ids[source], id_ or 0)
    used = set()
    for index in sorted(range(len(rows)), key=edited.__contains__):  # an unmoved original first
        row = rows[index]
        if row["id"] is None or (row["source"], row["id"]) in used:
            row["id"] = last_ids[row["source"]] = last_ids[row["source"]] + 1
        used.add((row["source"], row["id"]))
