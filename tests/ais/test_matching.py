import gzip
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from ais.fake_logs import (
    ACQUISITION_TIME,
    BOUNDS_XYXY,
    FLEET,
    GEOREFERENCE,
    LINE_INTERVAL_S,
    SILENT,
    TRAFFIC,
    FakeGeoreference,
    FakeVessel,
    create_detection,
    create_detections,
    create_fleet,
    format_reports,
    select_all,
    write_log,
)
from sarship.ais import AisLogs, tables
from sarship.ais.assignment import CandidatePairs, assign_pairs
from sarship.core.errors import BadInputError


@pytest.fixture
def match_log(tmp_path):
    def run_matching(
        rows, ships, georeference=GEOREFERENCE, bounds=BOUNDS_XYXY, searched=select_all
    ):
        logs = AisLogs([write_log(tmp_path / "ais.csv", rows)])
        return logs.match_detections(ships, georeference, bounds, searched, "sea")[:2]

    return run_matching


@pytest.fixture
def match_with_traffic(match_log):
    """Return the (status, MMSI) of some ships, in a scene that the log covers."""

    def run_matching(rows, ships):
        results, _ = match_log(
            TRAFFIC + rows, ships + [vessel.create_detection(GEOREFERENCE) for vessel in FLEET]
        )
        return [(ship.ais_status, ship.mmsi) for ship in results[: len(ships)]]

    return run_matching


@pytest.mark.parametrize("is_export", [False, True])
@pytest.mark.parametrize("centre", [(-30, 40), (180, -17), (15, 79)])
def test_moving_ships_are_matched_and_silent_ship_is_dark(match_log, centre, is_export):
    georeference = FakeGeoreference(*centre, is_export=is_export)
    ships, undetected = match_log(
        format_reports(FLEET, georeference),
        [*(b.create_detection(georeference) for b in FLEET), SILENT],
        georeference,
    )
    assert [ship.mmsi for ship in ships] == [*(vessel.mmsi for vessel in FLEET), None]
    assert [ship.ais_status for ship in ships] == ["matched"] * len(FLEET) + ["dark"]
    assert max(ship.ais_distance_m for ship in ships[:-1]) < (400 if is_export else 10)
    assert not undetected


def test_match_sets_only_ais_fields(match_log):
    vessel = FakeVessel(211000001, 4000, 4000, static_data="=1+1,80,200")
    ship = create_detection(4003, 4004, length_m=190.0)
    [results], _ = match_log(format_reports([vessel]), [ship])
    assert results.ais_distance_m == pytest.approx(50, abs=2)
    named = {"ais_status": "matched", "mmsi": 211000001, "ais_name": "=1+1", "ais_type": "Tanker"}
    named |= {
        "ais_speed_kn": 0,
        "ais_length_m": 200,
        "ais_flag": "Germany",
        "length_mismatch": False,
    }
    assert results == replace(ship, **named, ais_distance_m=results.ais_distance_m)


def test_match_applies_azimuth_shift(match_with_traffic):
    vessel = FakeVessel(1234, 5000, 5000, 20, 90)
    assert match_with_traffic(
        format_reports([vessel]), [SILENT, vessel.create_detection(GEOREFERENCE)]
    ) == [
        ("dark", None),
        ("matched", 1234),
    ]


def test_assignment_minimises_total_cost(match_with_traffic):
    vessels = [FakeVessel(1, 5000, 5000), FakeVessel(2, 5016, 5000)]
    ships = [create_detection(5009, 5000), create_detection(5027, 5000)]
    assert match_with_traffic(format_reports(vessels), ships) == [("matched", 1), ("matched", 2)]


def test_length_and_heading_break_ties(match_with_traffic):
    vessels = [
        FakeVessel(1, 5000, 5000, static_data=",,300"),
        FakeVessel(2, 5010, 5000, static_data=",,30"),
    ]
    ships = [
        create_detection(5004, 5000, length_m=40.0),
        create_detection(5006, 5000, length_m=280.0),
    ]
    assert match_with_traffic(format_reports(vessels), ships) == [("matched", 2), ("matched", 1)]
    ships = [
        create_detection(5007, 5000, heading_deg=90.0),
        create_detection(4992, 5000, heading_deg=0.0),
    ]
    rows = format_reports([FakeVessel(1, 5000, 5000, 10, 0)])
    assert match_with_traffic(rows, ships) == [("unknown", None), ("matched", 1)]


def test_second_detection_on_matched_hull_is_unknown(match_with_traffic):
    rows = format_reports([FakeVessel(1, 5000, 5000, static_data=",,300")])
    results = match_with_traffic(
        rows, [SILENT, create_detection(5012, 5000, length_m=40.0), create_detection(5030, 5000)]
    )
    assert [status for status, _ in results] == ["matched", "unknown", "dark"]


def test_silent_ship_clear_of_precisely_matched_hull_is_dark(match_log):
    georeference = FakeGeoreference(is_export=True)
    vessels = [FakeVessel(1, 5001, 5024, static_data=",,244"), *FLEET]
    ships = [SILENT, *(vessel.create_detection(georeference) for vessel in vessels)]
    results, _ = match_log(format_reports(vessels, georeference), ships, georeference)
    assert [ship.ais_status for ship in results[:2]] == ["dark", "matched"]


def test_detection_near_stale_track_is_unknown(match_with_traffic):
    rows = format_reports([FakeVessel(1, 5000, 5000, 12, 0, ",,200")], times_s=[-2400, -2200])
    ships = [
        create_detection(5200, 5000),
        create_detection(5100, 5100, length_m=30.0),
        create_detection(6700, 5000),
    ]
    assert [status for status, _ in match_with_traffic(rows, ships)] == ["unknown", "dark", "dark"]


def test_non_vessel_detections_are_never_dark_and_have_lower_priority(match_log):
    vessels = [FakeVessel(number, 4000 + 500 * number, 5000) for number in (1, 2, 3)]
    ships = [
        create_detection(4500, 5000, label="ghost"),
        create_detection(5000, 5000, label="fixed"),
        create_detection(5500, 5000, label="fixed"),
        create_detection(5508, 5000),
        create_detection(5000, 6000, label="ghost"),
    ]
    results, _ = match_log(TRAFFIC + format_reports(vessels), ships)
    assert [(ship.label, ship.ais_status, ship.mmsi) for ship in results] == [
        ("ship", "matched", 1),
        ("fixed", "matched", 2),
        ("fixed", None, None),
        ("ship", "matched", 3),
        ("ghost", None, None),
    ]


def test_undetected_vessels_are_limited_to_searched_area(match_log):
    missed = FakeVessel(1, 3000, 4000, 10, 90, "ALBA,30,24")
    rows = format_reports(
        [missed, FakeVessel(2, 1000, 4000), FakeVessel(3, 3000, 7000), FakeVessel(4, 3000, 5500)]
    )
    rows += format_reports([FakeVessel(5, 3500, 3500)], times_s=[-3000, -2800])
    ships, [vessel] = match_log(
        rows, [], GEOREFERENCE, (2000, 2000, 6000, 6000), lambda xy: xy[:, 1] < 5000
    )
    assert ships == []
    assert (vessel.mmsi, vessel.ais_name, vessel.ais_type, vessel.length_m) == (
        1,
        "ALBA",
        "Fishing",
        24,
    )
    assert (vessel.lon, vessel.lat) == pytest.approx(
        GEOREFERENCE.convert_to_lonlat(3000, 4000), abs=1e-4
    )
    assert abs(
        vessel.time - ACQUISITION_TIME - timedelta(seconds=4000 * LINE_INTERVAL_S)
    ) < timedelta(seconds=0.01)


LOGS_WITHOUT_COVERAGE = {
    "another day": lambda: [row.replace("03-21", "03-22") for row in TRAFFIC],
    "another area": lambda: format_reports(FLEET, FakeGeoreference(-20, 40)),
    "ends just before": lambda: format_reports(FLEET, times_s=range(-905, 0, 100)),
    "starts just after": lambda: format_reports(FLEET, times_s=range(20, 900, 100)),
    "a gap": lambda: format_reports(FLEET, times_s=[-2000, -1800, 1800, 2000]),
    "shorter than a reporting interval": lambda: format_reports(FLEET, times_s=[-30, 30]),
}


@pytest.mark.parametrize("log", LOGS_WITHOUT_COVERAGE)
def test_log_without_coverage_gives_no_dark_ship(match_log, log, caplog):
    ships, _ = match_log(
        LOGS_WITHOUT_COVERAGE[log](),
        [SILENT, *(vessel.create_detection(GEOREFERENCE) for vessel in FLEET)],
    )
    assert ships[0].ais_status == "unknown"
    assert "dark" not in {ship.ais_status for ship in ships}
    assert "no nearby track" in caplog.text


def test_clipped_log_covers_only_its_box(match_log):
    vessels = create_fleet(side=14)
    rows = [row for row in format_reports(vessels) if float(row.split(",")[3]) < -30]
    ships, _ = match_log(
        rows,
        [
            create_detection(4350, 5000),
            *(vessel.create_detection(GEOREFERENCE) for vessel in vessels),
        ],
    )
    assert [ship.ais_status == "dark" for ship in ships] == [True] + [False] * len(vessels)
    assert {ship.ais_status for ship in ships if ship.x_min > 5600} == {"unknown"}


def test_distant_tracks_locate_a_straight_boundary(match_log):
    vessels = [FakeVessel(1 + n, 5001, 201 + 100 * n) for n in range(4)]
    vessels += [FakeVessel(9, 4901, 9501), FakeVessel(10, 1001, 9901)]
    ships = [create_detection(5200, 9400), create_detection(4700, 9400)]
    results, _ = match_log(format_reports(vessels), ships)
    assert [ship.ais_reason for ship in results] == ["outside_coverage", None]


def test_speed_unit_applies_to_vessels_with_one_report(match_log):
    vessels = [FakeVessel(1, 3000, 3000, 9, 90), FakeVessel(2, 5000, 5000, 9, 90)]
    rows = format_reports(vessels[:1]) + format_reports(vessels[1:], times_s=[-50])
    ships, _ = match_log([row.replace(",9.0,", ",90,") for row in rows], create_detections(vessels))
    assert [(ship.mmsi, ship.ais_speed_kn) for ship in ships] == [(1, 9), (2, 9)]


def test_receiver_outage_removes_only_its_own_coverage(match_log):
    rows = format_reports(vessel for vessel in FLEET if vessel.x < 5000)
    rows += format_reports(
        (vessel for vessel in FLEET if vessel.x > 5000), times_s=range(-900, 0, 100)
    )
    ships, _ = match_log(
        rows,
        [
            create_detection(2300, 5000),
            create_detection(7700, 5000),
            *(b.create_detection(GEOREFERENCE) for b in FLEET),
        ],
    )
    assert [ship.ais_status for ship in ships[:2]] == ["dark", "unknown"]


@pytest.mark.parametrize("seconds", ["", ":00"])
def test_timestamps_without_seconds_are_matched(match_log, seconds):
    ships, _ = match_log(
        [r[:26] + seconds + r[29:] for r in TRAFFIC],
        [b.create_detection(GEOREFERENCE) for b in FLEET],
    )
    assert [ship.mmsi for ship in ships] == [vessel.mmsi for vessel in FLEET]


def test_loaded_logs_are_shared_between_threads(tmp_path):
    logs = AisLogs([write_log(tmp_path / "ais.csv", TRAFFIC)])

    def match_chip(vessel):
        bounds = tuple(
            int(v) for v in (vessel.x - 200, vessel.y - 200, vessel.x + 200, vessel.y + 200)
        )
        return logs.match_detections(
            [vessel.create_detection(GEOREFERENCE)], GEOREFERENCE, bounds, select_all, "chip"
        )[0][0].mmsi

    assert match_chip(FLEET[0]) == FLEET[0].mmsi
    (tmp_path / "ais.csv").unlink()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(match_chip, FLEET[:8])) == [vessel.mmsi for vessel in FLEET[:8]]


def test_corruption_after_first_batch_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_BLOCK_CHARACTERS", 5000)
    path = write_log(tmp_path / "ais.csv", TRAFFIC * 8)
    path.write_bytes(gzip.compress(path.read_bytes(), 1)[:-100])
    with pytest.raises(BadInputError, match="download or copy it again"):
        AisLogs([path]).wait_until_loaded()


@pytest.mark.parametrize(
    ("speed_and_course", "times_s", "expected"),
    [
        ("12.3,45.6", [-90, 95], (12.3, 45.6)),
        (",", [-90, 95], (12.3, 45.6)),
        ("123,456", range(-590, 600, 170), (12.3, 45.6)),
        ("6.33,0.796", range(-590, 600, 170), (12.3, 45.6)),
        (",", [7], (None, None)),
    ],
    ids=["reported", "derived", "tenths", "si units", "unknown"],
)
def test_speed_and_course_are_in_knots_and_degrees(match_log, speed_and_course, times_s, expected):
    vessel = FakeVessel(1, 5000, 5000, 12.3, 45.6)
    rows = format_reports([vessel], times_s=times_s)
    rows = [row.replace("12.3,45.6", speed_and_course) for row in rows]
    [ship], _ = match_log(rows, create_detections([vessel]))
    assert (ship.ais_speed_kn, ship.ais_course_deg) == pytest.approx(expected, abs=0.15)


def test_length_mismatch_needs_both_lengths(match_log):
    lengths_m = [("40", 200.0), ("40", 90.0), ("300", 60.0), ("", 200.0), ("40", None)]
    vessels = [
        FakeVessel(n, 1000 * n, 5000, 0, 0, f",,{a}") for n, (a, _) in enumerate(lengths_m, 1)
    ]
    ships = [create_detection(1000 * n, 5000, length_m=b) for n, (_, b) in enumerate(lengths_m, 1)]
    results, _ = match_log(format_reports(vessels), ships)
    assert [ship.length_mismatch for ship in results] == [True, False, True, None, None]
    assert {ship.ais_status for ship in results} == {"matched"}


@given(st.integers(0, 2**32))
def test_assignment_cost_equals_scipy(seed):
    rng = np.random.default_rng(seed)
    costs = rng.uniform(0, 14, rng.integers(1, 12, 2))
    tracks, detections = np.indices(costs.shape).reshape(2, -1)
    assigned = assign_pairs(CandidatePairs(tracks, detections, None, costs.ravel(), *[None] * 3))
    gains = (9 - costs).clip(0)
    assert len(set(tracks[assigned])) == len(set(detections[assigned])) == len(assigned)
    best_gain = gains[linear_sum_assignment(gains, maximize=True)].sum()
    assert gains.ravel()[assigned].sum() == pytest.approx(best_gain)
