"""Six simulated dates of one area, and the how-to page's commands on them."""

import json
import re
import shlex
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import shapely
from pyproj import Transformer

import fakes
import sarship

DATE_COUNT = 6
PLATFORM, ANCHORED, DEPARTING, ARRIVING = (50, 50), (250, 50), (50, 250), (250, 250)
# The last two are in the reserve, which is empty on date 2 and not imaged on date 3.
PRESENCE = {PLATFORM: range(6), ANCHORED: range(6), DEPARTING: (0, 1), ARRIVING: (4, 5)}


def convert_to_lonlat(x, y):
    transformer = Transformer.from_crs(fakes.OPEN_SEA["crs"], 4326, always_xy=True)
    return transformer.transform(*(fakes.OPEN_SEA["transform"] @ (x, y)))


def get_time(date_index):
    return fakes.START + timedelta(days=6 * date_index)


def write_scene(directory, date_index):
    power = fakes.simulate_sea_with_ships((300, 300), [], seed=date_index)
    for (x, y), dates in PRESENCE.items():
        if date_index in dates:
            length_px = 5 if (x, y) == PLATFORM else 18
            seed = x + y + date_index  # ships swing at anchor
            cell = fakes.simulate_sea_with_ships((100, 100), [(50, 50)], seed, 30, length_px)
            power[y - 50 : y + 50, x - 50 : x + 50] = cell
    pixels = fakes.convert_to_digital_numbers(power[: 150 if date_index == 3 else None])
    fakes.write_raster(
        directory / f"S1A_{get_time(date_index):%Y%m%dT%H%M%S}.tif", pixels, **fakes.OPEN_SEA
    )


def write_zones(path):
    features = [
        {
            "type": "Feature",
            "properties": {"name": name},
            "geometry": shapely.transform(
                shapely.box(*xyxy), convert_to_lonlat, interleaved=False
            ).__geo_interface__,
        }
        for name, xyxy in {"Field": (10, 10, 290, 140), "Reserve": (10, 160, 290, 290)}.items()
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def write_ais(path):
    """The anchored and the departing ship broadcast, as do four vessels around the scene."""
    vessels = {ANCHORED: range(6), DEPARTING: (0, 1)}
    vessels |= {(x, y): range(6) for x in (-100, 400) for y in (-100, 400)}
    lines = ["mmsi,time,lon,lat,sog"]
    for index, (xy, dates) in enumerate(vessels.items()):
        lon, lat = convert_to_lonlat(*xy)
        times = [get_time(i) + timedelta(minutes=m) for i in dates for m in range(-30, 31, 3)]
        lines += [f"{227_000_000 + index},{time:%FT%T},{lon},{lat},0" for time in times]
    path.write_text("\n".join(lines))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dates")
    (directory / "scenes").mkdir()
    for date_index in range(DATE_COUNT):
        write_scene(directory / "scenes", date_index)
    write_zones(directory / "zones.geojson")
    write_ais(directory / "ais.csv")
    return directory


@pytest.fixture(scope="module")
def ships(directory):
    return sarship.detect(
        directory / "scenes", zones=directory / "zones.geojson", ais=directory / "ais.csv"
    )


def select_rows(ships, xy):
    distances_px = np.linalg.norm(fakes.get_detection_centres(ships) - xy, axis=1)
    return [row for row, distance_px in zip(ships, distances_px, strict=True) if distance_px < 10]


@pytest.mark.parametrize(
    ("xy", "label", "status", "zone"),
    [
        (PLATFORM, "fixed", None, "Field"),
        (ANCHORED, "ship", "matched", "Field"),
        (DEPARTING, "ship", "matched", "Reserve"),
        (ARRIVING, "ship", "dark", "Reserve"),
    ],
)
def test_each_target_is_one_track_with_its_label(ships, xy, label, status, zone):
    rows, times = select_rows(ships, xy), list(map(get_time, PRESENCE[xy]))
    assert [row.time for row in rows] == times
    assert {(row.label, row.ais_status, row.zone) for row in rows} == {(label, status, zone)}
    assert {(row.first_seen, row.last_seen) for row in rows} == {(times[0], times[-1])}
    assert [row for row in ships if row.track_id == rows[0].track_id] == rows


def test_summary_distinguishes_empty_date_from_date_not_imaged(ships):
    reserve = [row for row in ships.summary if row.zone == "Reserve"]
    assert [row.ships for row in reserve] == [1, 1, 0, None, 1, 1]
    assert [row.dark for row in reserve] == [0, 0, 0, None, 1, 1]
    assert [row.coverage for row in reserve] == pytest.approx([1, 1, 1, 0, 1, 1], abs=0.02)


@pytest.mark.parametrize("date_count", [2, DATE_COUNT])
def test_anchored_ship_without_ais_is_still_counted(directory, date_count):
    ships = sarship.detect(sorted((directory / "scenes").iterdir())[:date_count])
    assert [row.label for row in select_rows(ships, ANCHORED)] == ["ship"] * date_count


def test_partial_aoi_coverage_is_reported(directory, sarship_command, read_csv, tmp_path):
    aoi = shapely.transform(shapely.box(200, 10, 600, 140), convert_to_lonlat, interleaved=False)
    (tmp_path / "aoi.geojson").write_text(shapely.to_geojson(aoi))
    options = "--aoi", tmp_path / "aoi.geojson", "--summary", tmp_path / "summary.csv"
    result = sarship_command("detect", min((directory / "scenes").iterdir()), *options)
    (row,) = read_csv(tmp_path / "summary.csv")
    assert (row["ships"], float(row["coverage"])) == ("1", pytest.approx(0.25, abs=0.02))
    assert re.search(r"Found 1 ship.*\b2[3-7]%", result.err)


@pytest.mark.slow
def test_how_to_commands_answer_the_question(directory, sarship_command, read_csv, monkeypatch):
    monkeypatch.chdir(directory)
    page = (Path(__file__).parents[2] / "docs/how-to.md").read_text("utf-8")
    for command in re.findall(r"^sarship (.*)", page.replace("\\\n", ""), re.MULTILINE):
        result = sarship_command(*shlex.split(command))
        assert result.status == 0, result.err
    variables = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], variables)
    assert len(read_csv(directory / "counts.csv")) == 2 * DATE_COUNT
    assert [row["zone"] for row in read_csv(directory / "dark.csv")] == ["Reserve"] * 2
    assert [row.time for row in variables["arrivals"]] == [get_time(4)]
