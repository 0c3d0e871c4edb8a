"""The rows of run.py that time small, many, cluttered and huge inputs, simulated unless given."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import rasterio
from timing import Row, count_tiles, measure_median, run_in_subprocess, time_sarship

from sarship.simulation.fields import convert_db_to_power, generate_smooth_noise, generate_speckle
from sarship.simulation.image import SimulatedImage, scatter_ships, simulate_sea

IMAGE_COUNT, IMAGE_PX = 200, 800
TILE_PX, CLUTTERED_PX = 2000, 8000
LARGE_PX, HUGE_PX = 20_880, 66_030  # the area of a GRD, and ten times that
SEA_DN = 40
CLUTTERED_KINDS = ("storm", "ice", "archipelago", "crowd")


def simulate_tile(kind: str) -> np.ndarray:
    rng, shape = np.random.default_rng(0), (TILE_PX, TILE_PX)
    flat, land = np.ones(shape, np.float32), np.zeros(shape, bool)
    image = SimulatedImage(generate_speckle(rng, shape, 5, 0.8).copy(), flat, land)
    if kind == "storm":
        image = simulate_sea(rng, shape, swell_db=2.5)
    elif kind == "ice":  # floes, with bright ridges
        floes, ridges = generate_smooth_noise(rng, shape, 30), generate_smooth_noise(rng, shape, 20)
        image.power *= convert_db_to_power((floes > -0.3) * (6 + 7 * np.exp(-((8 * ridges) ** 2))))
    elif kind == "archipelago":  # absent from the coastline
        image = simulate_sea(rng, shape, land_mask=generate_smooth_noise(rng, shape, 50) > 1)
    count = {"crowd": 860, "calm": 4}.get(kind, 25)
    scatter_ships(rng, image, count, contrast_db=(18, 40))
    return (SEA_DN * np.sqrt(image.power)).clip(1, 60_000).astype(np.uint16)


def write_raster(path: Path, kind: str, side_px: int) -> None:
    """In the open Atlantic, at 10 m."""
    strip = np.tile(simulate_tile(kind), side_px // TILE_PX + 1)[:, :side_px]
    georeference = {"crs": "EPSG:32624", "transform": rasterio.Affine(10, 0, 3e5, 0, -10, 35e5)}
    with rasterio.open(
        path, "w", "GTiff", side_px, side_px, 1, dtype="uint16", **georeference
    ) as file:
        for top in range(0, side_px, TILE_PX):
            rows = strip[: side_px - top]
            file.write(rows, 1, window=((top, top + len(rows)), (0, side_px)))


def ensure_raster(directory: Path, kind: str, side_px: int) -> Path:
    path = directory / f"{kind}-{side_px}.tif"
    if not path.exists():
        run_in_subprocess(write_raster, path, kind, side_px)
    return path


def write_images(directory: Path) -> None:
    directory.mkdir(exist_ok=True)
    rng, sea = np.random.default_rng(0), simulate_tile("archipelago")
    for index in range(IMAGE_COUNT):
        top, left = rng.integers(0, TILE_PX - IMAGE_PX, 2)
        pixels = cv2.convertScaleAbs(sea[top : top + IMAGE_PX, left : left + IMAGE_PX], alpha=0.5)
        cv2.imwrite(directory / f"{index:04}.jpg", pixels)


def ensure_images(directory: Path) -> Path:
    if not (directory / "images").exists():
        run_in_subprocess(write_images, directory / "images")
    return directory / "images"


def time_detect(directory: Path, *arguments: object) -> tuple[float, float]:
    (directory / "ships.csv.progress").unlink(missing_ok=True)
    return time_sarship("detect", *arguments, "-o", directory / "ships.csv", "--overwrite")


def describe_output(directory: Path) -> str:
    return f"{len((directory / 'ships.csv').read_text().splitlines()) - 1:,} rows"


def time_small_inputs(options: Namespace) -> Iterator[Row]:
    directory = options.keep
    image, raster = (
        ensure_images(directory) / "0000.jpg",
        ensure_raster(directory, "calm", IMAGE_PX),
    )
    # Its peak RSS is below this process's, which a child inherits.
    yield Row("`sarship --help`", measure_median(time_sarship, "--help")[0], 0)
    yield Row("One 800 px image", *measure_median(time_detect, directory, image))
    yield Row("One 800 px GeoTIFF", *measure_median(time_detect, directory, raster))


def time_image_directory(options: Namespace) -> Iterator[Row]:
    """Every simulated image is full of land, so none gains from prescreening."""
    directories = {"simulated coastal": ensure_images(options.keep), "given": options.images}
    for kind, directory in directories.items():
        if directory:
            count = len(list(directory.iterdir()))
            timing, result = time_detect(options.keep, directory), describe_output(options.keep)
            yield Row(f"{count:,} {kind} images of 800 px", *timing, count, result)


def time_raster(directory: Path, name: str, kind: str, side_px: int, *flags: str) -> Row:
    timing = time_detect(directory, ensure_raster(directory, kind, side_px), *flags)
    return Row(name, *timing, count_tiles(side_px, side_px), describe_output(directory))


def time_cluttered_scenes(options: Namespace) -> Iterator[Row]:
    for kind in CLUTTERED_KINDS:
        yield time_raster(options.keep, f"{kind.title()}, {CLUTTERED_PX:,} px", kind, CLUTTERED_PX)


def time_huge_scenes(options: Namespace) -> Iterator[Row]:
    for side_px in (LARGE_PX, HUGE_PX):
        time_detect(
            options.keep, ensure_raster(options.keep, "calm", side_px)
        )  # fills the file cache
        yield time_raster(options.keep, f"Calm sea, {side_px:,} px", "calm", side_px)
