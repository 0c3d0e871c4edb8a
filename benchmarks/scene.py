"""The rows of run.py that time a GRD product."""

import csv
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from timing import (
    ULTRALYTICS_PEER,
    Row,
    count_tiles,
    measure_median,
    run_in_subprocess,
    time_process,
    time_sarship,
)

MATCH_PX = 15
READ_ONLY = """
import sys, rasterio
with rasterio.Env(GTIFF_DIRECT_IO=True), rasterio.open(sys.argv[1]) as tiff:
    for top in range(0, tiff.height, 256):
        tiff.read(1, window=((top, min(top + 256, tiff.height)), (0, tiff.width)))
"""


def read_product_shape(product: Path) -> tuple[int, int]:
    from sarship.readers.opening import inspect_scene

    metadata = inspect_scene(product).metadata
    return metadata.height, metadata.width


@cache
def count_product_tiles(product: Path) -> int:
    return count_tiles(*run_in_subprocess(read_product_shape, product))


def find_cross_polarised_image(product: Path) -> Path:
    return next(path for pol in ("vh", "hv") for path in product.glob(f"measurement/*-{pol}-*"))


def compute_f1(truth: Path, found: Path) -> float:
    """Point F1 of the rows labelled ship, with one-to-one matching."""
    import numpy as np
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    def read_columns(path: Path, *names: str) -> np.ndarray:
        rows = csv.DictReader(path.read_text().splitlines())
        ships = [r for r in rows if r.get("kind") != "ghost" and r.get("label", "ship") == "ship"]
        return np.array([[r[name] for name in names] for r in ships], float).reshape(-1, len(names))

    centres_xy = (read_columns(found, "x_min", "y_min") + read_columns(found, "x_max", "y_max")) / 2
    near = cdist(read_columns(truth, "col", "row") + 0.5, centres_xy) <= MATCH_PX
    return 2 * near[linear_sum_assignment(near, maximize=True)].sum() / sum(near.shape)


def build_row(options: Namespace, name: str, timing: tuple[float, float]) -> Row:
    """Score the detections that the timed command wrote."""
    f1 = options.truth and run_in_subprocess(compute_f1, options.truth, options.keep / "ships.csv")
    result = f"F1 {f1:.3f}" if options.truth else ""
    return Row(name, *timing, count_product_tiles(options.scene), result)


def list_detect_arguments(options: Namespace, product: Path | None = None) -> list[object]:
    return ["detect", product or options.scene, "-o", options.keep / "ships.csv", "--overwrite"]


def time_scene(options: Namespace) -> Iterator[Row]:
    image, detect = find_cross_polarised_image(options.scene), list_detect_arguments(options)
    timing = measure_median(time_process, sys.executable, "-Wignore", "-c", READ_ONLY, image)
    yield Row("Only reading one polarisation", *timing, count_product_tiles(options.scene))
    yield build_row(options, "SAFE directory", measure_median(time_sarship, *detect))
    pol = "VH" if "-vh-" in image.name else "HV"
    yield build_row(options, f"`--pol {pol}`", measure_median(time_sarship, *detect, "--pol", pol))


def time_zip(options: Namespace) -> Iterator[Row]:
    product, path = options.scene.absolute(), options.keep / f"{options.scene.stem}.zip"
    if not path.exists():
        partial = shutil.make_archive(options.keep / "partial", "zip", product.parent, product.name)
        Path(partial).replace(path)
    detect = list_detect_arguments(options, path)
    yield build_row(options, "Zipped", measure_median(time_sarship, *detect))


def time_features(options: Namespace) -> Iterator[Row]:
    flags = ["--report", options.keep / "ships.html", *(["--ais", options.ais] * bool(options.ais))]
    name = "`--ais` and `--report`" if options.ais else "`--report`"
    detect = list_detect_arguments(options)
    plain_s, _ = measure_median(time_sarship, *detect)
    row = build_row(options, name, measure_median(time_sarship, *detect, *flags))
    yield row._replace(result=f"{row.seconds / plain_s:.2f} times the time without")


def time_exhaustive(options: Namespace) -> Iterator[Row]:
    timing = time_sarship(*list_detect_arguments(options), "--exhaustive")
    yield build_row(options, "`--exhaustive`", timing)


def time_sahi(options: Namespace) -> Iterator[Row]:
    if options.sahi:
        files = find_cross_polarised_image(options.scene), options.keep / "ships.csv", options.sahi
        timing = time_process(
            options.peer_python or sys.executable, ULTRALYTICS_PEER, "sahi", *files
        )
        yield build_row(options, "SAHI with YOLOv8n", timing)
