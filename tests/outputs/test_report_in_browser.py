import csv
import re
import shutil
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely
from playwright.sync_api import expect
from rasterio import Affine

from sarship.ais.reasons import UNKNOWN_REASONS
from sarship.analysis.summary import summarise_zones
from sarship.analysis.zones import Zone, assign_zones
from sarship.core.records import FIELDS, UndetectedVessel
from sarship.outputs.reading import read_results
from sarship.outputs.report import write_report

pytestmark = pytest.mark.slow

SHIPS_XY = [(100, 100), (300, 200), (150, 320)]
MARKUP = "</script><script>alert(1)</script><img src=x onerror=alert(2)>"
DARK_BGR, MATCHED_BGR, ZONE_BGR = (0x00, 0x9F, 0xE6), (0xE9, 0xB4, 0x56), (0xC3, 0xE0, 0x7F)


def capture_map(page):
    png = page.locator("#map").screenshot()
    return cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR).astype(int)


def find_colour_xy(image, bgr):
    """Return the median position of the pixels of colour `bgr`, or None."""
    rows, columns = np.nonzero(np.abs(image - bgr).max(axis=2) < 25)
    return {"x": np.median(columns), "y": np.median(rows)} if len(rows) else None


def expect_rows(page, *texts):
    expect(page.locator(".row")).to_have_count(len(texts))
    expect(page.locator(".row")).to_contain_text(texts)


@pytest.fixture
def scene(create_scene):
    land_px, properties = np.array([shapely.box(500, -50, 700, 450)]), {"Description": "Simulated"}
    return create_scene(SHIPS_XY, land_px=land_px, properties=properties).update_rows(
        {"ais_status": "matched", "mmsi": 2, "ais_name": "ALBA", "length_m": 200.0},
        {"ais_status": "dark", "length_m": 90.0},
        {"label": "ghost", "length_m": 300.0},
    )


@pytest.fixture
def page(scene, write_test_report, open_report):
    a, b, _ = scene.rows
    vessel = UndetectedVessel(source=a.source, mmsi=7, lon=a.lon, lat=b.lat, time=a.time)
    return open_report(write_test_report(scene, undetected=[vessel], settings={"model": "cfar"}))


def test_counts_sorting_and_filters(page):
    counts = ["1Dark", "1Matched", "1AIS only", "1Ghost"]
    expect(page.locator("#counts button")).to_have_text(counts)
    expect_rows(page, "Dark", "ALBA", "000000007", "Ghost")
    page.get_by_role("button", name="Length").click()
    expect_rows(page, "300 m", "200 m", "90 m", "000000007")
    page.click("#counts [data-status=matched]")
    expect_rows(page, "ALBA")
    image = capture_map(page)
    assert find_colour_xy(image, MATCHED_BGR)
    assert not find_colour_xy(image, DARK_BGR)
    page.click("#counts [data-status=dark]", modifiers=["Shift"])
    expect_rows(page, "ALBA", "Dark")
    page.click("#counts [data-status=dark]")
    expect_rows(page, "Dark")
    page.click("#counts [data-status=dark]")
    page.locator("#min-length").press_sequentially("100")
    expect_rows(page, "300 m", "200 m")
    page.click("[data-tab=about]")
    expect(page.locator("#about")).to_contain_text("cfar")
    expect(page.locator("#note")).to_have_text("Simulated")
    expect(page.locator("#map")).to_contain_text("OpenStreetMap")


def test_keyboard_types_tabs_selects_and_copies(page, scene):
    page.click("#search")
    page.keyboard.type("albx")
    expect(page.locator("#empty")).to_be_visible()
    page.keyboard.press("Backspace")
    expect_rows(page, "ALBA")
    for element_id in ("min-length", "min-score", "in-view", "export", "list"):
        page.keyboard.press("Tab")
        expect(page.locator(f"#{element_id}")).to_be_focused()
        expect(page.locator(f"#{element_id}")).to_have_css("outline-width", "2px")
    page.keyboard.press("ArrowDown")
    page.locator("#copy").press("Enter")
    expect(page.locator("#copy")).to_have_text("Copied")
    position = f"{scene.rows[0].lat:.5f}, {scene.rows[0].lon:.5f}"
    assert page.evaluate("navigator.clipboard.readText()") == position
    page.keyboard.press("Escape")
    expect(page.locator("#card")).to_be_hidden()
    expect(page.locator("#list")).to_be_focused()


def test_controls_match_the_list_after_back(page):
    page.locator("#min-length").press_sequentially("250")
    page.check("#in-view")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_selector("body[data-ready]")
    is_restored = page.input_value("#min-length") == "250"
    expect(page.locator(".row")).to_have_count(1 if is_restored else 4)


def test_the_map_and_the_table_are_linked(page):
    page.locator("#map").click(position=find_colour_xy(capture_map(page), MATCHED_BGR))
    expect(page.locator(".row[aria-selected=true]")).to_contain_text("ALBA")
    page.locator("#list").press("ArrowUp")
    expect(page.locator("#card h2")).to_have_text("Detection 2")
    page.check("#in-view")
    page.click("#zoom")
    expect(page.locator("#shown")).to_have_text("1 of 4 rows")


def test_card_is_in_view_on_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 700})
    page.locator(".row").last.click()
    expect(page.locator("#card")).to_be_in_viewport(ratio=0.99)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.click("#zoom")
    expect(page.locator("#map")).to_be_in_viewport(ratio=0.99)


def test_pdf_has_the_map_and_every_filtered_row(
    create_scene, write_test_report, open_report, tmp_path
):
    if not shutil.which("pdftotext"):
        pytest.skip("needs Poppler's pdftotext and pdftoppm on the PATH")
    scene = create_scene([(40 + 6 * index, 200) for index in range(80)])
    scene.update_rows(*[{"ais_status": "dark"}] * 79, {"label": "ghost"})
    page = open_report(write_test_report(scene))
    page.click("#counts [data-status=dark]")
    page.pdf(path=tmp_path / "a.pdf")
    text = subprocess.check_output(["pdftotext", "-layout", tmp_path / "a.pdf", "-"], text=True)
    assert re.findall(r"#(\d+) +Dark", text) == [str(n) for n in range(1, 80)]
    assert "#80" not in text
    png = subprocess.check_output(["pdftoppm", "-png", "-r", "40", "-l", "1", tmp_path / "a.pdf"])
    is_dark = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE) < 90
    assert 0.2 < is_dark.mean() < 0.6  # the map, on white paper


def test_dates_zones_and_csv_export(create_scene, write_test_report, open_report):
    scenes = [
        create_scene(SHIPS_XY[:n], f"x/{day}.tif", day=day) for day, n in ((1, 1), (2, 0), (3, 3))
    ]
    first, last = scenes[0].image.time, scenes[2].image.time
    anchored = {"track_id": 1, "first_seen": first, "last_seen": last, "ais_name": '=A1,"x"'}
    arrived = {"first_seen": last, "last_seen": last, "ais_status": "unknown"}
    scenes[0].update_rows(anchored)
    scenes[2].update_rows(anchored, arrived, arrived | {"ais_reason": "outside_coverage"})
    bounds_px = {"West": (-200, 0, 200, 400), "Far": (700, 0, 900, 400)}
    zones = [Zone(name, scenes[0].create_polygon(*bounds)) for name, bounds in bounds_px.items()]
    for scene in scenes:
        scene.rows = assign_zones(scene.rows, zones)
    rows, images = [row for s in scenes for row in s.rows], [s.image for s in scenes]
    summary = summarise_zones(rows, images, zones, None, has_ais=False)
    page = open_report(write_test_report(*scenes, zones=zones, summary=summary))
    assert find_colour_xy(capture_map(page), ZONE_BGR)
    expect(page.locator("#coverage")).to_contain_text("0% of Far, 50% of West")
    expect(page.locator("#bars div")).to_have_text(["1", "0", "3"])
    page.select_option("#zone", "Far")
    expect(page.locator("#bars .not-imaged")).to_have_count(3)
    page.select_option("#zone", "West")
    expect(page.locator("#bars div")).to_have_text(["1", "0", "2"])
    page.click("#next-date")
    expect_rows(page, "2024-03-01")
    page.keyboard.press("]")
    expect(page.locator("#date-summary")).to_have_text(
        "2024-03-02: 0 ships; water searched: 50% of West"
    )
    page.click("#bars [data-date='2024-03-03']")
    with page.expect_download() as download:
        page.click("#export")
    header, *records = csv.reader(Path(download.value.path()).read_text("utf-8").splitlines())
    assert header == [*FIELDS, "status"]
    columns = dict(zip(header, zip(*records, strict=True), strict=True))
    assert (columns["source"], columns["id"]) == (("3.tif", "3.tif"), ("3", "1"))
    assert columns["ais_name"][1] == '\'=A1,"x"'
    assert float(columns["lon"][1]) == pytest.approx(rows[0].lon, abs=1e-6)
    page.check("#new-only")
    expect_rows(page, "#3")
    page.click(".row")
    expect(page.locator("#card p")).to_have_text(UNKNOWN_REASONS["outside_coverage"].explanation)
    page.uncheck("#new-only")
    page.locator(".row").last.click()
    page.click("#track")
    expect_rows(page, "2024-03-01", "2024-03-03")


def test_markup_in_names_is_escaped(create_scene, write_test_report, open_report):
    properties = {MARKUP: MARKUP, "Description": f"Simulated{MARKUP}"}
    scene = create_scene(SHIPS_XY[:1], "<b>\udcff.tif", properties=properties)
    scene.update_rows({"ais_status": "matched", "ais_name": MARKUP, "zone": MARKUP})
    zones = [Zone(MARKUP, scene.create_polygon(50, 50, 200, 200))]
    summary = summarise_zones(scene.rows, [scene.image], zones, None, has_ais=True)
    page = open_report(
        write_test_report(scene, settings={MARKUP: MARKUP}, zones=zones, summary=summary)
    )
    page.locator("#map").hover(position=find_colour_xy(capture_map(page), MATCHED_BGR))
    expect(page.locator(".leaflet-tooltip")).to_contain_text(MARKUP)
    page.click(".row")
    for selector in ("#card h2", ".row", "#note", "#about", ".zone", "#summary", "#coverage"):
        expect(page.locator(selector)).to_contain_text(MARKUP)
    expect(page.locator("#heading p").first).to_have_text(r"<b>\udcff.tif")
    assert (page.locator("script").count(), page.locator("img").count()) == (3, 0)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        (32629, Affine(7, 7, 380_000, -7, 7, 5_120_000)),  # rotated and mirrored, as a GRD is
        (4326, Affine(4e-4, 0, 179.85, 0, -1e-4, 78)),  # across 180 degrees
        (3413, Affine(10, 0, -2000, 0, -10, 3000)),  # around the pole
    ],
)
def test_marker_and_imagery_align(create_scene, write_test_report, open_report, crs, transform):
    scene = create_scene([(450, 120)], grid={"crs": crs, "transform": transform})
    (row,) = scene.update_rows({"ais_status": "dark"}).rows
    page = open_report(write_test_report(scene))
    marker = find_colour_xy(image := capture_map(page), DARK_BGR)
    brightness = cv2.blur(image.min(axis=2).astype("f4"), (7, 7))  # the marker has no blue
    brightness[:70] = brightness[-50:] = 0  # the buttons and the scale bar
    y, x = np.unravel_index(brightness.argmax(), brightness.shape)
    assert np.hypot(x - marker["x"], y - marker["y"]) < 12
    page.locator("#map").hover(position=marker)
    lat, lon = page.locator("#cursor").inner_text().split()
    lon_deg = float(lon[:-2]) * (-1 if lon.endswith("W") else 1)
    assert float(lat[:-2]) == pytest.approx(row.lat, abs=3e-4)
    assert lon_deg == pytest.approx(row.lon, abs=3e-4 / np.cos(np.radians(row.lat)))


def test_selecting_a_row_shows_its_region(create_scene, write_test_report, open_report):
    plain = create_scene(SHIPS_XY[1:2], "b.png", None).update_rows({"score": 0.1})
    page = open_report(write_test_report(create_scene(SHIPS_XY[:1]), plain))
    expect(page.locator(".leaflet-control-scale")).to_be_visible()
    page.locator(".row").last.click()
    expect(page.locator("#region option:checked")).to_contain_text("No georeference")
    expect(page.locator(".leaflet-control-scale")).to_have_count(0)
    page.select_option("#scene", label="a.tif")
    expect(page.locator("#shown")).to_have_text("1 of 2 rows")
    expect(page.locator(".leaflet-control-scale")).to_be_visible()


def test_report_of_a_result_without_imagery(open_report, tmp_path):
    ships = read_results(Path(__file__).parents[1] / "stored/results/ships.gpkg")
    write_report(ships, tmp_path / "a.html", overwrite=False)
    page = open_report(tmp_path / "a.html")
    page.locator("#search").press_sequentially("dark 0301")
    page.locator("#map").click(position=find_colour_xy(capture_map(page), DARK_BGR))
    expect(page.locator("#card")).to_contain_text("46.21672, -10.54794")


@pytest.mark.parametrize("scene_count", [0, 1])
def test_no_ships(create_scene, write_test_report, open_report, scene_count):
    page = open_report(write_test_report(*[create_scene([])] * scene_count))
    expect(page.locator("h1")).to_contain_text("No ships found")
    expect(page.locator("#empty")).to_have_text("Nothing was detected.")
