"""A truncated log calls no ship dark, and a complete one still does."""

from dataclasses import replace

import numpy as np
import pytest

from ais.fake_logs import (
    FLEET,
    HEADER,
    SEED_COUNT,
    SILENT,
    TRAFFIC,
    create_detection,
    create_detections,
    format_reports,
    list_outcomes,
)
from sarship.ais import loading, tables, truncation
from sarship.ais.truncation import RowOrder

SHIPS = [SILENT, *create_detections(FLEET)]


def sort_by_time(rows, is_descending=False):
    return sorted(rows, key=lambda row: row.split(",")[1], reverse=is_descending)


def create_uneven_tracks(rng):
    """Return a shuffled fleet, and each vessel's rows at its own irregular intervals."""
    vessels = [FLEET[index] for index in rng.permutation(len(FLEET))[: rng.integers(40, 64)]]
    direction, tracks = rng.choice([-1, 1]), []
    for vessel in vessels:
        times_s = np.cumsum(rng.uniform(0.5, 1.5, 120) * rng.uniform(120, 180)).round() - 1800
        times_s = times_s[times_s < 1800][::direction]
        tracks.append(format_reports([vessel], times_s=times_s.tolist()))
    return vessels, tracks


@pytest.mark.parametrize("seed", range(SEED_COUNT))
@pytest.mark.parametrize("boundary", ["inside a track", "between tracks"])
def test_log_cut_at_a_line_end_gives_no_dark_broadcasting_ship(match_rows, boundary, seed):
    rng = np.random.default_rng([seed, len(boundary)])
    vessels, tracks = create_uneven_tracks(rng)
    if boundary == "inside a track":
        *tracks, last = tracks[: rng.integers(2, len(tracks))]
        tracks.append(last[: rng.integers(1, len(last) - 3)])
    else:  # the only evidence is a large loss within the remaining tracks' coverage
        tracks = tracks[: len(tracks) // 3]
    rows = [row for track in tracks for row in track]
    assert "dark" not in list_outcomes(match_rows(rows, create_detections(vessels)))


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_complete_log_sorted_by_vessel_gives_no_warning(match_rows, caplog, seed):
    vessels, tracks = create_uneven_tracks(np.random.default_rng(seed))
    rows = [row for track in tracks[5:] for row in track]
    assert "dark" in list_outcomes(match_rows(rows, create_detections(vessels)))
    assert not caplog.records


@pytest.mark.parametrize("tail", ["\n227000063,2024-03", "\n" + TRAFFIC[-1][:-8], "\n"])
def test_truncated_log_sorted_by_vessel(match_rows, caplog, tail):
    row_count = 15 * 60 - (1 if tail == "\n" else 0)
    ships = match_rows("\n".join([HEADER, *TRAFFIC[:row_count]]) + tail, SHIPS)
    assert set(list_outcomes([ships[0], *ships[-4:]])) == {"log_incomplete"}
    assert "seems to be truncated, so no ship is called dark" in caplog.text


def test_log_without_its_first_rows(match_rows):
    assert match_rows(TRAFFIC[50:], SHIPS)[0].ais_reason == "log_incomplete"


def test_last_track_is_compared_across_batches(match_rows, monkeypatch):
    monkeypatch.setattr(tables, "_BLOCK_CHARACTERS", len("\n".join(TRAFFIC[: 15 * 60])))
    monkeypatch.setattr(tables, "_BLOCKS_PER_BATCH", 1)
    assert match_rows(TRAFFIC[: 15 * 60 + 5], SHIPS)[0].ais_reason == "log_incomplete"


def test_concatenated_periods_are_not_chronological(match_rows):
    days = [[row.replace("03-21", f"03-{day}") for row in TRAFFIC] for day in range(12, 22)]
    rows = [row for day in days for row in day][:-55]
    assert match_rows(rows, SHIPS)[0].ais_reason == "log_incomplete"


@pytest.mark.parametrize("is_descending", [False, True])
def test_truncated_chronological_log_still_gives_dark(match_rows, is_descending):
    text = "\n".join([HEADER, *sort_by_time(TRAFFIC, is_descending)])[:-30]
    assert match_rows(text, SHIPS)[0].ais_status == "dark"


@pytest.mark.parametrize(
    ("length_m", "order_rows", "expected"),
    [(150, list, "log_incomplete"), (25, list, "dark"), (150, sort_by_time, "dark")],
)
def test_many_unmatched_large_ships_reveal_a_cut(match_rows, length_m, order_rows, expected):
    ships = [create_detection(5000, 3000 + 100 * n, length_m=length_m) for n in range(50)]
    assert list_outcomes(match_rows(order_rows(TRAFFIC), ships + SHIPS))[20] == expected


def test_early_last_track_among_others_lowers_the_tolerated_fraction(match_rows):
    silent = [replace(SILENT, x_min=4995 + 60 * n, x_max=5005 + 60 * n) for n in range(-8, 8)]
    early = format_reports(FLEET[:10], times_s=range(-1190, 400, 170))
    ships = silent + create_detections(FLEET)
    assert match_rows(early + TRAFFIC[150:], ships)[8].ais_status == "dark"
    assert match_rows(TRAFFIC[150:] + early, ships)[8].ais_reason == "log_incomplete"


@pytest.mark.parametrize(
    ("mids", "row_count", "expected"),
    [
        (range(201, 540, 2), 1234, "range of MMSIs"),
        (range(775, 350, -2), 1234, "range of MMSIs"),
        (range(201, 640, 2), 1234, "None"),
        (range(366, 370), 1234, "None"),
        (range(366, 370), 10_000, "multiple of 1,000"),
        (range(366, 370), 49_999, "multiple of 1,000"),
        (range(366, 370), 1_048_575, "spreadsheet"),
    ],
)
def test_evidence_from_mmsi_range_and_row_count(mids, row_count, expected):
    mmsis = np.array([mid * 10**6 + n * mids.step for mid in mids for n in range(30, 60)])
    order = RowOrder()
    columns = dict.fromkeys(("time_s", "lon", "lat"), np.tile([0.0, 30, 60], len(mmsis)))
    order.append_batch(columns | {"mmsi": mmsis.repeat(3)}, mmsis.tolist())
    assert expected in str(order.find_truncation_evidence(row_count))


def test_tail_of_a_long_log_with_rows_of_static_data_is_no_evidence(match_rows, monkeypatch):
    for module in loading, truncation:
        monkeypatch.setattr(module, "MAX_TAIL_ROWS", 100)
    assert match_rows([*TRAFFIC, "227000001,,,,,,ALBA,70,180"], SHIPS)[0].ais_status == "dark"


@pytest.mark.parametrize("direction", [1, -1])
def test_slower_reporting_rate_is_no_truncation(match_rows, caplog, direction):
    tracks = format_reports(FLEET[:1]), format_reports(FLEET[1:2], times_s=range(-1100, 1200, 360))
    match_rows([row for track in tracks[::direction] for row in track], SHIPS[1:3])
    assert not caplog.records
