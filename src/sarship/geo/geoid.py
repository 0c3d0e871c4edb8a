"""The geoid's height above the WGS 84 ellipsoid.

Ignoring it would displace ships by up to 180 m across the track.
"""

from functools import cache
from pathlib import Path

import numpy as np

from sarship.core.arrays import Floats

#: Whole metres at whole degrees, from 90 N and 180 W; see tools/make_geoid.py.
TABLE_PATH = Path(__file__).with_name("geoid.npy")


@cache
def _load_table() -> Floats:
    return np.load(TABLE_PATH).astype(float)


def interpolate_geoid_height_m(lon: Floats, lat: Floats) -> Floats:
    table = _load_table()
    y, x = np.clip(90 - lat, 0, 180 - 1e-9), np.minimum((lon + 180) % 360, 360 - 1e-9)
    row, column = y.astype(int), x.astype(int)
    north, south = (
        table[r, column] + (table[r, column + 1] - table[r, column]) * (x - column)
        for r in (row, row + 1)
    )
    return north + (south - north) * (y - row)
