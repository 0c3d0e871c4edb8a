import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sarship.ais.geometry import (
    apply_offsets,
    compute_norms,
    compute_offsets_m,
    compute_unit_vectors,
)
from sarship.ais.motion import compute_azimuth_shift_m, interpolate_tracks
from sarship.ais.schema import KNOT_M_S, REPORT_DTYPE
from sarship.ais.tracks import Tracks
from sarship.geo.geodesy import WGS84

POSITIONS = st.tuples(st.floats(-180, 180) | st.just(179.999), st.floats(-80, 80)).map(np.array)
BEARINGS = st.floats(0, 359.5)
ORIGIN = np.array([5.0, 55.0])


def create_reports(times_s, positions, knots, course_deg):
    columns = np.broadcast_arrays(
        times_s, 227000001, *np.transpose(positions), knots, course_deg, 0, 0, 0
    )
    return np.array(np.rec.fromarrays(columns, REPORT_DTYPE))


def simulate_straight_track(times_s, knots=12.0, course_deg=70.0, start=ORIGIN):
    distance_m = np.outer(times_s, compute_unit_vectors(course_deg)) * knots * KNOT_M_S
    return create_reports(times_s, apply_offsets(start, distance_m), knots, course_deg)


def interpolate_at_zero(reports):
    tracks = Tracks(reports, 0)
    return interpolate_tracks(tracks, np.zeros(len(tracks)))


@given(POSITIONS, BEARINGS, st.floats(0, 2000))
def test_offsets_agree_with_geodesic(origin, bearing_deg, metres):
    position = np.array(WGS84.fwd(*origin, bearing_deg, metres)[:2])
    offset = compute_offsets_m(origin, position)
    assert offset == pytest.approx(compute_unit_vectors(bearing_deg) * metres, abs=3)
    assert compute_norms(compute_offsets_m(position, apply_offsets(origin, offset))) < 1e-3


@given(
    POSITIONS,
    st.floats(1, 40),
    BEARINGS,
    st.lists(st.integers(-10, 10), min_size=2, unique=True),
    st.sampled_from([1, np.nan]),
)
@settings(max_examples=30)
def test_straight_track_is_interpolated_from_any_reports(start, knots, course_deg, steps, speeds):
    reports = simulate_straight_track(np.array(steps) * 30.0, knots, course_deg, start)
    reports["sog_kn"] *= speeds
    states = interpolate_at_zero(reports)
    assert compute_norms(compute_offsets_m(start, states.lonlat[0])) < 20
    assert states.velocity_m_s[0] == pytest.approx(
        compute_unit_vectors(course_deg) * knots * KNOT_M_S, abs=0.2
    )


@pytest.mark.parametrize("times_s", [(-90, 90), (-40, 140)])
def test_turning_track_is_interpolated_on_its_arc(times_s):
    speed_m_s, radius_m = 8, 1500
    course_deg = np.degrees(np.array(times_s) * speed_m_s / radius_m) % 360
    positions = apply_offsets(
        ORIGIN, radius_m * (compute_unit_vectors(course_deg - 90) + np.array([1, 0]))
    )
    states = interpolate_at_zero(
        create_reports(times_s, positions, speed_m_s / KNOT_M_S, course_deg)
    )
    assert (
        compute_norms(compute_offsets_m(ORIGIN, states.lonlat[0])) < 20
    )  # the chord is over 100 m off


def test_position_error_covers_a_detour_that_the_velocities_do_not_explain():
    reports = simulate_straight_track([-90, 90], knots=0)
    reports["lat"][1] += 600 / 111e3
    assert 150 < interpolate_at_zero(reports).position_error_m[0] < 300


def test_position_error_grows_with_report_age():
    errors_m = [
        interpolate_at_zero(simulate_straight_track([-age_s])).position_error_m[0]
        for age_s in (10, 180, 900, 3000)
    ]
    assert errors_m == sorted(errors_m)
    assert errors_m[0] < 10 < 1000 < errors_m[-1]


@pytest.mark.parametrize("jump_m", [3000, 40_000])
def test_position_outliers_are_dropped(jump_m):
    reports = simulate_straight_track([-540, -360, -180, 1, 180, 360])
    reports["lat"][reports["time_s"] == 1] += jump_m / 111e3
    assert compute_norms(
        compute_offsets_m(ORIGIN, interpolate_at_zero(reports).lonlat)
    ) == pytest.approx([0], abs=10)


def test_shared_mmsi_gives_separate_tracks():
    there, times_s = ORIGIN + 0.5, np.arange(-300, 301, 60)
    states = interpolate_at_zero(
        np.concatenate(
            [simulate_straight_track(times_s), simulate_straight_track(times_s + 7, start=there)]
        )
    )
    assert np.sort(states.lonlat, axis=0) == pytest.approx(np.array([ORIGIN, there]), abs=1e-4)


@given(
    st.lists(
        st.tuples(st.integers(1, 3), st.integers(-900, 900), st.sampled_from([0, 0.01, 0.3, 1])),
        min_size=1,
    )
)
@settings(max_examples=20)
def test_tracks_are_finite_and_independent_between_mmsis(rows):
    mmsi, times_s, jumps_deg = np.array(rows).T
    reports = simulate_straight_track(times_s)
    reports["mmsi"], reports["lat"] = mmsi, reports["lat"] + jumps_deg
    alone = [interpolate_at_zero(reports[mmsi == one]).lonlat for one in np.unique(mmsi)]
    assert all(len(positions) and np.isfinite(positions).all() for positions in alone)
    assert interpolate_at_zero(reports).lonlat == pytest.approx(np.vstack(alone))


@pytest.mark.parametrize("per_knot", [10, 1.852, 0])
def test_inconsistent_speeds_are_replaced(per_knot):
    reports = simulate_straight_track(np.arange(-900, 901, 180), knots=9)
    reports["sog_kn"] *= per_knot
    assert compute_norms(interpolate_at_zero(reports).velocity_m_s) == pytest.approx(
        [9 * KNOT_M_S], abs=0.1
    )


@given(BEARINGS)
def test_only_cross_track_motion_shifts_signature(track_deg):
    ahead, receding, approaching = compute_unit_vectors(track_deg + np.array([0, 90, 270]))
    shifts_m = compute_azimuth_shift_m(
        5 * np.array([ahead, receding, approaching]), np.full(3, track_deg), 70
    )
    assert shifts_m == pytest.approx([0, -350, 350], abs=1e-6)
