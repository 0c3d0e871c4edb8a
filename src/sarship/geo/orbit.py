"""The satellite's orbit, and the zero-Doppler geometry between it and points at sea level."""

import numpy as np
from numpy.polynomial import polynomial
from pyproj import Transformer

from sarship.core.arrays import Floats
from sarship.geo.geoid import interpolate_geoid_height_m

POLYNOMIAL_DEGREE = 7
_NEWTON_STEPS = 4
_EARTH_RADIUS_M = 6.371e6
_TO_ECEF = Transformer.from_pipeline("+proj=cart +ellps=WGS84")


class Orbit:
    """Earth-fixed, in metres and in seconds from an epoch. Points are rows of (x, y, z)."""

    def __init__(self, times_s: Floats, positions_m: Floats) -> None:
        self.times_s, self.positions_m = times_s, positions_m
        self._centre_s, self._half_span_s = times_s.mean(), np.ptp(times_s) / 2
        degree = min(POLYNOMIAL_DEGREE, len(times_s) - 1)
        self._coefficients = polynomial.polyfit(self._normalise_time(times_s), positions_m, degree)

    def _normalise_time(self, time_s: Floats) -> Floats:
        return (time_s - self._centre_s) / self._half_span_s

    def compute_state(self, time_s: Floats, order: int = 0) -> Floats:
        """Return position (order 0), velocity (1) or acceleration (2)."""
        derivative = polynomial.polyder(self._coefficients, order, 1 / self._half_span_s)
        return polynomial.polyval(self._normalise_time(time_s), derivative).T

    def geocode_points(
        self, time_s: Floats, range_m: Floats, height_m: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Return (lon, lat) at a time and slant range. `height_m` defaults to the geoid's."""
        position, forward = (
            self.compute_state(time_s),
            _normalise_vectors(self.compute_state(time_s, 1)),
        )
        right = _normalise_vectors(np.cross(forward, position))
        down = np.cross(forward, right)
        radius = np.linalg.norm(position, axis=1)
        look = np.arccos((radius**2 + range_m**2 - _EARTH_RADIUS_M**2) / (2 * radius * range_m))
        for _ in range(_NEWTON_STEPS + 1):
            cos, sin = np.cos(look)[:, None], np.sin(look)[:, None]
            point = position + range_m[:, None] * (cos * down + sin * right)
            x, y, z = point.T
            lon, lat, height = _TO_ECEF.transform(x, y, z, direction="INVERSE")
            excess_m = height - (
                interpolate_geoid_height_m(lon, lat) if height_m is None else height_m
            )
            look = look - excess_m / (
                range_m * np.vecdot(cos * right - sin * down, _normalise_vectors(point))
            )
        return lon, lat

    def compute_radar_coordinates(self, lon: Floats, lat: Floats) -> tuple[Floats, Floats]:
        """Return the zero-Doppler time and slant range of points at sea level."""
        point = np.column_stack(_TO_ECEF.transform(lon, lat, interpolate_geoid_height_m(lon, lat)))
        time_s = np.full(len(point), self._centre_s)
        for _ in range(_NEWTON_STEPS):
            line_of_sight, velocity = (
                point - self.compute_state(time_s),
                self.compute_state(time_s, 1),
            )
            slope = np.vecdot(line_of_sight, self.compute_state(time_s, 2)) - np.vecdot(
                velocity, velocity
            )
            time_s = time_s - np.vecdot(line_of_sight, velocity) / slope
        return time_s, np.linalg.norm(point - self.compute_state(time_s), axis=1)


def _normalise_vectors(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
