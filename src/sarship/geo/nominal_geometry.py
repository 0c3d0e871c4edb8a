"""Sentinel-1's nominal imaging geometry, for inputs that carry no orbit."""

from typing import NamedTuple

import numpy as np

from sarship.core.arrays import Floats

_INCLINATION_DEG = 98.18
_EARTH_ROTATION_DEG = 3.9  # deflection of the track at the equator


class Subswath(NamedTuple):
    #: Earth central angle from the ground track to the middle of the subswath.
    offset_deg: float
    #: The range of the first azimuth ambiguity's displacement, over all latitudes.
    min_ambiguity_m: float
    max_ambiguity_m: float


IW_SUBSWATHS = Subswath(3.5, 4930, 5480), Subswath(4.3, 4400, 4930), Subswath(5.0, 5480, 6050)


def estimate_track_directions_deg(lat: Floats, offset_deg: float = 4.7) -> tuple[Floats, Floats]:
    """Return the azimuth direction, clockwise from north: (ascending, descending).

    `offset_deg` is the Earth central angle from the ground track; the default is mid-swath in IW.
    """
    inclination, offset = np.radians([_INCLINATION_DEG, offset_deg])
    lat = np.radians(lat)
    # The swath is a small circle about the orbit's pole; compute the bearing of that pole.
    cosine = (np.cos(inclination) + np.sin(lat) * np.sin(offset)) / np.cos(lat) / np.cos(offset)
    pole_bearing = np.arccos(cosine.clip(-1, 1))
    angle_deg = np.degrees(pole_bearing) + _EARTH_ROTATION_DEG * np.cos(lat) * np.sin(pole_bearing)
    return 90 - angle_deg, 90 + angle_deg
