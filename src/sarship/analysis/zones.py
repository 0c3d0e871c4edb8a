"""Named polygons, such as an EEZ or a protected area, and the detections within them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely

from sarship.analysis.passes import get_columns
from sarship.core.arrays import Array, Bools, Floats
from sarship.core.delimited_text import find_columns
from sarship.core.records import Detection
from sarship.geo.polygons import merge_polygons, repair_polygons
from sarship.geo.vector_files import (
    VectorLayer,
    VectorSpec,
    create_no_polygons_error,
    read_layers,
    read_polygons,
)

#: A vector file or an object with one zone per feature, a list of them, or geometries by name.
type ZonesSpec = VectorSpec | Sequence[VectorSpec] | Mapping[str, VectorSpec]

# Regular expressions. Marine Regions uses GEONAME, and the WDPA NAME and NAME_ENG.
_NAME_ALIASES = "name zone zonename geoname title label name.* .*name nom nombre naam navn id"


@dataclass(frozen=True)
class Zone:
    name: str
    #: A valid polygon or multipolygon in degrees, split at the antimeridian.
    geometry: shapely.Geometry

    def contains_positions(self, lonlat: Floats) -> Bools:
        """The boundary counts as inside, and NaN as outside."""
        shapely.prepare(self.geometry)
        return shapely.intersects_xy(self.geometry, *lonlat.T)


def read_zones(spec: ZonesSpec) -> list[Zone]:
    """Return one zone per distinct name. An unnamed feature is "zone N", by its position.

    Raises:
        MissingInputError: If a file does not exist.
        BadInputError: If a file or an object is invalid, or has no polygons.
    """
    if isinstance(spec, Mapping) and not isinstance(spec.get("type"), str):
        return [Zone(str(name), merge_polygons(read_polygons(part))) for name, part in spec.items()]
    parts: Any = spec if isinstance(spec, list | tuple) else [spec]
    features = [
        feature
        for part in parts
        for layer in read_layers(part)
        for feature in zip(_get_names(layer), layer.geometries, strict=True)
    ]
    polygons_by_name: dict[str, list[Array]] = defaultdict(list)
    for number, (name, geometry) in enumerate(features, 1):
        if len(polygons := repair_polygons(np.array([geometry]))):
            polygons_by_name[name or f"zone {number}"].append(polygons)
    if not polygons_by_name:
        raise create_no_polygons_error(spec)  # type: ignore[arg-type]
    return [Zone(name, merge_polygons(np.concatenate(p))) for name, p in polygons_by_name.items()]


def _get_names(layer: VectorLayer) -> list[str]:
    """Use the first column with values that is named like a name, or else that is unique text."""
    columns = [
        [
            "" if value is None or value != value else " ".join(str(value).split())
            for value in column
        ]
        for column in layer.attributes.values()
    ]
    indices = find_columns(list(layer.attributes), _NAME_ALIASES)
    indices += [
        index
        for index, column in enumerate(layer.attributes.values())
        if all(isinstance(value, str) for value in column) and len(set(column)) == len(column)
    ]
    return next((columns[n] for n in indices if any(columns[n])), [""] * len(layer.geometries))


def assign_zones(rows: Sequence[Detection], zones: Sequence[Zone]) -> list[Detection]:
    """Set each row's `zone`. The names of overlapping zones are joined with "; "."""
    lonlat = get_columns(rows, "lon", "lat")
    names: list[list[str]] = [[] for _ in rows]
    for zone in zones:
        for index in np.flatnonzero(zone.contains_positions(lonlat)):
            names[index].append(zone.name)
    return [
        row
        if row.zone == (zone_names := "; ".join(row_names) or None)
        else replace(row, zone=zone_names)
        for row, row_names in zip(rows, names, strict=True)
    ]
