import json
import re
import shutil
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
import rasterio
import shapely

from fakes import OPEN_SEA, simulate_sea_with_ships
from sarship import Detection, Detections
from sarship.core.records import SearchedImage
from sarship.geo.georeference import MapGeoreference
from sarship.outputs.imagery import ScenePixels, capture_imagery
from sarship.outputs.report import write_report
from sarship.readers.chips import Chip, Overview
from sarship.readers.radiometry import CALIBRATED_RADIOMETRY

_BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")


class FakeScene:
    """A scene of 400 x 600 px, imaged on `day` of March 2024, with a ship at each (x, y)."""

    def __init__(self, ships_xy, source="a.tif", grid=OPEN_SEA, day=1, **pixel_fields):
        amplitude = np.sqrt(simulate_sea_with_ships((400, 600), ships_xy))
        cells = amplitude.reshape(200, 2, 300, 2).mean(axis=(1, 3))
        crs = grid and rasterio.CRS.from_user_input(grid["crs"])
        self.georeference = grid and MapGeoreference(grid["transform"], crs, 400, 600)
        time = grid and datetime(2024, 3, day, 6, tzinfo=UTC)
        footprint_wkb = grid and self.create_polygon(0, 0, 600, 400).wkb
        self.image = SearchedImage(source, 600, 400, time, footprint_wkb)
        chips, self.rows = [], []
        for index, (x, y) in enumerate(ships_xy, 1):
            chips.append(Chip(amplitude[y - 32 : y + 32, x - 32 : x + 32], y - 32, x - 32))
            box = {"x_min": x - 8.0, "y_min": y - 8.0, "x_max": x + 8.0, "y_max": y + 8.0}
            lon, lat = self.convert_to_lonlat(x, y) if grid else (None, None)
            position = {"lon": lon, "lat": lat, "time": time}
            self.rows.append(
                Detection(source=source, id=index, score=1 - index / 100, **box, **position)
            )
        pixels = ScenePixels(
            source=source,
            height=400,
            width=600,
            georeference=self.georeference,
            overview=Overview(cells, cells, 2, 0, 0),
            chips=chips,
            radiometry=CALIBRATED_RADIOMETRY,
            land_px=None,
            properties={"Polarisation": "VH"},
        )
        self.pixels = replace(pixels, **pixel_fields)

    def convert_to_lonlat(self, x, y):
        (lon,), (lat,) = self.georeference.convert_to_lonlat(np.array([x]), np.array([y]))
        return float(lon), float(lat)

    def create_polygon(self, *bounds_px):
        x, y = shapely.get_coordinates(shapely.box(*bounds_px)).T
        lon, lat = self.georeference.convert_to_lonlat(x, y)
        return shapely.Polygon(np.column_stack([np.unwrap(lon, period=360), lat])[:-1])

    def update_rows(self, *changes):
        """Apply one dict of fields to each row."""
        self.rows = [replace(row, **fields) for row, fields in zip(self.rows, changes, strict=True)]
        return self


@pytest.fixture
def create_scene():
    return FakeScene


@pytest.fixture
def collect_results():
    def collect_results(*scenes, **keywords):
        return Detections(
            [row for scene in scenes for row in scene.rows],
            [scene.image for scene in scenes],
            imagery={s.image.source: capture_imagery(s.pixels, len(scenes), True) for s in scenes},
            **keywords,
        )

    return collect_results


@pytest.fixture
def write_test_report(tmp_path, collect_results):
    def write_test_report(*scenes, **keywords):
        write_report(collect_results(*scenes, **keywords), tmp_path / "report.html", overwrite=True)
        return tmp_path / "report.html"

    return write_test_report


@pytest.fixture
def read_report_data():
    def read_report_data(path):
        return json.loads(
            re.search('"application/json">(.*?)</script>', path.read_text("utf-8"))[1]
        )

    return read_report_data


@pytest.fixture(scope="module")
def browser():
    executable = next(filter(None, map(shutil.which, _BROWSERS)), None)
    if executable is None:
        pytest.skip("needs Chromium or Chrome on the PATH, to open the report")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def open_report(browser):
    """Opens a report, and fails the test at any error, dialog or request."""
    permissions = ["clipboard-read", "clipboard-write"]
    page = browser.new_page(viewport={"width": 1366, "height": 700}, permissions=permissions)
    failures = []
    page.on("pageerror", failures.append)
    page.on("dialog", lambda dialog: (failures.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda line: line.type == "error" and failures.append(line.text))
    page.on("request", lambda r: r.is_navigation_request() or failures.append(r.url))

    def open_report(path):
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield open_report
    page.close()
    assert not failures
