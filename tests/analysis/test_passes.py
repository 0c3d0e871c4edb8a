from datetime import timedelta

import pytest
import shapely

from detection_rows import FIRST_TIME, create_images, create_row
from sarship.analysis.passes import (
    assign_nearest_ship_distances,
    remove_duplicate_vessels,
    remove_duplicates,
)
from sarship.core.records import UndetectedVessel

ADJACENT_DAYS = [0, 25 / 86_400]


@pytest.mark.parametrize("origin", [(3, 54), (180, -17)])
def test_overlapping_frames_report_each_ship_once(origin):
    first = [create_row(0, east_m, 0, origin) for east_m in (-10, 40, 900)]
    second = [create_row(1, east_m, 0, origin, length_m=40.0) for east_m in (1, 2000)]
    assert remove_duplicates(first + second, create_images(ADJACENT_DAYS)) == [*first, second[1]]


def test_a_ship_across_the_frame_boundary_keeps_its_longer_part():
    parts = [create_row(0, 0, -50, length_m=100.0), create_row(1, 0, 100, length_m=200.0)]
    assert remove_duplicates(parts, create_images(ADJACENT_DAYS)) == parts[1:]


def test_the_duplicate_that_is_matched_to_ais_is_kept():
    rows = [create_row(0, length_m=90.0, ais_status="dark"), create_row(1, ais_status="matched")]
    assert remove_duplicates(rows, create_images(ADJACENT_DAYS)) == rows[1:]


@pytest.mark.parametrize(
    "days", [[0, 0.07], [None, None], [0, 0]], ids=["next orbit", "undated", "repeat"]
)
def test_other_passes_and_repeats_of_one_scene_keep_their_rows(days):
    rows = [create_row(0), create_row(1)]
    assert remove_duplicates(rows, create_images(days)) == rows


def test_overlapping_tiles_with_one_time_report_a_ship_once():
    tiles = {0: shapely.box(2, 53, 3.1, 55), 1: shapely.box(2.9, 53, 4, 55)}
    assert len(remove_duplicates([create_row(0), create_row(1)], create_images([0, 0], tiles))) == 1


def test_different_mmsis_are_not_duplicates():
    rows = [create_row(0, mmsi=244_000_001), create_row(1, 30, mmsi=244_000_002)]
    assert remove_duplicates(rows, create_images(ADJACENT_DAYS)) == rows


def test_a_vessel_is_undetected_once_per_pass_and_not_if_a_frame_detected_it():
    vessels = [
        UndetectedVessel(source=source, mmsi=mmsi, lon=3, lat=54, time=FIRST_TIME + timedelta(days))
        for source, mmsi, days in [("0", 1, 0), ("0", 2, 0), ("1", 2, 0), ("2", 1, 12)]
    ]
    rows = [create_row(1, mmsi=1, time=FIRST_TIME)]
    assert remove_duplicate_vessels(vessels, rows) == [vessels[1], vessels[3]]


def test_nearest_ship_is_sought_across_frames_but_not_across_dates_or_labels():
    rows = [create_row(0), create_row(1, 300), create_row(1, 50_300), create_row(2, 10)]
    rows += [create_row(0, 20, label="ghost"), create_row(0, 30, label="fixed")]
    rows += [create_row(3), create_row(3, 0, 70), create_row(4), create_row(4, lon=None, lat=None)]
    measured = assign_nearest_ship_distances(rows, create_images([*ADJACENT_DAYS, 12, None, None]))
    expected = [300, 300, 50_000, None, None, None, 70, 70, None, None]
    assert [row.nearest_ship_m for row in measured] == pytest.approx(expected)
