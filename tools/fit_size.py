"""Fit the weights of `maritime/dimensions.py`, and cross-validate them by scene.

python tools/fit_size.py OPENSARSHIP_DIRECTORY [MODEL]
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from sarship.core import boxes
from sarship.core.arrays import Array, Bools, Floats
from sarship.datasets.opensarship_ais import read_identified_ships
from sarship.inference.detector import Detector
from sarship.inference.model_loading import load_detector
from sarship.inference.tiled_inference import TiledInference
from sarship.inference.tiling import TilingConfig
from sarship.maritime.dimensions import (
    SignatureExtent,
    compute_hull_length_m,
    compute_length_terms,
    measure_signature,
)
from sarship.readers.opening import open_scene
from sarship.readers.radiometry import CALIBRATED_RADIOMETRY, UINT8_RADIOMETRY
from sarship.simulation.fields import generate_speckle

SEA_PX = 288
SLC_LOOKS = 4
MATCH_M = 100
NORTH_UP = np.diag([10.0, -10.0])
WEIGHT_NAMES = {"CALIBRATED_WEIGHTS": CALIBRATED_RADIOMETRY, "UINT8_WEIGHTS": UINT8_RADIOMETRY}
COLUMNS = ("scene", "grid", "pol", "ais_m", "heading_deg", "register_m", "track_deg")


def paste_chip(rng: np.random.Generator, power: Floats, *, is_slc: bool) -> tuple[Floats, Floats]:
    """Return the chip in matching clutter, since its size leaks the length; and its centre."""
    sea = generate_speckle(rng, (SEA_PX, SEA_PX), *((3, 0.4) if is_slc else (5, 0.8)))
    border = np.ones(power.shape, bool)
    border[2:-2, 2:-2] = False
    sea = sea * (np.median(power[border]) / np.median(sea))
    top, left = (SEA_PX - np.array(power.shape)) // 2 + rng.integers(-8, 9, 2)
    sea[top : top + power.shape[0], left : left + power.shape[1]] = power
    return sea, np.array([left, top]) + np.array(power.shape[::-1]) / 2


def generate_variants(
    rng: np.random.Generator, power: Floats, axes_m: Floats
) -> Iterator[tuple[str, Array, Floats, Floats]]:
    """Yield each product type of one chip: a name, pixels, the ship's (x, y), ground axes."""
    if np.hypot(*axes_m[:, 0]) < 5:
        whole = power[:, : power.shape[1] // SLC_LOOKS * SLC_LOOKS]
        multilooked = whole.reshape(len(power), -1, SLC_LOOKS).mean(axis=2)
        sea, centre = paste_chip(rng, multilooked, is_slc=True)
        yield "SLC", np.sqrt(sea[80:-80, 80:-80]), centre - 80, axes_m * (SLC_LOOKS, 1)
        return
    sea, centre = paste_chip(rng, power, is_slc=False)
    near = sea[64:-64, 64:-64]
    yield "GRD", np.sqrt(near), centre - 64, axes_m
    turn = np.linalg.solve(NORTH_UP, axes_m)
    shift = SEA_PX / 2 - turn @ np.full(2, SEA_PX / 2)
    size = (SEA_PX, SEA_PX)
    mapped = cv2.warpAffine(sea, np.column_stack([turn, shift]), size, borderMode=cv2.BORDER_WRAP)
    on_map = turn @ centre + shift
    yield "map 10 m", np.sqrt(mapped[64:-64, 64:-64]), on_map - 64, NORTH_UP
    coarse = cv2.resize(mapped, (SEA_PX // 3,) * 2, interpolation=cv2.INTER_AREA)
    yield "map 30 m", np.sqrt(coarse), on_map / 3, 3 * NORTH_UP
    for name, pixels, centre_xy, axes in (
        ("10 m", mapped[64:-64, 64:-64], on_map - 64, NORTH_UP),
        ("30 m", coarse, on_map / 3, 3 * NORTH_UP),
    ):
        # Either amplitude with the sea near black, or decibels from -25 to 0.
        linear = np.sqrt(pixels / np.median(pixels)) * rng.uniform(20, 60)
        levels = linear if rng.random() < 0.5 else (np.log10(pixels + 1e-9) / 2.5 + 1) * 255
        yield f"8-bit {name}", levels.clip(0, 255).astype(np.uint8), centre_xy, axes


def measure_detection(
    detector: Detector, pixels: Array, centre_xy: Floats, axes_m: Floats
) -> SignatureExtent:
    """Measure the detection at `centre_xy`. Return NaN if there is none."""
    scene = open_scene(pixels, units="amplitude")
    found = TiledInference(
        scene, detector, detector.default_min_score, TilingConfig()
    ).detect_ships()
    distances_m = np.hypot(*axes_m @ (boxes.get_centres_xy(found.boxes.xyxy) - centre_xy).T)
    if not (distances_m < MATCH_M).any():
        return SignatureExtent(*[np.nan] * len(SignatureExtent._fields))
    best = distances_m.argmin()
    return measure_signature(
        found.chips[best], found.boxes.xyxy[best], axes_m, scene.metadata.radiometry
    )


def measure_dataset(
    directory: Path, detector: Detector
) -> tuple[dict[str, Array], list[SignatureExtent]]:
    rng = np.random.default_rng(0)
    rows, extents = [], []
    for archive in sorted(directory.glob("*.zip")):
        for ship in read_identified_ships(archive):
            known = ship.length_m, ship.heading_deg, ship.registered_length_m
            for pol, power in ship.power.items():
                for grid, pixels, centre_xy, axes_m in generate_variants(
                    rng, power, ship.ground_axes_m
                ):
                    track_deg = np.degrees(np.arctan2(*axes_m[:, 1]))  # north or south, on a map
                    rows.append((archive.stem[-4:], grid, pol, *known, track_deg))
                    extents.append(measure_detection(detector, pixels, centre_xy, axes_m))
    return dict(zip(COLUMNS, map(np.array, zip(*rows, strict=True)), strict=True)), extents


def fit_weights(terms: Floats, length_m: Floats) -> Floats:
    """Minimise absolute error by iteratively reweighted least squares."""
    weights = np.ones(len(terms))
    for _ in range(50):
        coefficients = np.linalg.lstsq(terms * weights[:, None], length_m * weights)[0]
        weights = np.maximum(np.abs(length_m - terms @ coefficients), 2) ** -0.5
    return coefficients


def main(directory: str, model: str = "default") -> None:
    ships, extents = measure_dataset(Path(directory), load_detector(model))
    has_ais = np.isfinite(ships["ais_m"])
    true_m = np.where(has_ais, ships["ais_m"], ships["register_m"])
    found = np.isfinite([extent.length_m for extent in extents])
    is_uint8 = np.char.startswith(ships["grid"], "8-bit")
    length_m = np.full(len(true_m), np.nan)
    for name, radiometry in WEIGHT_NAMES.items():
        terms = compute_length_terms(extents, ships["track_deg"], radiometry)
        usable = found & np.isfinite(true_m) & (is_uint8 != radiometry.is_calibrated)
        print(name, "=", tuple(fit_weights(terms[usable], true_m[usable]).round(2).tolist()))
        for scene in np.unique(ships["scene"]):
            held, others = usable & (ships["scene"] == scene), usable & (ships["scene"] != scene)
            sums_m = terms @ fit_weights(terms[others], true_m[others])
            length_m[held] = compute_hull_length_m(extents, sums_m)[held]
    turn_deg = np.array([extent.heading_deg for extent in extents]) - ships["heading_deg"]

    def print_metrics(name: str, selected: Bools) -> None:
        if selected.any():
            error_m = (length_m - true_m)[selected & found]
            error_deg = np.ma.median(
                np.ma.masked_invalid(np.abs((turn_deg[selected] + 90) % 180 - 90))
            )
            print(
                f"| {name} | {len(error_m)} of {selected.sum()} | {np.abs(error_m).mean():.1f} "
                f"| {np.sqrt(np.mean(error_m**2)):.1f} | {error_m.mean():+.1f} "
                f"| {np.ma.filled(error_deg, np.nan):.1f} |"
            )

    print("\n| Held-out scenes | Found | Length MAE | RMSE | Bias | Heading, median |")
    for grid in dict.fromkeys(ships["grid"].tolist()):
        for pol in ("VH", "VV"):
            print_metrics(
                f"{grid}, {pol}", has_ais & (ships["grid"] == grid) & (ships["pol"] == pol)
            )
    for pol in ("VH", "VV"):
        grd = (ships["grid"] == "GRD") & (ships["pol"] == pol)
        for scene in np.unique(ships["scene"]):
            print_metrics(f"GRD, {pol}, scene {scene}", has_ais & grd & (ships["scene"] == scene))
        print_metrics(f"GRD, {pol}, boats with no AIS length", ~has_ais & np.isfinite(true_m) & grd)


if __name__ == "__main__":
    main(*sys.argv[1:])
