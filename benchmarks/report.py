"""Measure the HTML report: its size, and the time to write it and to open it.

    python benchmarks/report.py [--cases 1x2000 1x10000 300x300] [--keep DIR]

A case is DATESxSHIPS. Each date is a simulated full-size scene on the real coastline of western
Norway, which is among the most intricate; all dates share one set of pixels. Opening lasts from
navigation until the table, the markers and the radar imagery are drawn. Stepping is the time to
update them for the next date. Needs the dev dependencies, and Chromium on the PATH.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import shapely
from playwright.sync_api import Browser, sync_playwright
from rasterio import CRS, Affine

from sarship.core.records import Detection, SearchedImage
from sarship.geo.georeference import MapGeoreference
from sarship.maritime.coastline import query_land
from sarship.outputs.detections import Detections
from sarship.outputs.imagery import ScenePixels, capture_imagery
from sarship.outputs.report import write_report
from sarship.outputs.table import format_table
from sarship.readers.chips import Chip, Overview
from sarship.readers.radiometry import CALIBRATED_RADIOMETRY
from sarship.simulation.fields import generate_speckle
from sarship.simulation.targets import add_patch, synthesise_signature

REPEATS = 3
HEIGHT, WIDTH, STEP_PX = 16_676, 26_144, 8
BOX_PX, CHIP_PX = 20, 68
FIRST_TIME, REVISIT = datetime(2024, 3, 1, 6, tzinfo=UTC), timedelta(days=6)
GEOREFERENCE = MapGeoreference(
    Affine(10, 0, 130_000, 0, -10, 6_850_000), CRS.from_epsg(32632), HEIGHT, WIDTH
)
STEP_SCRIPT = """() => {
    const start = performance.now();
    document.getElementById("next-date").click();
    return performance.now() - start;
}"""


def simulate_pixels(rng: np.random.Generator, ship_count: int) -> ScenePixels:
    chips = []
    for _ in range(ship_count):
        power = generate_speckle(rng, (CHIP_PX, CHIP_PX), 5, 0.8).copy()
        signature = synthesise_signature(rng, rng.uniform(3, BOX_PX)).power
        offset_px = (CHIP_PX - len(signature)) // 2
        add_patch(power, signature * 10 ** rng.uniform(1.2, 3), offset_px, offset_px)
        chips.append(Chip(np.sqrt(power), 0, 0))
    mean = np.sqrt(generate_speckle(rng, (HEIGHT // STEP_PX, WIDTH // STEP_PX), 20, 0.5))
    land_deg = query_land(1.8, 60, 7.2, 62)
    return ScenePixels(
        source="simulated.tif",
        height=HEIGHT,
        width=WIDTH,
        georeference=GEOREFERENCE,
        overview=Overview(mean, mean, STEP_PX, 0, 0),
        chips=chips,
        radiometry=CALIBRATED_RADIOMETRY,
        land_px=shapely.transform(land_deg, GEOREFERENCE.convert_to_pixels, interleaved=False),
        properties={"Description": "Simulated scene."},
    )


def simulate_detection(
    rng: np.random.Generator, image: SearchedImage, ship_id: int, left: int, top: int
) -> Detection:
    x, y = (start + (CHIP_PX - BOX_PX) / 2 for start in (left, top))
    fields = {"x_min": x, "y_min": y, "x_max": x + BOX_PX, "y_max": y + BOX_PX}
    names = ("length_m", "heading_deg", "shore_distance_m", "nearest_ship_m", "contrast_db")
    fields |= zip(names, rng.uniform(10, (300, 180, 9e4, 9e3, 40)).tolist(), strict=True)
    fields |= dict.fromkeys(("time", "first_seen", "last_seen"), image.time)
    fields |= {"ais_status": "dark", "polarisations": "VV,VH", "track_id": ship_id}
    if rng.random() < 0.8:
        fields |= {"ais_status": "matched", "mmsi": 257_000_000 + ship_id, "ais_flag": "Norway"}
        fields |= {"ais_name": f"SHIP {ship_id}", "ais_type": "Cargo", "length_mismatch": False}
        names = ("ais_distance_m", "ais_speed_kn", "ais_course_deg", "ais_length_m")
        fields |= zip(names, rng.uniform(10, (99, 20, 360, 300)).tolist(), strict=True)
    (lon,), (lat,) = GEOREFERENCE.convert_to_lonlat(*np.array([[x], [y]]) + BOX_PX / 2)
    fields |= {"lon": float(lon), "lat": float(lat), "score": rng.random()}
    return Detection(source=image.source, id=ship_id, **fields)


def simulate_results(rng: np.random.Generator, date_count: int, ship_count: int) -> Detections:
    imagery = capture_imagery(simulate_pixels(rng, ship_count), date_count, with_backdrop=True)
    rows, images, imageries = [], [], {}
    for index in range(date_count):
        image = SearchedImage(f"{index}.tif", WIDTH, HEIGHT, FIRST_TIME + index * REVISIT)
        chips = {}
        for ship_id, chip in imagery.chips.items():
            left, top = rng.integers(0, (WIDTH // 2, HEIGHT - CHIP_PX)).tolist()
            chips[ship_id] = chip._replace(left=left, top=top)
            rows.append(simulate_detection(rng, image, ship_id, left, top))
        images.append(image)
        imageries[image.source] = replace(imagery, chips=chips)
    return Detections(rows, images, imagery=imageries)


def time_browser(browser: Browser, path: Path) -> tuple[float, float, int]:
    """Return the seconds to open and to step, and the number of external requests."""
    page, urls = browser.new_page(viewport={"width": 1366, "height": 768}), []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(path.as_uri())
    opening_s = int(page.locator("body[data-ready]").get_attribute("data-ready")) / 1000
    stepping_s = page.evaluate(STEP_SCRIPT) / 1000
    page.close()
    return opening_s, stepping_s, sum(not url.startswith(("data:", path.as_uri())) for url in urls)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=["1x2000", "1x10000", "300x300"])
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the reports there")
    options = parser.parse_args()
    rng, rows = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("chromium-headless-shell")
        )
        for case in options.cases:
            path = Path(options.keep or directory, f"{case}.html").absolute()
            ships = simulate_results(rng, *map(int, case.split("x")))
            started = time.perf_counter()
            write_report(ships, path, overwrite=True)
            writing_s = time.perf_counter() - started
            *times_s, requests = zip(
                *(time_browser(browser, path) for _ in range(REPEATS)), strict=True
            )
            metrics = path.stat().st_size / 1e6, writing_s, *map(statistics.median, times_s)
            rows.append([case, *(f"{metric:.2f}" for metric in metrics), sum(requests)])
    header = ["dates x ships", "MB", "writing s", "opening s", "stepping s", "requests"]
    print(format_table(header, rows))


if __name__ == "__main__":
    main()
