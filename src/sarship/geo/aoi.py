"""The area of interest (AOI)."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from sarship.core.errors import OptionError
from sarship.geo.georeference import Georeference
from sarship.geo.polygons import merge_polygons, project_polygons
from sarship.geo.vector_files import VectorSpec, read_polygons

#: (west, south, east, north) in degrees, the same as text, a vector file or a geometry.
AoiSpec = VectorSpec | Sequence[float]


class AreaOfInterest:
    """An area, from a box, a vector file or an object with `__geo_interface__`.

    Raises:
        OptionError: If a box is invalid.
        BadInputError: If a file or an object is invalid, or has no polygons.
    """

    def __init__(self, spec: AoiSpec) -> None:
        self.file = None
        if isinstance(spec, os.PathLike) or (isinstance(spec, str) and re.search("[A-Za-z]", spec)):
            self.file = Path(spec)
        is_geometry = isinstance(spec, Mapping) or hasattr(spec, "__geo_interface__")
        self._is_box = not (self.file or is_geometry)
        if self._is_box:
            self._polygons_deg = np.array([_parse_box(spec)])
        else:
            self._polygons_deg = read_polygons(spec)  # type: ignore[arg-type]

    @cached_property
    def geometry_deg(self) -> shapely.Geometry:
        """A valid polygon or multipolygon, split at the antimeridian."""
        return merge_polygons(self._polygons_deg)

    def resolve_spec(self) -> str | list[float] | dict[str, Any]:
        """Return an equivalent spec, as JSON data that does not depend on the working directory."""
        if self.file:
            return str(self.file.absolute())
        if self._is_box:
            return list(self._polygons_deg[0].bounds)
        # Longer edges would be read back as jumps across the antimeridian.
        return json.loads(shapely.to_geojson(self.geometry_deg.segmentize(180)))

    def project_to_pixels(
        self, georeference: Georeference, width: int, height: int
    ) -> shapely.Geometry:
        """Return the intersection with an image, in pixels. It may be empty."""
        bounds_xyxy = 0, 0, width, height
        parts = shapely.make_valid(project_polygons(self._polygons_deg, georeference, bounds_xyxy))
        area = shapely.union_all(parts).intersection(shapely.box(*bounds_xyxy))
        return area if area.area else shapely.Polygon()


def _parse_box(spec: AoiSpec) -> shapely.Geometry:
    """Return the box, whose east exceeds 180 if it crosses the antimeridian."""
    if isinstance(spec, str):
        spec = re.findall(r"[^\s,;()\[\]]+", spec.replace("\N{MINUS SIGN}", "-"))
    try:
        west, south, east, north = map(float, spec)  # type: ignore[arg-type]
    except ValueError, TypeError:
        raise OptionError(
            "Invalid --aoi: expected a vector file, or WEST,SOUTH,EAST,NORTH in degrees"
        ) from None
    if not -90 <= south < north <= 90:
        cause = f"south ({south:g}) must be less than north ({north:g}), both from -90 to 90"
    elif not (0 < abs(east - west) <= 360 and abs(west) <= 360):
        cause = f"west ({west:g}) and east ({east:g}) must differ, by at most 360"
    elif east < west < east + 180:
        cause = f"west ({west:g}) is greater than east ({east:g}); swap them"
    else:
        return shapely.box(west, south, east + 360 * (east < west), north)
    raise OptionError(
        f"Invalid --aoi {west:g},{south:g},{east:g},{north:g} (WEST,SOUTH,EAST,NORTH): {cause}"
    )
