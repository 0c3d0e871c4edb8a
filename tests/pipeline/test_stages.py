"""The pipeline stages on a product and its side files, through the command and the library."""

import json
from datetime import timedelta

import cv2
import numpy as np
import pytest
import shapely
from pyogrio import raw
from pyproj import Transformer

import fakes
import sarship
from fakes import (
    OPEN_SEA,
    assert_detections_match,
    convert_to_digital_numbers,
    simulate_sea_with_ships,
    write_raster,
)
from sarship.core.errors import SarshipError
from sarship.readers.opening import open_scene
from sarship.readers.sentinel1.grd import GrdBand
from sarship.simulation.targets import add_patch

SHIPS = [(150, 150), (1900, 300), (300, 2300), (1800, 2200), (1000, 1200)]


@pytest.fixture(scope="module")
def safe(tmp_path_factory):
    pixels = convert_to_digital_numbers(simulate_sea_with_ships((2500, 2100), SHIPS))
    return fakes.write_safe(tmp_path_factory.mktemp("grd"), {"VH": pixels})


@pytest.fixture(scope="module")
def ships(safe):
    return sarship.detect(safe)


def compute_aoi(ship):
    return ship.lon - 0.01, ship.lat - 0.01, ship.lon + 0.01, ship.lat + 0.01


def test_ships_are_measured_and_geocoded(ships):
    assert_detections_match(ships, SHIPS)
    assert np.median([ship.length_m for ship in ships]) == pytest.approx(140, abs=35)
    for ship in ships:
        assert ship.width_m is None  # unresolved at 10 m
        assert 0 <= ship.heading_deg < 180
        assert 1e5 < ship.shore_distance_m < 3e5  # the Azores
        assert ship.ais_status is None


def test_aoi_gives_same_rows_and_reads_fewer_pixels(safe, ships, monkeypatch):
    windows, read_window = [], GrdBand.read_window

    def record_window(*arguments, **keywords):
        windows.append(read_window(*arguments, **keywords))
        return windows[-1]

    monkeypatch.setattr(GrdBand, "read_window", record_window)
    corner = min(ships, key=lambda ship: ship.y_min)
    (found,) = sarship.detect(safe, aoi=compute_aoi(corner))
    assert found.as_dict() == corner.as_dict() | {"id": 1, "track_id": 1, "nearest_ship_m": None}
    assert 0 < sum(window.size for window in windows) < 2500 * 2100 / 4


@pytest.mark.parametrize("form", ["box", "spaced box", ".geojson", ".gpkg", ".shp", ".kml"])
def test_aoi_is_read_from_each_format(safe, ships, tmp_path, sarship_command, read_csv, form):
    aoi, box = str(tmp_path / f"area{form}"), shapely.box(*compute_aoi(ships[0]))
    if "box" in form:
        aoi = ", "[: 1 + ("spaced" in form)].join(map(str, box.bounds))
    else:
        crs, driver = ("EPSG:4326", "KML") if form == ".kml" else ("EPSG:3857", None)
        box = shapely.transform(
            box, Transformer.from_crs(4326, crs, always_xy=True).transform, interleaved=False
        )
        raw.write(
            aoi, shapely.to_wkb([box]), [], [], geometry_type="Polygon", crs=crs, driver=driver
        )
    assert sarship_command("detect", safe, "--aoi", aoi, "-o", tmp_path / "a.csv").status == 0
    assert [float(row["lon"]) for row in read_csv(tmp_path / "a.csv")] == [round(ships[0].lon, 6)]


@pytest.mark.parametrize(
    ("aoi", "cause"),
    [
        ("1,2,3", "WEST,SOUTH"),
        ("1,50,2,40", "south (50)"),
        ("5,40,2,50", "swap"),
        ("40,-26,41,-25", "lies outside"),
        ("absent.gpkg", "does not exist"),
    ],
)
def test_invalid_aoi_is_rejected(safe, sarship_command, aoi, cause):
    sarship_command("detect", safe, "--aoi", aoi).assert_refused(cause)


def test_aoi_can_cross_antimeridian(tmp_path):
    positions = [(x, 100) for x in range(100, 1500, 250)]
    pixels = convert_to_digital_numbers(simulate_sea_with_ships((200, 1500), positions))
    safe = fakes.write_safe(tmp_path, {"VH": pixels}, lon=175.65)
    ships = sarship.detect(safe, aoi="179.95,39,-179.95,41")
    assert {np.sign(ship.lon) for ship in ships} == {-1, 1}
    assert (
        len(ships) == sum(abs(ship.lon) > 179.95 for ship in sarship.detect(safe)) < len(positions)
    )


def test_azimuth_ambiguity_is_labelled_when_source_is_outside_aoi(tmp_path):
    power = simulate_sea_with_ships((900, 300), [(150, 700)], contrast_db=50)
    ambiguity = cv2.GaussianBlur(power[660:740, 110:190], (0, 0), 0.8, sigmaY=2.5) / 10**2.3
    add_patch(power, ambiguity, 660 - 491, 110)  # 5.03 km, at 10.25 m a line
    safe = fakes.write_safe(tmp_path, {"VH": convert_to_digital_numbers(power)})
    ghost, ship = sorted(sarship.detect(safe), key=lambda row: row.y_min)
    assert (ghost.label, ship.label) == ("ghost", "ship")
    assert [row.label for row in sarship.detect(safe, aoi=compute_aoi(ghost))] == ["ghost"]


def write_ais(path, positions, name="<script>=1+1"):
    lines = ["mmsi,time,lon,lat,sog,name"] + [
        f"{227_000_000 + n},{fakes.START + timedelta(minutes=minute):%FT%T},{lon},{lat},0,{name}"
        for n, (lon, lat) in enumerate(positions)
        for minute in range(-10, 11, 2)
    ]
    path.write_text("\n".join(lines))
    return path


@pytest.mark.slow
def test_command_matches_ais_and_writes_outputs(safe, ships, tmp_path, sarship_command, read_csv):
    outer = [
        s
        for s, (x, _) in zip(ships, fakes.get_detection_centres(ships), strict=True)
        if abs(x - 1000) > 50
    ]
    undetected_lonlat = open_scene(safe).metadata.georeference.convert_to_lonlat(
        np.array([1500.0, -900]), np.array([900.0, 900])
    )
    log = write_ais(
        tmp_path / "ais.csv",
        [(s.lon, s.lat) for s in outer] + list(zip(*undetected_lonlat, strict=True)),
    )
    files = [
        "-o",
        tmp_path / "a.csv",
        "--undetected",
        tmp_path / "b.geojson",
        "--report",
        tmp_path / "c.html",
    ]
    result = sarship_command("detect", safe, "--ais", log, *files)
    assert "Found 5 ships: 4 matched to AIS, 1 dark; also 1 on AIS but not detected" in result.err
    assert {row["ais_name"] for row in read_csv(tmp_path / "a.csv")} == {"", "<script>=1+1"}
    (missed,) = json.loads((tmp_path / "b.geojson").read_text())["features"]
    assert missed["properties"]["mmsi"] == 227_000_004
    assert "<script>=1+1" not in (tmp_path / "c.html").read_text()
    sarship_command("detect", safe, "--ais", log, "-o", log, "--overwrite").assert_refused(
        "--ais file"
    )


def test_ais_requires_acquisition_time(tmp_path, sarship_command):
    path = write_raster(
        tmp_path / "a.tif",
        convert_to_digital_numbers(simulate_sea_with_ships((200, 200), [(90, 90)])),
        **OPEN_SEA,
    )
    log = write_ais(tmp_path / "ais.csv", [(ship.lon, ship.lat) for ship in sarship.detect(path)])
    sarship_command("detect", path, "--ais", log).assert_refused("add --time")
    sarship_command("detect", path, "--ais", log, "--time", "2024-03-01").assert_refused(
        "a date and a time"
    )
    for time, status in {
        "2024-03-01 06:00 UTC": "matched",
        "2024-03-01T08:00:00+02:00": "matched",
        "20240302T060000": "unknown",
    }.items():
        assert sarship.detect(path, ais=log, time=time)[0].ais_status == status
    with pytest.raises(SarshipError, match="no georeference"):
        sarship.detect(np.ones((99, 99)), ais=log)


def test_persistent_target_is_labelled_fixed(tmp_path):
    for day in (1, 13, 25):
        power = simulate_sea_with_ships((300, 400), [(100, 100)], length_px=6, contrast_db=30)
        power[150:] = simulate_sea_with_ships((150, 400), [(60 + 11 * day, 70)], seed=day)
        write_raster(
            tmp_path / f"S1A_202403{day:02}T060000.tif",
            convert_to_digital_numbers(power),
            **OPEN_SEA,
        )
    rows = sarship.detect(tmp_path)
    assert (
        sorted((row.y_min < 150, row.label) for row in rows)
        == [(False, "ship")] * 3 + [(True, "fixed")] * 3
    )


@pytest.mark.parametrize(
    "text",
    [
        "name,lon,lat\nA,{0},{1}\n",
        "\ufeffLatitude;Longitude\r\n{1};{0}\r\n",
        '{{"type": "Point", "coordinates": [{0}, {1}]}}',
    ],
)
def test_known_structures_are_fixed(safe, ships, tmp_path, text):
    path = tmp_path / ("a.geojson" if "Point" in text else "a.csv")
    path.write_text(text.format(ships[1].lon, ships[1].lat), "utf-8")
    assert [row.id for row in sarship.detect(safe, structures=path) if row.label == "fixed"] == [2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lon,lat\n1,2\n3,n/a", "line 3"),
        ("a,b\n1,2", "no lon and lat"),
        ("lon,lat", "no positions"),
    ],
)
def test_invalid_structure_files_are_rejected(safe, tmp_path, sarship_command, text, cause):
    (tmp_path / "a.csv").write_text(text)
    sarship_command("detect", safe, "--structures", tmp_path / "a.csv").assert_refused(cause)


def test_pixel_size_gives_length_without_heading():
    pixels = convert_to_digital_numbers(
        simulate_sea_with_ships((200, 200), [(90, 90)], length_px=20)
    )
    (ship,) = sarship.detect(pixels, pixel_size=10)
    assert (ship.length_m, ship.heading_deg) == (pytest.approx(200, abs=40), None)
    assert sarship.detect(pixels)[0].length_m is None


def test_window_selected_by_two_tiles_gives_one_detection():
    positions = [(720, y) for y in range(100, 1500, 200)]  # on the border of two slices' cores
    assert_detections_match(
        sarship.detect(
            convert_to_digital_numbers(simulate_sea_with_ships((1600, 2080), positions))
        ),
        positions,
    )
