"""Simulated logs in the forms that users bring, each against the clean log of the same ships."""

from datetime import UTC, datetime

import numpy as np
import pytest
from rasterio import CRS, Affine

from ais.fake_logs import create_detection, read_log, select_all
from sarship.ais import AisLogs
from sarship.geo.georeference import MapGeoreference

TIME = datetime(2024, 3, 1, 6, 30, tzinfo=UTC)
GRID = MapGeoreference(
    Affine(10, 0, 380e3, 0, -10, 5120e3), CRS.from_epsg(32629), 1600, 2400, time=TIME
)


@pytest.fixture(scope="module")
def directory(real_data):
    if not (directory := real_data.parent / "cases/ais").is_dir():
        pytest.skip("needs the cases directory beside the test data")
    return directory


@pytest.mark.parametrize(
    "name",
    [
        "aisstream.jsonl",
        "aisstream-json-normalize.csv",
        "digitraffic.geojson",
        "marinetraffic.json",
        "movingpandas-points.gpkg",
        "ais-catcher.jsonl",
        "signalk-multiplexed.log",
        "gfw-fragments-on-one-line.nmea",
    ],
)
def test_format_gives_reference_reports(directory, name):
    reports, _ = read_log(directory / f"large-{name}")
    expected, _ = read_log(directory / "large-reference.csv")
    for field, tolerance in {"mmsi": 0, "time_s": 0.2, "lon": 1e-5, "lat": 1e-5}.items():
        assert reports[field] == pytest.approx(expected[field], abs=tolerance, rel=0)


@pytest.mark.parametrize(
    ("name", "reference", "expected"),
    [
        ("large-local-time", "large-local-time-reference", {"matched"}),
        ("small-local-and-utc-columns", "small-reference", {"matched"}),
        ("small-cp1252", "small-reference", {"matched"}),
        ("small-mmsi-shared", "small-reference", {"matched"}),
        ("small-rounded-2-decimals", "small-reference", {"matched"}),
        ("small-cut", "small-reference", {"matched", "log_incomplete"}),
    ],
)
def test_broadcasting_ships_are_not_dark(directory, name, reference, expected):
    def match_log(name, ships):
        logs = AisLogs([directory / f"{name}.csv"])
        return logs.match_detections(ships, GRID, (0, 0, 2400, 1600), select_all, "scene")

    lonlat = [(vessel.lon, vessel.lat) for vessel in match_log(reference, []).undetected]
    ships = map(create_detection, *GRID.convert_to_pixels(*np.transpose(lonlat)), strict=True)
    assert {x.ais_reason or x.ais_status for x in match_log(name, [*ships]).detections} == expected
