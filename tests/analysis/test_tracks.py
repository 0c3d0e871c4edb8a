from datetime import timedelta

import numpy as np
import pytest
import shapely

from detection_rows import FIRST_TIME, create_images, create_row
from sarship.analysis.persistence import label_fixed_structures
from sarship.analysis.summary import summarise_zones
from sarship.analysis.tracks import assign_tracks

MMSI = 244_000_001


def get_track_ids(rows, footprints=()):
    images = create_images(range(0, 72, 12), footprints)
    return [row.track_id for row in assign_tracks(rows, images)]


@pytest.mark.parametrize("origin", [(3, 54), (180, -17)])
def test_six_dates_separate_platform_anchored_ship_arrival_and_departure(origin):
    images, dates = create_images(range(0, 72, 12)), (0, 1, 2, 4, 5)  # date 3 is empty
    platform = [create_row(n, 5 * (-1) ** n, 0, origin) for n in dates]
    anchored = [
        create_row(n, 100 * np.sin(n), 3000 + 100 * np.cos(n), origin, length_m=180.0)
        for n in dates
    ]
    departure = [create_row(n, 2000, 0, origin, length_m=120.0) for n in (0, 1)]
    arrival = [create_row(n, 2000, 0, origin, length_m=120.0) for n in (4, 5)]
    rows = label_fixed_structures(platform + anchored + departure + arrival, images)
    rows = assign_tracks(rows, images)
    tracks = {
        (
            row.track_id,
            row.label,
            (row.first_seen - FIRST_TIME).days,
            (row.last_seen - FIRST_TIME).days,
        )
        for row in rows
    }
    assert tracks == {
        (1, "fixed", 0, 60),
        (2, "ship", 0, 60),
        (3, "ship", 0, 12),
        (4, "ship", 48, 60),
    }
    summary = summarise_zones(rows, images, [], None, has_ais=False)
    assert [entry.ships for entry in summary] == [2, 2, 1, 0, 2, 2]


def test_an_mmsi_links_any_positions_and_the_track_continues_when_it_goes_dark():
    rows = [create_row(0, mmsi=MMSI), create_row(3, 9e4, mmsi=MMSI), create_row(4, 9e4)]
    assert get_track_ids([*rows, create_row(4)]) == [1, 1, 1, 2]


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param([create_row(0, mmsi=MMSI), create_row(1, mmsi=MMSI + 1)], id="other MMSI"),
        pytest.param([create_row(n, 9e4 * n, mmsi=123_456_789) for n in (0, 1)], id="placeholder"),
        pytest.param([create_row(0, 9e4 * n, mmsi=MMSI) for n in (0, 1)], id="shared MMSI"),
        pytest.param([create_row(0), create_row(1, length_m=200.0)], id="other length"),
        pytest.param([create_row(0), create_row(1, 300)], id="other position"),
        pytest.param([create_row(0), create_row(2)], id="absent in between"),
    ],
)
def test_different_vessels_have_different_tracks(rows):
    assert get_track_ids(rows) == [1, 2]


def test_a_date_that_did_not_image_the_position_does_not_end_a_track():
    assert get_track_ids([create_row(0), create_row(2)], {1: shapely.box(9, 9, 10, 10)}) == [1, 1]


def test_track_ids_do_not_depend_on_input_order_or_later_dates():
    rows = [create_row(n, 1000 * k) for n in range(3) for k in range(n + 1)]
    expected = [1, 1, 2, 1, 2, 3]
    assert get_track_ids(rows) == expected
    assert get_track_ids(rows[:3]) == expected[:3]
    assert get_track_ids(rows[3:] + rows[:3]) == expected[3:] + expected[:3]


def test_ambiguities_and_undated_rows_have_no_track():
    time = FIRST_TIME + timedelta(seconds=7)
    rows = [create_row(0, label="ghost"), create_row(1), create_row(0, time=time)]
    tracked = assign_tracks(rows, create_images([0, None]))
    assert [(row.track_id, row.last_seen) for row in tracked] == [(None, None)] * 2 + [(1, time)]
