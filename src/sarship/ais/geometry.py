"""Local east-north coordinates and scene footprints, valid across the antimeridian."""

from typing import NamedTuple

import numpy as np

from sarship.core.arrays import Bools, Floats
from sarship.geo.geodesy import WGS84, wrap_longitude
from sarship.geo.georeference import Georeference
from sarship.geo.neighbours import EARTH_RADIUS_M


def compute_metres_per_degree(lat: Floats | float) -> Floats:
    """Return the scales of longitude and latitude along the last axis."""
    w_squared = 1 - WGS84.es * np.sin(np.radians(lat)) ** 2
    normal_m = np.radians(WGS84.a) / np.sqrt(w_squared)
    return np.stack([normal_m * np.cos(np.radians(lat)), normal_m * (1 - WGS84.es) / w_squared], -1)


def compute_offsets_m(origin_lonlat: Floats, lonlat: Floats) -> Floats:
    """Return (east, north) in the equirectangular projection centred on the origin."""
    degrees = lonlat - origin_lonlat
    degrees[..., 0] = wrap_longitude(degrees[..., 0])
    return degrees * compute_metres_per_degree(origin_lonlat[..., 1])


def apply_offsets(origin_lonlat: Floats, offsets_m: Floats) -> Floats:
    """Invert `compute_offsets_m`."""
    lonlat = origin_lonlat + offsets_m / compute_metres_per_degree(origin_lonlat[..., 1])
    return np.stack([wrap_longitude(lonlat[..., 0]), lonlat[..., 1].clip(-90, 90)], -1)


def compute_unit_vectors(bearing_deg: Floats) -> Floats:
    """Return (east, north) along the last axis."""
    return np.stack([np.sin(np.radians(bearing_deg)), np.cos(np.radians(bearing_deg))], -1)


def compute_norms(vectors: Floats) -> Floats:
    return np.hypot(vectors[..., 0], vectors[..., 1])


class SearchBox(NamedTuple):
    """A box in degrees, by its central longitude so that it may cross the antimeridian."""

    lon: float
    half_width_deg: float
    south: float
    north: float


class Footprint:
    """The position and acquisition interval of the part of a scene that was read."""

    def __init__(self, georeference: Georeference, bounds_xyxy: tuple[int, int, int, int]) -> None:
        self.georeference = georeference
        self._min_xy, self._max_xy = np.reshape(bounds_xyxy, (2, 2)).astype(float)
        fractions = np.stack(np.meshgrid([0.5, 0, 1], [0.5, 0, 1]), -1).reshape(-1, 2)
        xy = self._min_xy + fractions * (self._max_xy - self._min_xy)
        lonlat, times_s = self.convert_to_lonlat(xy), self.compute_times_s(xy)
        self.centre_lonlat: Floats = lonlat[0]
        self.start_s, self.end_s = float(times_s.min()), float(times_s.max())
        self.centre_time_s = float(times_s[0])
        self._radius_m = max(WGS84.inv(*self.centre_lonlat, *point)[2] for point in lonlat)

    def convert_to_lonlat(self, xy: Floats) -> Floats:
        return np.column_stack(self.georeference.convert_to_lonlat(*xy.T))

    def convert_to_pixels(self, lonlat: Floats) -> tuple[Floats, Bools]:
        """Return (x, y) clipped to the bounds, and the mask of the points inside them."""
        xy = np.column_stack(self.georeference.convert_to_pixels(*lonlat.T))
        is_inside = ((xy >= self._min_xy) & (xy < self._max_xy)).all(axis=1)
        return np.nan_to_num(xy).clip(self._min_xy, self._max_xy), is_inside

    def compute_times_s(self, xy: Floats) -> Floats:
        times = self.georeference.compute_times(*xy.T)
        if not all(times):
            raise ValueError("AIS matching needs a georeference that provides times")
        return np.array([time.timestamp() for time in times if time])

    def compute_search_box(self, margin_m: float) -> SearchBox:
        """Return a box that contains every point within `margin_m` of the footprint."""
        radius = (self._radius_m + margin_m) / EARTH_RADIUS_M
        (lon, lat), radius_deg = self.centre_lonlat, np.degrees(radius)
        half_width_deg = 180
        if radius_deg + abs(lat) < 90:  # otherwise the box contains a pole
            half_width_deg = np.degrees(np.arcsin(np.sin(radius) / np.cos(np.radians(lat))))
        return SearchBox(lon, half_width_deg, lat - radius_deg, lat + radius_deg)
