"""The map grid of a prepared image, and the radar coordinates of its tiles."""

from dataclasses import dataclass

import numpy as np
import shapely
from rasterio import Affine
from rasterio.crs import CRS
from rasterio.windows import Window

from sarship.core.arrays import Floats
from sarship.geo.georeference import Georeference, MapGeoreference

_NODE_PX = 32  # at this spacing, linear interpolation is exact to centimetres


def select_local_crs(lon: float, lat: float) -> CRS:
    """Return the UTM zone, or the polar stereographic grid beyond UTM's limits."""
    if lat > 84 or lat < -80:
        return CRS.from_epsg(5041 if lat > 0 else 5042)
    return CRS.from_epsg((32601 if lat >= 0 else 32701) + int((lon + 180) % 360 // 6))


@dataclass(frozen=True)
class Tile:
    window: Window
    #: Radar pixel coordinates (x, y) of its nodes, shaped (2, rows, columns).
    nodes_xy: Floats

    def compute_radar_xy(self, origin_xy: Floats, step_xy: Floats) -> Floats:
        """Return `cv2.remap` coordinates in an image multilooked by `step_xy` from `origin_xy`."""
        nodes = ((self.nodes_xy.T - origin_xy) / step_xy - 0.5).T.astype(np.float32)
        return _interpolate_nodes(
            _interpolate_nodes(nodes, 2, self.window.width), 1, self.window.height
        )


def _interpolate_nodes(nodes: Floats, axis: int, pixel_count: int) -> Floats:
    """Linear interpolation along one axis, from nodes on pixel corners to pixel centres."""
    fractions = ((np.arange(_NODE_PX, dtype=np.float32) + 0.5) / _NODE_PX).reshape(
        -1, *[1] * (2 - axis)
    )
    starts = np.expand_dims(np.delete(nodes, -1, axis), axis + 1)
    values = np.expand_dims(np.diff(nodes, axis=axis), axis + 1) * fractions
    values += starts
    values = values.reshape(*nodes.shape[:axis], -1, *nodes.shape[axis + 1 :])
    return values[:, :pixel_count] if axis == 1 else values[..., :pixel_count]


class MapGrid:
    """North-up, on whole multiples of the pixel size, so that images of one area line up."""

    def __init__(self, radar: Georeference, area_px: shapely.Geometry, pixel_m: float) -> None:
        self._radar = radar
        lon, lat = radar.convert_to_lonlat(*shapely.get_coordinates(area_px.centroid).T)
        self.crs = select_local_crs(lon[0], lat[0])
        outline = shapely.get_coordinates(shapely.segmentize(area_px.convex_hull, 200))
        unbounded_grid = MapGeoreference(Affine.scale(pixel_m, -pixel_m), self.crs, 1, 1)
        xy = np.array(unbounded_grid.convert_to_pixels(*radar.convert_to_lonlat(*outline.T)))
        first, last = np.floor(xy.min(axis=1)), np.ceil(xy.max(axis=1))
        self.width, self.height = (int(side) for side in last - first)
        self.transform = Affine(pixel_m, 0, first[0] * pixel_m, 0, -pixel_m, -first[1] * pixel_m)

    def create_tiles(self, side_px: int) -> list[Tile]:
        """`side_px` is a multiple of 32."""
        rows, columns = (
            np.arange(0, side + _NODE_PX, _NODE_PX) for side in (self.height, self.width)
        )
        x, y = np.meshgrid(columns.astype(float), rows.astype(float))
        on_map = MapGeoreference(self.transform, self.crs, self.height, self.width)
        nodes = np.reshape(
            self._radar.convert_to_pixels(*on_map.convert_to_lonlat(x.ravel(), y.ravel())),
            (2, *x.shape),
        )
        count = side_px // _NODE_PX + 1
        return [
            Tile(
                Window(left, top, min(side_px, self.width - left), min(side_px, self.height - top)),
                nodes[:, top // _NODE_PX :, left // _NODE_PX :][:, :count, :count],
            )
            for top in range(0, self.height, side_px)
            for left in range(0, self.width, side_px)
        ]
