"""Time `sarship detect` on a 30 km AOI of a remote GRD, beside downloading the whole product.

    python benchmarks/remote.py SCENE.SAFE [--directory DIRECTORY]

The product is converted to the archives' tiled layout, and served on loopback with a latency per
request and one bandwidth limit for all connections.
"""

import argparse
import csv
import json
import math
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import urlopen

from timing import measure_median, run_in_subprocess, time_sarship

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import serve_directory, serve_stac

LATENCY_S, BYTES_PER_S = 0.05, 20e6
AOI_SIDE_DEG = 30 / 111.2


def convert_product(safe: Path, directory: Path) -> None:
    from fake_catalog import convert_to_archive_layout

    if not (directory / safe.stem).exists():
        convert_to_archive_layout(safe, directory)


def create_scene_item(name: str, url: str, bounds_deg: list[float]) -> dict:
    from fake_catalog import create_item

    return create_item(name, url, bounds_deg)


def find_busiest_aoi(rows: list[dict[str, str]]) -> list[float]:
    """Return the 30 km square, centred on a detection, that holds the most detections."""
    points = [(float(row["lon"]), float(row["lat"])) for row in rows]
    half_lon, half_lat = AOI_SIDE_DEG / 2 / math.cos(math.radians(points[0][1])), AOI_SIDE_DEG / 2
    lon, lat = max(
        points,
        key=lambda c: sum(abs(x - c[0]) < half_lon and abs(y - c[1]) < half_lat for x, y in points),
    )
    return [lon - half_lon, lat - half_lat, lon + half_lon, lat + half_lat]


def time_download(urls: list[str]) -> float:
    def download_file(url: str) -> None:
        with urlopen(url) as response:
            while response.read(2**20):
                pass

    start_s = time.perf_counter()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(download_file, urls))
    return time.perf_counter() - start_s


def read_rows(path: Path) -> list[dict[str, str]]:
    return [row | {"source": ""} for row in csv.DictReader(path.read_text().splitlines())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", type=Path)
    parser.add_argument("--directory", type=Path, help="keeps the converted product between runs")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as temporary,
        serve_directory(arguments.directory or temporary) as server,
    ):
        safe, output = arguments.scene, Path(temporary, "ships.csv")
        run_in_subprocess(convert_product, safe, server.directory)
        url = f"{server.url}/{safe.stem}"
        files = [path for path in (server.directory / safe.stem).rglob("*") if path.is_file()]
        measurement_bytes = sum(path.stat().st_size for path in files if path.suffix == ".tiff")

        def run_detect(*options: object) -> tuple[float, float]:
            server.requests.clear()
            Path(f"{output}.progress").unlink(missing_ok=True)  # or the run would be skipped
            return time_sarship("detect", *options, "-o", output, "--overwrite")

        def compare_rows(area: list[str], inputs: dict[str, list[object]]) -> list[dict[str, str]]:
            run_detect(safe, *area)
            expected = read_rows(output)
            for name, options in inputs.items():
                run_detect(*options, *area)
                verdict = "equal" if read_rows(output) == expected else "DIFFER FROM"
                fraction = server.count_bytes(".tiff") / measurement_bytes
                print(f"{name}: rows {verdict} the {len(expected)} from disk", end="; ")
                print(f"{fraction:.1%} of the measurement bytes")
            return expected

        bounds_deg = find_busiest_aoi(compare_rows([], {"Whole scene by URL": [url]}))
        aoi = f"--aoi={','.join(map(str, bounds_deg))}"
        item = run_in_subprocess(create_scene_item, safe.stem, url, bounds_deg)
        (item_path := Path(temporary, "item.json")).write_text(json.dumps(item))
        with serve_stac([item]) as catalog:
            query = ["--start", "2014-01-01", "--catalog", catalog]
            compare_rows([aoi], {"AOI by search": query, "AOI by item": [item_path]})
            server.latency_s, server.bytes_per_s = LATENCY_S, BYTES_PER_S
            detect_s, peak_mb = measure_median(run_detect, aoi, *query)
        download_s = time_download(
            [f"{server.url}/{p.relative_to(server.directory)}" for p in files]
        )
    print(f"At {LATENCY_S * 1000:.0f} ms a request and {BYTES_PER_S / 1e6:.0f} MB/s, for {aoi}:")
    print(f"Download of the product ({measurement_bytes / 1e6:.0f} MB): {download_s:.1f} s")
    print(f"Search and detect: {detect_s:.1f} s and {peak_mb:.0f} MB")
    print(f"Speed-up: {download_s / detect_s:.1f}")


if __name__ == "__main__":
    main()
