"""Time `detect` on a full SLC and `prepare` on a full GRD, each beside GDAL in the same run.

    python benchmarks/products.py --slc TEMPLATE.SAFE --grd PRODUCT.SAFE --keep DIR

The SLC is a copy of the template's metadata, with simulated speckle for pixels and targets inserted
by its own geolocation grid: within bursts, where they overlap, and where the swaths do.
It takes 4 GB in DIR, and the prepared image up to 6 GB for a while.
"""

import argparse
import csv
import shutil
import time
import warnings
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.vrt import WarpedVRT
from timing import run_in_subprocess, time_sarship

from sarship.geo.geodesy import WGS84
from sarship.geo.geoid import interpolate_geoid_height_m
from sarship.readers.opening import inspect_scene
from sarship.readers.scene import Scene

_SEA_DN = 14
_TAGS = ("longitude", "latitude", "height", "incidenceAngle")


def select_targets(scene: Scene) -> np.ndarray:
    """Return rows of merged line and sample, then the grid's lon, lat, height and incidence."""
    targets = []
    measurements = [
        m for m in scene.bands[0].product.measurements if m.pol == scene.metadata.polarisations[0]
    ]
    for measurement, swath in zip(measurements, scene.bands[0].mosaic.swaths, strict=True):
        annotation = scene.bands[0].product.read_xml(measurement.annotation)
        tags = ("line", "pixel", *_TAGS)
        nodes = annotation.find_all(".//geolocationGridPoint")
        grid = np.array([[node.get_number(tag) for tag in tags] for node in nodes]).reshape(
            -1, 21, 6
        )
        for index, burst in enumerate(swath.bursts[:-1]):
            grid[index, :, 0] -= burst.row_offset
        grid[-2, :, 0] -= swath.bursts[-1].row_offset
        grid[..., 1] += swath.first_sample
        # A node is on a burst's first line. These fractions of the way to the next one lie in the
        # overlap on both sides of the burst boundary, on it, and mid-burst.
        for row in range(1, len(grid) - 2):
            for column in range(1, 19):
                fraction = (0.02, 0.062, 0.1, 0.5)[column % 4]
                targets.append(
                    grid[row, column] * (1 - fraction) + grid[row + 1, column] * fraction
                )
            if swath is not scene.bands[0].mosaic.swaths[-1]:
                sample = scene.bands[0].mosaic.swath_boundaries[
                    scene.bands[0].mosaic.swaths.index(swath)
                ] + 9 * (row - 4)
                between = grid[row] * 0.7 + grid[row + 1] * 0.3
                targets.append([np.interp(sample, between[:, 1], column) for column in between.T])
    return np.array(targets)


def write_slc(template: Path, copy: Path) -> np.ndarray:
    shutil.copytree(template, copy, ignore=shutil.ignore_patterns("*.tiff"), dirs_exist_ok=True)
    (copy / "measurement").chmod(0o755)
    scene = inspect_scene(copy)
    targets, rng = select_targets(scene), np.random.default_rng(0)
    speckle = (
        rng.normal(0, _SEA_DN, (2000, 30_000, 2)).astype(np.float32).view(np.complex64)[..., 0]
    )
    lines, samples = np.ogrid[-8:9, -32:33]
    measurements = [
        m for m in scene.bands[0].product.measurements if m.pol == scene.metadata.polarisations[0]
    ]
    for measurement, swath in zip(measurements, scene.bands[0].mosaic.swaths, strict=True):
        height, width = swath.shape
        rows = height // len(swath.bursts)
        layout = {"height": height, "width": width, "count": 1, "dtype": "complex_int16"}
        with rasterio.open(copy / measurement.image, "w", "GTiff", **layout) as tiff:
            for index, burst in enumerate(swath.bursts):
                top, left = rng.integers(0, (2000 - rows, 30_000 - width))
                pixels = speckle[top : top + rows, left : left + width].copy()
                for line, sample in targets[:, :2]:
                    y, x = line + burst.row_offset - index * rows, sample - swath.first_sample
                    if 9 < y < rows - 10 and 33 < x < width - 34:
                        dy, dx = lines + round(y) - y, samples + round(x) - x
                        hull = np.exp(-(((dy / 4) ** 2 + (dx / 7) ** 2) ** 2))
                        pixels[lines + round(y), samples + round(x)] += 25 * _SEA_DN * hull
                tiff.write(
                    pixels.round(), 1, window=((index * rows, (index + 1) * rows), (0, width))
                )
    return targets


def score_detections(targets: np.ndarray, rows_path: Path) -> str:
    with rows_path.open() as file:
        rows = list(csv.DictReader(file))
    detected = np.array([[float(row[name]) for name in ("lon", "lat")] for row in rows])
    lon, lat, height_m, incidence_deg = targets[:, 2:].T
    ends = np.broadcast_arrays(lon[:, None], lat[:, None], *detected.T)
    distances_m = WGS84.inv(*ends)[2]
    at_sea = np.abs(height_m) < 1
    counts, misses_m = (distances_m[at_sea] < 200).sum(axis=1), distances_m[at_sea].min(axis=1)
    # The grid puts the open sea at height 0, and sarship at the geoid's, farther from the radar.
    shift_m = (interpolate_geoid_height_m(lon, lat) / np.tan(np.radians(incidence_deg)))[at_sea]
    scene = inspect_scene(Path(rows[0]["source"]))
    assert scene.metadata.georeference
    viewing = scene.metadata.georeference.compute_viewing_geometry(
        targets[at_sea, 1] / 4, targets[at_sea, 0]
    )
    assert viewing
    raised = WGS84.fwd(lon[at_sea], lat[at_sea], viewing.track_deg + 90, shift_m)[:2]
    nearest = detected[distances_m[at_sea].argmin(axis=1)]
    raised_m = WGS84.inv(*raised, *nearest.T)[2]
    return (
        f"{at_sea.sum()} targets at sea: {(counts == 1).sum()} detected once, {(counts > 1).sum()} "
        f"more often. From the grid's position: median {np.median(misses_m):.1f} m, worst "
        f"{misses_m.max():.1f} m; with the grid raised to sea level: median "
        f"{np.median(raised_m):.1f} m, worst {raised_m.max():.1f} m."
    )


def time_gdal_read(product: Path) -> float:
    """Time GDAL's read of the three complex images."""
    start_time = time.perf_counter()
    for path in product.glob("measurement/*"):
        with rasterio.open(path) as tiff:
            for top in range(0, tiff.height, 256):
                tiff.read(1, window=((top, min(top + 256, tiff.height)), (0, tiff.width)))
    return time.perf_counter() - start_time


def time_gdal_warp(product: Path, prepared: Path, output: Path) -> float:
    """Time GDAL's warp of the digital numbers to the same grid, with no other processing."""
    scene = inspect_scene(product)
    assert scene.metadata.georeference
    x, y = np.mgrid[0 : scene.metadata.width : 21j, 0 : scene.metadata.height : 10j].reshape(2, -1)
    points = zip(y, x, *scene.metadata.georeference.convert_to_lonlat(x, y), strict=True)
    control = [rasterio.control.GroundControlPoint(*point) for point in points]
    with rasterio.open(prepared) as file:
        grid = {
            "crs": file.crs,
            "transform": file.transform,
            "width": file.width,
            "height": file.height,
        }
    raw = next(product.glob(f"measurement/*-{str(scene.metadata.polarisations[0]).lower()}-*"))
    rasterio.shutil.copy(raw, vrt_path := output.with_suffix(".vrt"), driver="VRT")
    with rasterio.open(vrt_path, "r+") as file:
        file.gcps = control, rasterio.CRS.from_epsg(4326)
    start_time = time.perf_counter()
    with (
        rasterio.Env(GDAL_NUM_THREADS="ALL_CPUS"),
        rasterio.open(vrt_path) as file,
        WarpedVRT(file, resampling=1, dtype="float32", **grid) as warped,
    ):
        rasterio.shutil.copy(
            warped,
            output,
            driver="COG",
            compress="deflate",
            level=1,
            overview_resampling="average",
            bigtiff="if_safer",
        )
    return time.perf_counter() - start_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slc", type=Path)
    parser.add_argument("--grd", type=Path)
    parser.add_argument("--keep", type=Path, required=True)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    (directory := arguments.keep).mkdir(parents=True, exist_ok=True)
    if arguments.slc:
        copy, saved = directory / arguments.slc.name, directory / "targets.npy"
        if not saved.exists():
            np.save(saved, run_in_subprocess(write_slc, arguments.slc, copy))
        peer_s = run_in_subprocess(time_gdal_read, copy)
        seconds, peak_mb = time_sarship("detect", copy, "-o", directory / "slc.csv", "--overwrite")
        print(f"SLC detect: {seconds:.1f} s, {peak_mb:.0f} MB; {seconds / peer_s:.1f} times GDAL's")
        print(
            f"reading alone ({peer_s:.1f} s).",
            score_detections(np.load(saved), directory / "slc.csv"),
        )
    if arguments.grd:
        prepared = directory / "prepared.tif"
        seconds, peak_mb = time_sarship("prepare", arguments.grd, "-o", prepared, "--overwrite")
        print(f"GRD prepare: {seconds:.1f} s, {peak_mb:.0f} MB", flush=True)
        peer_s = run_in_subprocess(
            time_gdal_warp, arguments.grd, prepared, directory / "warped.tif"
        )
        print(f"{seconds / peer_s:.2f} times GDAL's warping alone ({peer_s:.1f} s)")


if __name__ == "__main__":
    main()
