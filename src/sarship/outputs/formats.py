"""Result files. The suffix selects the format; CSV, GeoJSON and COCO are written here."""

import csv
import json
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from sarship.core.errors import OptionError
from sarship.core.files import check_writable, write_atomically
from sarship.core.text import escape_spreadsheet_formula
from sarship.outputs.kml import write_kml
from sarship.outputs.layers import (
    FORMAT_VERSION,
    VERSION_KEY,
    Layer,
    ResultSet,
    build_detections_layer,
    build_summary_layer,
    build_undetected_layer,
    list_sources,
)

_LAYER_SUFFIXES = (".gpkg", ".kml", ".csv", ".geojson")
#: Only category 1 is a ship, by name or by supercategory.
_COCO_CATEGORIES = {
    "ship": (1, "ship"),
    "ghost": (2, "false positive"),
    "fixed": (3, "structure"),
    "rejected": (4, "false positive"),
}


def check_output(path: Path, *, overwrite: bool) -> None:
    check_output_path(path, (".json", *_LAYER_SUFFIXES), overwrite=overwrite)


def check_undetected_output(path: Path, *, overwrite: bool) -> None:
    check_output_path(path, _LAYER_SUFFIXES, overwrite=overwrite)


def check_summary_output(path: Path, *, overwrite: bool) -> None:
    check_output_path(path, (".csv",), overwrite=overwrite)


def check_output_path(path: Path, suffixes: Collection[str], *, overwrite: bool) -> None:
    """Raise unless `path` has one of `suffixes` and is writable."""
    if path.suffix.lower() not in suffixes:
        raise OptionError(f"cannot write {path}: the suffix must be one of {', '.join(suffixes)}")
    check_writable(path, overwrite=overwrite)


def write_detections(ships: ResultSet, path: Path, *, overwrite: bool) -> None:
    check_output(path, overwrite=overwrite)
    if path.suffix.lower() == ".gpkg":
        from sarship.outputs.geopackage import write_geopackage  # slow: it loads a second GDAL

        write_geopackage(ships, path)
    elif path.suffix.lower() == ".json":
        with write_atomically(path) as temporary_path:
            _write_json(_build_coco_document(ships), temporary_path)
    else:
        extra_layers = [build_undetected_layer(ships)] if ships.undetected else []
        _write_text_layers([build_detections_layer(ships), *extra_layers], path)


def write_summary(
    ships: ResultSet, path: str | os.PathLike[str], *, overwrite: bool = False
) -> None:
    """Write the counts and the coverage of each input and zone.

    Args:
        ships: The result of `sarship.detect`.
        path: A .csv file.
        overwrite: Whether an existing file may be replaced.

    Raises:
        OptionError: `path` has another suffix, or is not writable.
        OutputExistsError: `path` exists and `overwrite` is false.
    """
    check_summary_output(Path(path), overwrite=overwrite)
    _write_text_layers([build_summary_layer(ships)], Path(path))


def write_undetected(
    ships: ResultSet, path: str | os.PathLike[str], *, overwrite: bool = False
) -> None:
    """Write the AIS vessels that no detection matched to a separate file.

    Args:
        ships: The result of `sarship.detect`.
        path: A .csv, .geojson, .gpkg or .kml file.
        overwrite: Whether an existing file may be replaced.

    Raises:
        OptionError: `path` has another suffix, or is not writable.
        OutputExistsError: `path` exists and `overwrite` is false.
    """
    path = Path(path)
    check_undetected_output(path, overwrite=overwrite)
    if path.suffix.lower() == ".gpkg":
        from sarship.outputs.geopackage import write_point_layer

        write_point_layer(build_undetected_layer(ships), path)
    else:
        _write_text_layers([build_undetected_layer(ships)], path)


def _write_text_layers(layers: Sequence[Layer], path: Path) -> None:
    """CSV and GeoJSON hold the first layer only."""
    writers = {".kml": write_kml, ".csv": _write_csv, ".geojson": _write_geojson}
    with write_atomically(path) as temporary_path:
        writers[path.suffix.lower()](layers, temporary_path)


def _write_csv(layers: Sequence[Layer], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(layers[0].columns)
        writer.writerows(
            [escape_spreadsheet_formula(v) if isinstance(v, str) else v for v in row.values()]
            for row in layers[0].rows
        )


def _write_geojson(layers: Sequence[Layer], path: Path) -> None:
    _write_json({**layers[0].__geo_interface__, VERSION_KEY: FORMAT_VERSION}, path)


def _write_json(document: dict[str, Any], path: Path) -> None:
    path.write_text(json.dumps(document, allow_nan=False) + "\n")


def _build_coco_document(ships: ResultSet) -> dict[str, Any]:
    sizes = {i.source: {"width": i.width_px, "height": i.height_px} for i in ships.images}
    image_ids = _assign_image_ids(list_sources(ships))
    return {
        "info": {"description": "Detections by sarship", VERSION_KEY: FORMAT_VERSION},
        "licenses": [],
        "categories": [
            {"id": id_, "name": name, "supercategory": supercategory}
            for name, (id_, supercategory) in _COCO_CATEGORIES.items()
            if name != "rejected" or any(ship.label == name for ship in ships)
        ],
        "images": [
            {"id": id_, "file_name": Path(source).name, "source": source} | sizes.get(source, {})
            for source, id_ in image_ids.items()
        ],
        "annotations": [
            _build_annotation(id_, image_ids[row["source"]], row)
            for id_, row in enumerate(build_detections_layer(ships).rows, 1)
        ],
    }


def _assign_image_ids(sources: list[str]) -> dict[str, int]:
    """Use the file stems if they are distinct integers, as in COCO; otherwise count from 1."""
    ids = [int(stem) for source in sources if (stem := Path(source).stem).isdecimal()]
    are_unique = len(set(ids)) == len(sources)
    return dict(zip(sources, ids if are_unique else range(1, len(sources) + 1), strict=True))


def _build_annotation(annotation_id: int, image_id: int, row: dict[str, Any]) -> dict[str, Any]:
    width, height = (round(row[f"{axis}_max"] - row[f"{axis}_min"], 2) for axis in "xy")
    return {
        "id": annotation_id,
        "image_id": image_id,
        "category_id": _COCO_CATEGORIES[row["label"]][0],
        "bbox": [row["x_min"], row["y_min"], width, height],
        "area": round(width * height, 2),
        "iscrowd": 0,
        "score": row["score"],
        "attributes": row,
    }
