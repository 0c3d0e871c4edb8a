"""Detections and images for tests of the analysis over several inputs."""

from datetime import UTC, datetime, timedelta

import numpy as np
import shapely

from sarship.core.records import Detection, SearchedImage
from sarship.geo.geodesy import WGS84

NORTH_SEA = (3.0, 54.0)
FIRST_TIME = datetime(2024, 3, 1, 6, tzinfo=UTC)
GLOBE = shapely.box(-180, -90, 180, 90)


def compute_position(east_m, north_m, origin=NORTH_SEA):
    bearing_deg = np.degrees(np.arctan2(east_m, north_m))
    return WGS84.fwd(*origin, bearing_deg, np.hypot(east_m, north_m))[:2]


def create_row(source, east_m=0, north_m=0, origin=NORTH_SEA, **fields):
    lon, lat = compute_position(east_m, north_m, origin)
    box = {"x_min": 0, "y_min": 0, "x_max": 5, "y_max": 5}
    fields = {"lon": lon, "lat": lat, "length_m": 50.0, "heading_deg": 0.0} | fields
    return Detection(source=str(source), id=1, score=0.8, **box, **fields)


def create_images(days, footprints=()):
    """Source "n" was acquired `days[n]` after `FIRST_TIME`, and covers `footprints[n]` or all."""
    return [
        SearchedImage(
            str(n),
            100,
            100,
            time=None if day is None else FIRST_TIME + timedelta(days=float(day)),
            footprint_wkb=dict(footprints).get(n, GLOBE).wkb,
        )
        for n, day in enumerate(days)
    ]
