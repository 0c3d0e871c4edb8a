"""A small simulated scene with annotated ships, its coastline, and an AIS log of most of them."""

import csv
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import rasterio
import rasterio.features
import shapely
from rasterio.crs import CRS

from sarship.core import boxes
from sarship.core.files import write_atomically
from sarship.geo.georeference import MapGeoreference
from sarship.simulation.fields import generate_smooth_noise
from sarship.simulation.image import SimulatedImage, scatter_ships, simulate_sea

TIME = datetime(2024, 3, 1, 6, 30, tzinfo=UTC)

_SHAPE = (1600, 2400)
_SEED = 11
# Open Atlantic, so that the simulated coast is not confused with a real one. 10 m pixels.
_CRS, _TRANSFORM = CRS.from_epsg(32629), rasterio.Affine(10, 0, 380_000, 0, -10, 5_120_000)
_GEOREFERENCE = MapGeoreference(_TRANSFORM, _CRS, *_SHAPE)
_SEA_SIGMA0 = 0.004
_DARK_SHIP_INTERVAL = 5


def simulate_scene() -> SimulatedImage:
    rng = np.random.default_rng(_SEED)
    rows, cols = np.ogrid[: _SHAPE[0], : _SHAPE[1]]
    roughness = sum(
        generate_smooth_noise(rng, _SHAPE, scale) * scale / 4 for scale in (400, 90, 20)
    )
    image = simulate_sea(rng, _SHAPE, land_mask=cols + 0.6 * rows + roughness > 2600)
    scatter_ships(rng, image, 36, contrast_db=(14, 38))
    return image


def write_scene(image: SimulatedImage, path: Path) -> None:
    profile = {"height": _SHAPE[0], "width": _SHAPE[1], "crs": _CRS, "transform": _TRANSFORM}
    with (
        write_atomically(path) as temporary_path,
        rasterio.open(temporary_path, "w", "GTiff", count=1, dtype="float32", **profile) as tiff,
    ):
        tiff.write(image.power * _SEA_SIGMA0, 1)
        tiff.set_band_description(1, "Sigma0_VH")
        tiff.update_tags(TIFFTAG_IMAGEDESCRIPTION="Simulated by sarship; not a real radar image")


def write_truth(image: SimulatedImage, path: Path) -> None:
    rows = boxes.clip_boxes(image.ships_xyxy, *_SHAPE).tolist()
    _write_csv(path, ("x_min", "y_min", "x_max", "y_max"), rows)


def write_land(image: SimulatedImage, path: Path) -> None:
    outlines = rasterio.features.shapes(image.land_mask.view(np.uint8), image.land_mask)
    land = shapely.union_all([shapely.geometry.shape(outline) for outline, _ in outlines])
    land = shapely.transform(land.simplify(1.5), _GEOREFERENCE.convert_to_lonlat, interleaved=False)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(shapely.to_geojson(land))


def write_ais(image: SimulatedImage, path: Path) -> None:
    """Write position reports of stationary ships. Every fifth ship has none."""
    lon, lat = _GEOREFERENCE.convert_to_lonlat(*boxes.get_centres_xy(image.ships_xyxy).T)
    rows = [
        (200_000_000 + n, f"{TIME + timedelta(minutes=m):%FT%TZ}", x, y, 0, f"SIMULATED {n}", 70)
        for n, (x, y) in enumerate(zip(lon.round(6), lat.round(6), strict=True), 1)
        for m in range(-10, 11, 3)
        if n % _DARK_SHIP_INTERVAL
    ]
    _write_csv(path, ("mmsi", "time", "lon", "lat", "sog", "name", "ship_type"), rows)


def _write_csv(path: Path, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    with write_atomically(path) as temporary_path, temporary_path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
