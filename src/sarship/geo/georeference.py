"""Conversion between pixels and WGS 84. Pixel (0, 0) spans 0 to 1 on both axes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
from pyproj import Transformer
from pyproj.exceptions import ProjError
from rasterio import Affine
from rasterio._err import CPLE_BaseError
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.transform import GCPTransformer

from sarship.core.arrays import Floats
from sarship.core.progress import logger
from sarship.geo.acquisition import Acquisition, ViewingGeometry
from sarship.geo.geodesy import WGS84, wrap_longitude


class Georeference(ABC):
    _acquisition: Acquisition | None = None
    _time: datetime | None = None

    @property
    def acquisition(self) -> Acquisition | None:
        return self._acquisition

    @property
    def time(self) -> datetime | None:
        """One time for the whole image, used if there is no `acquisition`."""
        return self._time

    @abstractmethod
    def convert_to_lonlat(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Return WGS 84 degrees, with longitudes from -180 to 180."""

    @abstractmethod
    def convert_to_pixels(self, lon: Floats, lat: Floats) -> tuple[Floats, Floats]:
        """Invert `convert_to_lonlat`, for points in or near the image."""

    def compute_times(self, x: Floats, y: Floats) -> list[datetime | None]:
        """Return the UTC time at which each pixel's line was imaged."""
        if self.acquisition:
            return self.acquisition.compute_times(*self.convert_to_lonlat(x, y))
        return [self.time] * len(y)

    def compute_viewing_geometry(self, x: Floats, y: Floats) -> ViewingGeometry | None:
        """Return None if the acquisition is unknown, as for most exported images."""
        if self.acquisition is None:
            return None
        return self.acquisition.compute_viewing_geometry(*self.convert_to_lonlat(x, y))

    def compute_ground_axes_m(self, x: Floats, y: Floats) -> Floats:
        """Return a 2 x 2 Jacobian per pixel, from a step (x, y) to metres (east, north)."""
        origin = self.convert_to_lonlat(x, y)
        steps = [
            WGS84.inv(*origin, *self.convert_to_lonlat(x + dx, y + dy)) for dx, dy in np.eye(2)
        ]
        axes = [(m * np.sin(np.radians(b)), m * np.cos(np.radians(b))) for b, _, m in steps]
        return np.transpose(axes, (2, 1, 0))

    def compute_pixel_size_m(self, x: float, y: float) -> tuple[float, float]:
        """Return the ground pixel spacing along x and y."""
        along_x, along_y = np.hypot(*self.compute_ground_axes_m(np.array([x]), np.array([y]))[0])
        return float(along_x), float(along_y)


class MapGeoreference(Georeference):
    """An image on a map grid."""

    def __init__(
        self,
        transform: Affine,
        crs: Any,
        height: int,
        width: int,
        *,
        acquisition: Acquisition | None = None,
        time: datetime | None = None,
    ) -> None:
        self._acquisition, self._time = acquisition, time
        self._matrix = np.array(transform[:9]).reshape(3, 3)
        self._inverse = np.linalg.inv(self._matrix)
        self._to_lonlat = Transformer.from_crs(crs, 4326, always_xy=True)
        # A grid in degrees may run past 180.
        self._centre_lon = self._matrix[0] @ (width / 2, height / 2, 1)
        self._crs, self._in_degrees = crs, crs.is_geographic

    @property
    def crs_name(self) -> str:
        code = self._crs.to_epsg()
        return f"a map grid in {f'EPSG:{code}' if code else 'a custom CRS'}"

    def convert_to_lonlat(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        lon, lat = self._to_lonlat.transform(*(self._matrix[:2] @ [x, y, np.ones_like(x)]))
        return wrap_longitude(lon), lat

    def convert_to_pixels(self, lon: Floats, lat: Floats) -> tuple[Floats, Floats]:
        east, north = self._to_lonlat.transform(wrap_longitude(lon), lat, direction="INVERSE")
        east = wrap_longitude(east, self._centre_lon) if self._in_degrees else east
        x, y = self._inverse[:2] @ [east, north, np.ones_like(east)]
        return x, y


class ControlPointGeoreference(Georeference):
    """An image with control points only, such as a product's measurement TIFF on its own."""

    def __init__(
        self,
        points: Sequence[GroundControlPoint],
        crs: Any,
        *,
        acquisition: Acquisition | None = None,
        time: datetime | None = None,
    ) -> None:
        self._acquisition, self._time = acquisition, time
        if np.linalg.matrix_rank([(p.row, p.col, 1) for p in points]) < 3:
            raise ValueError("the control points are collinear")
        to_lonlat = Transformer.from_crs(crs, 4326, always_xy=True)
        lon, lat = to_lonlat.transform(*np.array([(p.x, p.y) for p in points]).T)
        # The spline is fitted on a local plane, which has no antimeridian or pole.
        plane = f"+proj=stere +lon_0={lon[0]} +lat_0={lat[0]} +datum=WGS84"
        self._to_plane = Transformer.from_crs(4326, plane, always_xy=True)
        planar = zip(points, *self._to_plane.transform(lon, lat), strict=True)
        self._spline = GCPTransformer(
            [GroundControlPoint(p.row, p.col, east, north) for p, east, north in planar], tps=True
        )

    def convert_to_lonlat(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        east, north = self._spline.xy(y, x, offset="ul")
        return self._to_plane.transform(east, north, direction="INVERSE")

    def convert_to_pixels(self, lon: Floats, lat: Floats) -> tuple[Floats, Floats]:
        y, x = self._spline.rowcol(*self._to_plane.transform(lon, lat), op=np.positive)
        return x, y


def create_georeference(
    name: str,
    shape: tuple[int, int],
    transform: Affine,
    crs: Any,
    control: tuple[Sequence[GroundControlPoint], Any] = ((), None),
    acquisition: Acquisition | None = None,
    time: datetime | None = None,
) -> Georeference | None:
    """Return None if both the map grid and `control`, (points, CRS), are absent or invalid."""
    crs = CRS.from_user_input(crs) if crs else None
    georeference: Georeference
    try:
        if crs and (crs.is_geographic or crs.is_projected) and not transform.is_identity:
            georeference = MapGeoreference(
                transform, crs, *shape, acquisition=acquisition, time=time
            )
        elif all(control):
            georeference = ControlPointGeoreference(*control, acquisition=acquisition, time=time)
        else:
            return None
        y, x = np.array([[0.0, 0, 1, 1], [0, 1, 0, 1]]) * np.array(shape)[:, None]
        with np.errstate(invalid="ignore"):
            corners = georeference.convert_to_lonlat(x, y)
            extent_px = np.ptp(georeference.convert_to_pixels(*corners))
            if (np.abs(corners[1]) <= 90).all() and extent_px > 0:
                return georeference
    except ProjError, CPLE_BaseError, ValueError:
        pass
    logger.warning("%s has an invalid georeference, so its ships get no positions", name)
    return None
