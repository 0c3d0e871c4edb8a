"""A broadcasting ship is never dark, and `ais_reason` gives the cause of each unknown."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from ais import fake_logs
from ais.fake_logs import (
    FLEET,
    GEOREFERENCE,
    HEADER,
    SEED_COUNT,
    SILENT,
    TRAFFIC,
    FakeVessel,
    create_detection,
    create_detections,
    create_fleet,
    format_reports,
    list_outcomes,
    match_inputs,
    write_log,
)


def convert_times(rows, convert):
    def convert_match(match):
        epoch_s = convert(datetime.fromisoformat(match[0] + "Z").timestamp())
        return f"{datetime.fromtimestamp(epoch_s, UTC):%Y-%m-%dT%H:%M:%S}"

    return [re.sub(r"2024-\S{14}", convert_match, row) for row in rows]


def shift_times(rows, hours):
    return convert_times(rows, lambda epoch_s: epoch_s + timedelta(hours=hours).total_seconds())


def round_positions(rows, decimals):
    return [re.sub(r"\d+\.\d{5}", lambda m: f"{float(m[0]):.{decimals}f}", row) for row in rows]


def degrade_log(rows, kind, rng):
    """Return the rows, or the file's text."""
    if kind == "shifted":
        return shift_times(rows, rng.choice([-3, -2, -1, 1, 2, 3, -8, 5.5, 12]))
    if kind == "rounded positions":
        return round_positions(rows, rng.integers(1, 4))
    if kind == "rounded times":
        step_s, rounding = rng.choice([60, 300, 600, 1800, 3600]), rng.choice([0, 0.5])
        return convert_times(rows, lambda epoch_s: (epoch_s / step_s + rounding) // 1 * step_s)
    if kind == "thinned":
        fraction = 10 ** rng.uniform(-2, 0)
        return [row for row in rows if rng.random() < fraction] or rows[:1]
    if kind == "decimated":
        return rows[:: rng.integers(2, 60)]
    if rng.random() < 0.5:
        rows = sorted(rows, key=lambda row: row.split(",")[1])
    text = "\n".join([HEADER, *rows])
    return text[: int(len(text) * rng.uniform(0.2, 1))]


@pytest.mark.parametrize("seed", range(SEED_COUNT))
@pytest.mark.parametrize(
    "kind", ["shifted", "rounded positions", "rounded times", "thinned", "decimated", "truncated"]
)
def test_degraded_log_gives_no_dark_broadcasting_ship(match_rows, kind, seed):
    rng = np.random.default_rng([seed, len(kind)])
    half_side_px, interval_s = rng.choice([400, 1500, 4000]), rng.integers(150, 300)
    vessels = [
        FakeVessel(
            227_000_000 + n,
            *5000 + rng.uniform(-half_side_px, half_side_px, 2),
            rng.choice([0, rng.uniform(3, 20)]),
            rng.uniform(0, 360),
        )
        for n in range(rng.integers(6, 24))
    ]
    broadcasting = vessels[2:]
    half_span_s = 7800 if kind == "shifted" else rng.choice([900, 4000])
    rows = [
        row
        for vessel in broadcasting
        for times_s in [range(rng.integers(interval_s) - half_span_s, half_span_s, interval_s)]
        for row in vessel.format_reports(GEOREFERENCE, times_s)
    ]
    if rng.random() < 0.3:
        rows = [re.sub(r"[\d.]+,[\d.]+,,,$", ",,,,", row) for row in rows]  # no speed or course
    ships = match_rows(degrade_log(rows, kind, rng), create_detections(vessels))
    assert "dark" not in list_outcomes(ships[2:])


@pytest.mark.parametrize(("hours", "name"), [(1, "UTC+1"), (-5.5, "UTC-5:30")])
def test_local_time_is_named_and_matched(match_rows, caplog, hours, name):
    vessels = FLEET[20:28]
    rows = shift_times(format_reports(vessels, times_s=range(-4500, 4500, 290)), hours)
    ships = match_rows(rows, [SILENT, *create_detections(vessels)])
    assert list_outcomes(ships) == ["time_mismatch", *(vessel.mmsi for vessel in vessels)]
    assert f'"Time ({name})"' in caplog.text


def test_local_time_with_one_moving_ship(match_rows):
    vessels = [FakeVessel(1, 5000, 5000, 12, 90)]
    vessels += [FakeVessel(2 + n, x, y) for n, (x, y) in enumerate([(4500, 4500), (5500, 5500)])]
    rows = shift_times(format_reports(vessels, times_s=range(-4500, 4500, 290)), 1)
    assert list_outcomes(match_rows(rows, create_detections(vessels))) == ["time_mismatch", 2, 3]


def test_wrong_time_that_is_no_zone_offset(match_rows, caplog):
    ships = match_rows(shift_times(TRAFFIC, 0.15), create_detections(FLEET))
    assert set(list_outcomes(ships)) == {"time_mismatch"}
    assert "moving vessels are at their AIS positions" in caplog.text


def test_chance_match_at_an_offset_does_not_hide_the_true_reason(match_rows):
    vessels = [FakeVessel(n, 1234 * n, 1234 * n) for n in range(1, 7)]
    precise = shift_times(format_reports(vessels[:1]), 3)
    rows = round_positions(format_reports(vessels), 1) + precise
    outcomes = list_outcomes(match_rows(sorted(rows), create_detections(vessels)))
    assert outcomes == ["near_unmatched_vessel"] * 6


def test_rounded_positions_are_matched(match_rows):
    ships = match_rows(round_positions(TRAFFIC, 2), [SILENT, *create_detections(FLEET)])
    assert list_outcomes(ships) == ["dark", *(vessel.mmsi for vessel in FLEET)]


@pytest.mark.parametrize(("step_s", "expected"), [(600, "dark"), (1800, "sparse_reports")])
def test_rounded_times_widen_the_tolerance(match_rows, monkeypatch, step_s, expected):
    monkeypatch.setattr(fake_logs, "ACQUISITION_TIME", datetime(2024, 3, 21, 6, tzinfo=UTC))
    rows = convert_times(format_reports(FLEET), lambda epoch_s: epoch_s // step_s * step_s)
    silent = create_detection(5000, 5000, length_m=400.0)
    rows = [row + "40" for row in rows]  # too short to be the silent ship
    outcomes = list_outcomes(match_rows(rows, [silent, *create_detections(FLEET)]))
    assert outcomes[0] == expected
    assert not {"dark", "time_mismatch"} & set(outcomes[1:])


def test_silent_ship_cannot_take_a_rounded_track_and_leave_its_ship_dark(match_rows):
    vessel = FakeVessel(1, 5035, 5045)  # rounds to the position of SILENT
    rows = round_positions(TRAFFIC + format_reports([vessel]), 2)
    ships = match_rows(rows, [SILENT, *create_detections([vessel, *FLEET])])
    assert list_outcomes(ships[:2]) == [1, "beside_matched_ship"]


@pytest.mark.parametrize(("distance_px", "knots"), [(40, 0), (40, 9), (900, 9)])
def test_vessels_with_shared_mmsi_keep_their_tracks_and_names(match_rows, distance_px, knots):
    a = FakeVessel(412000000, 5000, 5000, knots, 0, "A,,")
    b = replace(a, x=5000 + distance_px, static_data="B,,")
    rows = format_reports([a]) + format_reports([b], times_s=range(-1190, 1200, 170))
    ships = match_rows(rows, create_detections([a, b]))
    assert [(ship.mmsi, ship.ais_name) for ship in ships] == [(a.mmsi, "A"), (a.mmsi, "B")]


@pytest.mark.parametrize("distance_px", [60, 1500])
def test_second_vessel_with_shared_mmsi_and_one_report_is_not_dark(match_rows, distance_px):
    a, b = FakeVessel(7, 5000 + distance_px, 5000), FakeVessel(7, 5000, 5000)
    rows = TRAFFIC + format_reports([a]) + format_reports([b], times_s=[80])
    ships = match_rows(rows, create_detections([a, b, *FLEET]))
    assert "dark" not in list_outcomes(ships)
    assert 7 in list_outcomes(ships[:2])


def test_non_standard_mmsis_keep_their_tracks(match_rows):
    mmsis = [0, 2190064, 111250000, 970123456, 999999999, 4120000001, "FV-12"]
    vessels = [FakeVessel(mmsi, 1000 * n, 5000, 8, 0) for n, mmsi in enumerate(mmsis, 1)]
    ships = match_rows(format_reports(vessels), create_detections(vessels))
    assert [ship.mmsi for ship in ships] == [*mmsis[:-1], None]
    assert {ship.ais_status for ship in ships} == {"matched"}


def test_aids_to_navigation_are_neither_coverage_nor_undetected(tmp_path):
    buoys = [replace(vessel, mmsi=992_270_000 + n, knots=0) for n, vessel in enumerate(FLEET)]
    result = match_inputs([write_log(tmp_path / "ais.csv", format_reports(buoys))], [SILENT])
    assert (list_outcomes(result.detections), result.undetected) == (["outside_coverage"], [])


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [(",,,", ",SMITH, JOHN,70,99", 1), ("T0", " at 0", "log_incomplete")],
)
def test_vessel_with_only_invalid_rows_is_not_dark(match_rows, old, new, expected):
    rows = [row.replace(old, new) for row in format_reports([FakeVessel(1, 5000, 5000)])]
    ships = match_rows(rows + TRAFFIC, [SILENT, *create_detections(FLEET)])
    assert list_outcomes(ships[:1]) == [expected]


def test_reception_gap_surrounded_by_coverage(match_rows):
    def is_received(row):
        x, y = GEOREFERENCE.convert_to_pixels(*map(float, row.split(",")[3:1:-1]))
        return np.hypot(x - 5000, y - 5000) > 1000

    vessels = create_fleet(side=12)
    rows = list(filter(is_received, format_reports(vessels, times_s=range(-3500, 3500, 230))))
    ships = [create_detection(5000, 5000), create_detection(2000, 7700)]
    outcomes = list_outcomes(match_rows(rows, ships + create_detections(vessels)))
    assert outcomes[:2] == ["reception_gap", "dark"]
    assert "dark" not in outcomes[2:]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([row.replace("03-21", "03-25") for row in TRAFFIC], "outside_log_period"),
        (format_reports(FLEET, times_s=range(-905, 0, 100)), "outside_log_period"),
        (format_reports(FLEET[:8]), "outside_coverage"),
        (format_reports(FLEET, times_s=[-30, 30]), "sparse_reports"),
        (format_reports([FakeVessel(1, 5201, 5001)], times_s=[-601, 403]), "sparse_reports"),
        (TRAFFIC + format_reports([FakeVessel(1, 5040, 5000)]), "near_unmatched_vessel"),
        ([r for n, r in enumerate(TRAFFIC) if n * n % 101 < 25], "sparse_reports"),
    ],
    ids=range(7),
)
def test_reason_names_the_cause(match_rows, rows, expected):
    assert match_rows(rows, [SILENT, *create_detections(FLEET)])[0].ais_reason == expected
