"""Print the tables of docs/performance.md. Each time is a whole process, beside its peer.

    python benchmarks/run.py --keep DIR --scene SCENE.SAFE --truth truth.csv --ais ais.csv
        [--images HRSID/JPEGImages] [--dataset SSDD] [--slc SLC.SAFE] [--peer-python PYTHON]
        [--sahi yolov8n.safetensors] [--only scene,small]

A group whose input is not given is skipped. Generated inputs stay in DIR (up to 20 GB) for the
next run. The truth has a `row` and a `col` for each ship. --images holds only 800 px images.
With --peer-python, the interpreter of an environment that has Ultralytics, the peer is Ultralytics'
own export of YOLOv8n.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import inputs
import scene
from peer import time_peer
from timing import Row, run_in_subprocess

# The peer's time is proportional to the tile count, so a sample gives its rate.
PEER_TILE_COUNT = 200
GROUPS: dict[str, Callable[[argparse.Namespace], Iterable[Row]]] = {
    "scene": scene.time_scene,
    "zip": scene.time_zip,
    "features": scene.time_features,
    "exhaustive": scene.time_exhaustive,
    "sahi": scene.time_sahi,
    "small": inputs.time_small_inputs,
    "images": inputs.time_image_directory,
    "cluttered": inputs.time_cluttered_scenes,
    "huge": inputs.time_huge_scenes,
}
SCRIPT_NAMES = ("remote", "products", "ais", "report", "analysis", "evaluation")


def list_script_arguments(name: str, options: argparse.Namespace) -> list[object] | None:
    """Return None if the script's input is not given."""
    if name == "products":
        products = {"--grd": options.scene, "--slc": options.slc}
        flags = [part for pair in products.items() if pair[1] for part in pair]
        return [*flags, "--keep", options.keep] if flags else None
    if name == "remote":
        return [options.scene, "--directory", options.keep / "remote"] if options.scene else None
    if name == "evaluation":
        return [options.dataset] if options.dataset else None
    return ["--keep", options.keep / "ais.csv"] if name == "ais" else []


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--keep", type=Path, required=True)
    for name in ("scene", "truth", "ais", "images", "dataset", "slc", "sahi", "peer-python"):
        parser.add_argument(f"--{name}", type=Path)
    names = [*GROUPS, *SCRIPT_NAMES]
    parser.add_argument(
        "--only", type=lambda text: text.split(","), default=names, help=",".join(names)
    )
    options = parser.parse_args()
    if unknown := set(options.only) - set(names):
        parser.error(f"--only takes {','.join(names)}, not {min(unknown)}")
    return options


def main() -> None:
    options = parse_options()
    options.keep.mkdir(parents=True, exist_ok=True)
    groups = [
        group
        for name, group in GROUPS.items()
        if name in options.only and (options.scene or group.__module__ != "scene")
    ]
    if groups:
        tile_s = (
            run_in_subprocess(time_peer, PEER_TILE_COUNT, options.peer_python) / PEER_TILE_COUNT
        )
        build = "Ultralytics' export" if options.peer_python else "sarship's build"
        print(f"The peer, {build} of YOLOv8n, takes {1000 * tile_s:.1f} ms per 800 px tile.\n")
        print("| Case | Seconds | Peak MB | Times faster than the peer | Result |")
        print("|---|---|---|---|---|")
        for row in (row for group in groups for row in group(options)):
            speedup = f"{row.tile_count * tile_s / row.seconds:.1f}" if row.tile_count else ""
            peak_mb = f"{row.peak_mb:.0f}" if row.peak_mb else ""
            cells = row.name, f"{row.seconds:.2f}", peak_mb, speedup, row.result
            print("|", " | ".join(cells), "|", flush=True)
    for name in SCRIPT_NAMES:
        if name in options.only and (arguments := list_script_arguments(name, options)) is not None:
            print(f"\n{name}.py", flush=True)
            script = Path(__file__).with_name(f"{name}.py")
            subprocess.run([sys.executable, script, *map(str, arguments)], check=True)


if __name__ == "__main__":
    main()
