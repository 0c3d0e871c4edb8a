"""The WGS 84 ellipsoid and longitude arithmetic."""

from pyproj import Geod

from sarship.core.arrays import Floats

WGS84 = Geod(ellps="WGS84")


def wrap_longitude(lon: Floats, reference: float | Floats = 0.0) -> Floats:
    """Return equivalent longitudes within 180 degrees of `reference`."""
    return reference + (lon - reference + 180) % 360 - 180
