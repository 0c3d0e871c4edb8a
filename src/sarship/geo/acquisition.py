"""The time and viewing geometry of one acquisition, independent of the image's grid."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from sarship.core.arrays import Floats
from sarship.geo.geodesy import WGS84
from sarship.geo.orbit import Orbit

_WAVELENGTH_M = 0.055466


@dataclass(frozen=True)
class ViewingGeometry:
    """The right-looking radar's geometry, with one value per point."""

    slant_range_m: Floats
    speed_m_s: Floats
    incidence_deg: Floats
    #: The azimuth direction on the ground, clockwise from north.
    track_deg: Floats
    #: The along-track distance from a target to its first azimuth ambiguities.
    ambiguity_m: Floats


@dataclass(frozen=True)
class Acquisition:
    #: The epoch of the orbit's times.
    start: datetime
    orbit: Orbit
    #: Pulse repetition frequencies from near to far range, and the slant ranges between swaths.
    swath_prfs_hz: Sequence[float]
    swath_borders_m: Sequence[float]

    def convert_to_times(self, seconds: Floats) -> list[datetime | None]:
        return [self.start + timedelta(seconds=s) for s in seconds.tolist()]

    def compute_times(self, lon: Floats, lat: Floats) -> list[datetime | None]:
        return self.convert_to_times(self.orbit.compute_radar_coordinates(lon, lat)[0])

    def compute_viewing_geometry(self, lon: Floats, lat: Floats) -> ViewingGeometry:
        time_s, range_m = self.orbit.compute_radar_coordinates(lon, lat)
        speed_m_s = np.linalg.norm(self.orbit.compute_state(time_s, 1), axis=1)
        track_deg = WGS84.inv(lon, lat, *self.orbit.geocode_points(time_s + 0.01, range_m))[0] % 360
        # A metre of slant range spans 1 / sin(incidence) metres of ground range.
        ground_m = WGS84.inv(lon, lat, *self.orbit.geocode_points(time_s, range_m + 10))[2]
        prf_hz = np.take(self.swath_prfs_hz, np.searchsorted(self.swath_borders_m, range_m))
        ambiguity_m = _WAVELENGTH_M * range_m * prf_hz / (2 * speed_m_s)
        incidence_deg = np.degrees(np.arcsin(np.minimum(10 / ground_m, 1)))
        return ViewingGeometry(range_m, speed_m_s, incidence_deg, track_deg, ambiguity_m)

    def to_json(self) -> str:
        return json.dumps(
            {
                "start": self.start.isoformat(),
                "orbit_times_s": self.orbit.times_s.tolist(),
                "orbit_positions_m": self.orbit.positions_m.tolist(),
                "swath_prfs_hz": list(self.swath_prfs_hz),
                "swath_borders_m": list(self.swath_borders_m),
            }
        )

    @classmethod
    def from_json(cls, text: str) -> Acquisition:
        stored = json.loads(text)
        orbit = Orbit(np.array(stored["orbit_times_s"]), np.array(stored["orbit_positions_m"]))
        start = datetime.fromisoformat(stored["start"])
        return cls(start, orbit, stored["swath_prfs_hz"], stored["swath_borders_m"])
