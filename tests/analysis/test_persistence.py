from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import sarship
from detection_rows import NORTH_SEA, compute_position, create_images, create_row
from fakes import OPEN_SEA, convert_to_digital_numbers, simulate_sea_with_ships, write_raster
from sarship.analysis.persistence import label_fixed_structures
from servers import serve_directory


def get_fixed_flags(rows, days, structures=None, footprints=()):
    labelled = label_fixed_structures(rows, create_images(days, footprints), structures)
    return [row.label == "fixed" for row in labelled]


@given(
    lon=st.sampled_from([180.0, -179.9999]) | st.floats(-180, 180),
    lat=st.floats(-85, 85),
    dates=st.integers(3, 6),
    shuffle=st.randoms(),
)
def test_a_platform_is_fixed_and_passing_ships_are_not(lon, lat, dates, shuffle):
    rng = np.random.default_rng(dates)
    platform = [create_row(n, *rng.uniform(-15, 15, 2), (lon, lat)) for n in range(dates)]
    rows = platform + [create_row(n, 120 * (n + 1), 0, (lon, lat)) for n in range(dates)]
    shuffle.shuffle(rows)
    assert get_fixed_flags(rows, range(0, 12 * dates, 12)) == [r in platform for r in rows]


def test_ships_that_share_an_anchorage_are_ships():
    """Simulated: 100 anchor berths, each with a new ship on its swinging circle on six dates."""
    rng = np.random.default_rng(0)
    rows = []
    for source, berth in np.ndindex(6, 100):
        swing = rng.uniform(0, 2 * np.pi)
        at = 800 * np.array(divmod(berth, 10)) + 200 * np.array([np.sin(swing), np.cos(swing)])
        size = {"length_m": rng.uniform(60, 300), "heading_deg": np.degrees(swing) % 180}
        rows.append(create_row(source, *at, **size))
    assert not any(get_fixed_flags(rows, range(0, 72, 12)))


@pytest.mark.parametrize(
    "field_sets",
    [
        pytest.param([{"shore_distance_m": 40.0}] * 3, id="at a quay"),
        pytest.param([{"length_m": 290.0}] * 3, id="at an offshore jetty"),
        pytest.param([{"length_m": m} for m in (60.0, 110.0, 190.0)], id="of different sizes"),
        pytest.param(
            [{"length_m": 150.0, "heading_deg": h} for h in (0.0, 60.0, 120.0)], id="swinging"
        ),
        pytest.param([{"ais_status": "matched"}] * 3, id="known to AIS"),
        pytest.param([{"label": "ghost"}] * 3, id="ghosts"),
        pytest.param([{"lon": None, "lat": None}] * 3, id="without a position"),
    ],
)
def test_other_recurring_detections_are_not_fixed(field_sets):
    assert not any(
        get_fixed_flags([create_row(n, **v) for n, v in enumerate(field_sets)], [0, 12, 24])
    )


@pytest.mark.parametrize(
    "days",
    [
        [0, 0, 25 / 86_400],
        [0, 0.07, 0.5],
        [0, 0, 1],
        [0, 0, 120],
        [0, 1, 2],
        [None] * 3,
        [0, None, None],
    ],
)
def test_short_spans_and_unknown_dates_are_insufficient(days):
    assert not any(get_fixed_flags([create_row(n) for n in range(3)], days))


def test_undated_input_inherits_labels():
    rows = [create_row(0), create_row(1), create_row(2), create_row(3), create_row(3, 500)]
    assert get_fixed_flags(rows, [0, 12, 24, None]) == [True, True, True, True, False]


def test_absence_counts_only_where_an_input_searched():
    rows, days = [create_row(n) for n in range(3)], range(0, 72, 12)
    assert not any(get_fixed_flags(rows, days))
    assert all(get_fixed_flags(rows, days, footprints={5: shapely.box(10, 50, 11, 51)}))


def test_a_miss_in_one_polarisation_is_no_absence():
    assert all(get_fixed_flags([create_row(n) for n in (0, 2, 4)], [0, 0, 12, 12, 24, 24]))


@pytest.mark.parametrize(("dates", "fixed"), [(4, True), (5, True), (6, False)])
def test_structure_needs_a_minimum_detection_rate(dates, fixed):
    assert (
        get_fixed_flags([create_row(n) for n in range(3)], range(0, 12 * dates, 12)) == [fixed] * 3
    )


def test_layover_is_tolerated_between_pass_directions():
    days = [0, 3.5, 12, 15.5]
    displaced = [create_row(n, 120 * (n % 2)) for n in range(4)]
    assert get_fixed_flags([*displaced, create_row(0, 230)], days) == [True] * 4 + [False]
    assert not any(get_fixed_flags(displaced, [0, 3, 12, 15]))
    assert not any(get_fixed_flags([create_row(n, 0, 120 * (n % 2)) for n in range(4)], days))


def test_rows_without_dimensions_match_by_position():
    assert all(
        get_fixed_flags(
            [create_row(n, length_m=None, heading_deg=None) for n in range(3)], [0, 6, 12]
        )
    )


@pytest.mark.parametrize("origin", [NORTH_SEA, (180.0, -17.0)])
def test_a_known_structure_takes_the_nearest_row_of_each_source(origin):
    rows = [
        create_row(s, east_m, 0, origin) for s, east_m in ((0, 70), (0, 20), (1, -60), (2, 200))
    ]
    known = np.array([compute_position(-10, 0, origin), (0, 0)])
    assert get_fixed_flags(rows, [None] * 3, known) == [False, True, True, False]


def test_a_structure_is_no_dark_ship_and_keeps_its_other_fields():
    dark = create_row(0, ais_status="unknown", ais_reason="no coverage")
    (labelled,) = label_fixed_structures([dark], create_images([None]), np.array([NORTH_SEA]))
    assert labelled == replace(dark, label="fixed", ais_status=None, ais_reason=None)


@pytest.mark.parametrize("status", ["dark", "unknown", None])
@pytest.mark.parametrize("days", [[0, 6], [0, 12], [0, 365], [0, 12, 24]])
def test_two_detections_never_make_a_structure(status, days):
    rows = [create_row(n, ais_status=status) for n in range(2)]
    assert label_fixed_structures(rows, create_images(days)) == rows


@pytest.mark.parametrize(("interval_days", "expected"), [(12, False), (24, True)])
def test_a_ship_sized_target_needs_a_longer_span(interval_days, expected):
    rows = [create_row(n, length_m=150.0) for n in range(6)]
    assert get_fixed_flags(rows, np.arange(6) * interval_days) == [expected] * 6


def test_an_anchored_ship_that_stops_broadcasting_stays_dark():
    rows = [create_row(n, ais_status="dark" if n else "matched") for n in range(6)]
    assert not any(get_fixed_flags(rows, range(0, 72, 12)))


def test_a_structure_survives_misses_and_position_noise_over_many_dates():
    rng = np.random.default_rng(0)
    rows = [create_row(n, *rng.normal(0, 12, 2)) for n in range(150) if rng.random() < 0.7]
    visitor = [create_row(n, 900) for n in range(40, 46)]
    assert get_fixed_flags(rows + visitor, range(0, 900, 6)) == [True] * len(rows) + [False] * 6


def test_a_dark_boat_beside_a_broadcasting_structure_stays_a_ship():
    rows = [create_row(0, ais_status="matched"), create_row(0, 80, ais_status="dark")]
    assert get_fixed_flags(rows, [0], np.array([NORTH_SEA])) == [False, False]


def test_swapped_structure_coordinates_are_corrected(caplog):
    rows, footprints = [create_row(0), create_row(0, 500)], {0: shapely.box(2, 53, 4, 55)}
    assert get_fixed_flags(rows, [0], np.array([(53.5, 3.5)]), footprints) == [False, False]
    assert not caplog.text
    assert get_fixed_flags(rows, [0], np.array([NORTH_SEA[::-1]]), footprints) == [True, False]
    assert "latitude swapped" in caplog.text


def test_structures_are_downloaded_from_a_url(tmp_path):
    pixels = convert_to_digital_numbers(simulate_sea_with_ships((200, 200), [(50, 50), (150, 150)]))
    path = write_raster(tmp_path / "a.tif", pixels, **OPEN_SEA)
    first, _ = sarship.detect(path, land="none")
    (tmp_path / "export").write_text(f"lat\tlon\n{first.lat}\t{first.lon}\n")
    with serve_directory(tmp_path) as server:
        rows = sarship.detect(path, land="none", structures=f"{server.url}/export")
    assert [row.label for row in rows] == ["fixed", "ship"]


def test_empty_inputs_are_accepted():
    assert get_fixed_flags([], [0, 12, 24], np.array([NORTH_SEA])) == []
    assert get_fixed_flags([create_row(0)], [0, 12], np.zeros((0, 2))) == [False]
