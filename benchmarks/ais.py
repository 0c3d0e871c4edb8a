"""Time reading and matching a large, simulated AIS log against the peer, in one run.

    python benchmarks/ais.py [--rows 10000000] [--repeats 3] [--keep LOG.csv]

The log is a day in NOAA's 17 columns. The peer is PyArrow's `read_csv` of the same file on all
cores, which only parses it. Each run is a fresh process, and counts its own imports. Needs Linux
or macOS.
"""

import argparse
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from rasterio import CRS, Affine
from timing import run_in_subprocess

from sarship.core.arrays import Floats
from sarship.core.records import Detection
from sarship.geo.georeference import MapGeoreference
from sarship.outputs.table import format_table

NOON = datetime(2024, 3, 1, 12, tzinfo=UTC)
VESSELS, VESSELS_IN_SCENE = 15_000, 1500
SCENE_PX, PIXEL_DEG, WEST, NORTH = 20_000, 1e-4, -90.0, 29.0
BATCH_ROWS = 500_000


def generate_noon_positions() -> tuple[Floats, Floats]:
    rng = np.random.default_rng(0)
    spread_deg = np.where(np.arange(VESSELS) < VESSELS_IN_SCENE, SCENE_PX * PIXEL_DEG, 25)
    return WEST + spread_deg * rng.random(VESSELS), NORTH - spread_deg * rng.random(VESSELS)


def write_log(path: Path, rows: int) -> None:
    """Write unsorted rows, the slowest order to query. Every second vessel moves north."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    rng, (lon, lat) = np.random.default_rng(1), generate_noon_positions()
    with path.open("wb") as file:
        for start in range(0, rows, BATCH_ROWS):
            count = min(BATCH_ROWS, rows - start)
            vessel, seconds = rng.integers(VESSELS, size=count), rng.integers(-43200, 43200, count)
            knots, number = vessel % 2 * 8.4, pa.array(vessel).cast("string")
            stamps = pa.array(int(NOON.timestamp()) + seconds, pa.timestamp("s")).cast("string")
            columns = {
                "MMSI": 366_000_000 + vessel,
                "BaseDateTime": pc.replace_substring(stamps, " ", "T"),
                "LAT": (lat[vessel] + knots / 60 * seconds / 3600).round(5),
                "LON": lon[vessel].round(5),
                "SOG": knots,
                "COG": rng.integers(20, size=count) / 10,
                "Heading": np.full(count, 511),
                "VesselName": pc.binary_join_element_wise("SIMULATED", number, " "),
                "IMO": pc.binary_join_element_wise("IMO900", number, ""),
                "CallSign": pc.binary_join_element_wise("WD", number, ""),
                "VesselType": 30 + vessel % 60,
                "Status": vessel % 16,
                "Length": 20 + vessel % 300,
                "Width": 5 + vessel % 40,
                "Draft": vessel % 150 / 10,
                "Cargo": 30 + vessel % 60,
                "TransceiverClass": pa.repeat("A", count),
            }
            options = pyarrow.csv.WriteOptions(include_header=not start, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(columns), file, options)


def parse_log(path: Path) -> str:
    import pyarrow.csv

    return f"{len(pyarrow.csv.read_csv(path)):,} rows"


def load_and_match_log(path: Path) -> str:
    from sarship.ais import AisLogs

    grid = Affine(PIXEL_DEG, 0, WEST, 0, -PIXEL_DEG, NORTH)
    scene = MapGeoreference(grid, CRS.from_epsg(4326), SCENE_PX, SCENE_PX, time=NOON)
    x, y = scene.convert_to_pixels(*(axis[:VESSELS_IN_SCENE] for axis in generate_noon_positions()))
    ships = [
        Detection(source="", id=n, score=1, x_min=x[n], y_min=y[n], x_max=x[n], y_max=y[n])
        for n in range(VESSELS_IN_SCENE)
    ]
    bounds = (0, 0, SCENE_PX, SCENE_PX)
    rows, *_ = AisLogs([path]).match_detections(
        ships, scene, bounds, lambda xy: np.ones(len(xy), bool), ""
    )
    return f"{sum(row.mmsi == 366_000_000 + row.id for row in rows)} of {len(rows)} matched"


def measure_run(work: Callable[[Path], str], path: Path) -> tuple[float, float, float, str]:
    """Return seconds, CPU seconds, and megabytes added to the process's peak."""

    def get_peak_mb() -> float:
        bytes_per_unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e6

    before = time.perf_counter(), time.process_time(), get_peak_mb()
    result = work(path)
    return (
        time.perf_counter() - before[0],
        time.process_time() - before[1],
        get_peak_mb() - before[2],
        result,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="write the log here, or use the one that is here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        path = options.keep or Path(directory, "ais.csv")
        if not path.exists():
            run_in_subprocess(write_log, path, options.rows)
        rows, peer_s = [], 0.0
        for name, work in (("peer, parsing only", parse_log), ("sarship", load_and_match_log)):
            runs = [run_in_subprocess(measure_run, work, path) for _ in range(options.repeats)]
            seconds, cpu_s, megabytes = (statistics.median(r[n] for r in runs) for n in range(3))
            peer_s = peer_s or seconds
            figures = f"{seconds:.1f} {cpu_s:.1f} {megabytes:.0f} {seconds / peer_s:.2f}".split()
            rows.append([name, *figures, runs[0][3]])
        print(f"{path.stat().st_size / 1e6:.0f} MB, simulated")
    print(format_table(["", "seconds", "CPU seconds", "added MB", "time / peer's", "result"], rows))


if __name__ == "__main__":
    main()
