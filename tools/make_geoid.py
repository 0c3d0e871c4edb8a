"""Derive the geoid table from NGA's EGM96 grid (`egm96_15.gtx`, in PROJ's data)."""

import sys

import numpy as np
import rasterio

from sarship.geo.geoid import TABLE_PATH

with rasterio.open(sys.argv[1]) as grid:
    degrees = grid.read(1)[::4, ::4]  # from 90 N and 180 W, every quarter of a degree
np.save(TABLE_PATH, np.rint(np.hstack([degrees, degrees[:, :1]])).astype(np.int8))
