"""OpenSARShip's chips with the dimensions and heading of their AIS records."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sarship.core.arrays import Floats
from sarship.datasets.opensarship import read_records
from sarship.geo.geodesy import WGS84

_NO_HEADING = 511


@dataclass(frozen=True)
class IdentifiedShip:
    """A chip with a ship at its centre, and the ship's AIS static data; NaN where missing."""

    #: Calibrated power by polarisation, at the product's pixel spacing.
    power: dict[str, Floats]
    #: The matrix from a pixel offset (x, y) to metres (east, north).
    ground_axes_m: Floats
    length_m: float
    width_m: float
    heading_deg: float
    #: From a ship register, which includes small boats that broadcast no length.
    registered_length_m: float


def read_identified_ships(archive_path: Path) -> list[IdentifiedShip]:
    """Return every ship of one scene, including those with neighbours or in port."""
    records, chips = zip(*read_records(archive_path), strict=True)

    def parse_column(tag: str) -> Floats:
        """Return the values of `tag`, with NaN where it is missing or 0."""
        matches = (re.search(rf"<{tag}> *(-?\d[^<]*)", record) for record in records)
        return np.array([(match and float(match[1])) or np.nan for match in matches])

    centre_tags = ("Center_x", "Center_y", "Center_longitude", "Center_latitude")
    axes = _fit_ground_axes_m(*map(parse_column, centre_tags))
    heading = parse_column("True_Head")
    heading[heading == _NO_HEADING] = np.nan
    length, width, registered_length = map(parse_column, ("Length", "Width", "Length_overall"))
    ais_rows = zip(length, width, heading, registered_length, strict=True)
    # The bands are (VH, VV), or VV alone.
    powers = (dict(zip(("VV", "VH"), c.transpose(2, 0, 1)[::-1], strict=False)) for c in chips)
    return [IdentifiedShip(power, axes, *row) for power, row in zip(powers, ais_rows, strict=True)]


def _fit_ground_axes_m(x: Floats, y: Floats, lon: Floats, lat: Floats) -> Floats:
    """Fit an affine transform to the ships' positions, since the chips have no georeference."""
    bearing, _, metres = WGS84.inv(
        np.full_like(lon, lon.mean()), np.full_like(lat, lat.mean()), lon, lat
    )
    east_north = metres * np.array([np.sin(np.radians(bearing)), np.cos(np.radians(bearing))])
    return np.linalg.lstsq(np.column_stack([x, y, np.ones_like(x)]), east_north.T)[0][:2].T
