"""The tracks around one acquisition, with the rounding and speed units of their log inferred."""

import numpy as np

from sarship.ais.geometry import compute_norms, compute_offsets_m
from sarship.ais.schema import KNOT_M_S
from sarship.ais.segmentation import (
    POSITION_JITTER_M,
    compute_velocities_m_s,
    find_reversals,
    find_run_starts,
    get_lonlat,
    measure_reckoning_errors,
    segment_reports,
)
from sarship.ais.vessels import find_vessel_mmsis
from sarship.core.arrays import Array, Bools, Floats, Ints

MIN_MOVING_SPEED_M_S = 2

#: Exceeds any track's duration, so that one sorted key encodes the track and the time.
_TRACK_KEY_STRIDE_S = 1_200_000
_MAX_AMBIGUOUS_AGE_S = 600

# Fine grids are inferred per position, since logs mix sources; each comes with a subdivision.
_FINE_GRIDS_DEG = (0.001, 0.001), (1 / 600, 1 / 600), (0.01, 0.001), (1 / 60, 1 / 600)
_COARSE_GRIDS_DEG = 0.01, 0.05, 0.1, 0.25, 1
_GRID_TOLERANCE_DEG, _MIN_COARSE_FRACTION = 1e-5, 0.9
#: Standard deviation per degree of grid spacing, between those of rounding and truncation.
_GRID_ERROR_M_PER_DEG = 0.4 * 111_000

#: Tenths of a knot (MarineTraffic and raw AIS), km/h and m/s, per knot.
_SPEED_UNIT_FACTORS, _UNIT_TOLERANCE = (10, 1.852, KNOT_M_S), 0.1
_MAX_SPEED_KN = 102.25
_MIN_LEG_S, _MAX_LEG_S = 120, 900
_INCONSISTENT_RESIDUAL_FRACTION, _INCONSISTENT_LEG_FRACTION = 0.375, 0.75
_MIN_SAMPLE_SIZE = 3


class Tracks:
    """Tracks in flat arrays. Vectors are (east, north).

    Args:
        reports: At least one report, of `REPORT_DTYPE`.
        acquisition_time_s: Epoch seconds at the scene's centre.
    """

    def __init__(self, reports: Array, acquisition_time_s: float) -> None:
        reports = reports.take(np.lexsort((reports["time_s"], reports["mmsi"])))
        reports["position_error_m"] = reports["position_error_m"].clip(_infer_rounding_m(reports))
        reports["sog_kn"] /= _infer_speed_unit(reports)
        reports["sog_kn"][reports["sog_kn"] > _MAX_SPEED_KN] = np.nan
        kept, self.track_ids = segment_reports(reports, acquisition_time_s)
        self._dropped, reports = np.delete(reports, kept), reports.take(kept)
        self._acquisition_time_s = acquisition_time_s

        # Per track.
        self.first_indices = find_run_starts(self.track_ids)
        self.last_indices: Ints = np.r_[self.first_indices[1:], len(reports)] - 1
        self.mmsi: Ints = reports["mmsi"][self.first_indices]
        self.is_vessel = find_vessel_mmsis(self.mmsi)

        # Per report, sorted by track and time.
        is_inconsistent = _find_inconsistent_velocities(reports, self.track_ids)[self.track_ids]
        reports["sog_kn"][is_inconsistent] = reports["cog_deg"][is_inconsistent] = np.nan
        self.reports = reports
        self.time_s: Floats = reports["time_s"]
        self.time_error_s: Floats = reports["time_error_s"].astype(float)
        self.position_error_m: Floats = reports["position_error_m"].astype(float)
        self.lonlat, self.velocity_m_s = get_lonlat(reports), compute_velocities_m_s(reports)
        self._keys = self._compute_keys(self.track_ids, self.time_s)

    def __len__(self) -> int:
        return len(self.first_indices)

    def find_bracketing_reports(self, times_s: Floats | float) -> tuple[Ints, Ints]:
        """Return each track's last report at or before a time, and its first at or after it.

        Outside a track's interval, both indices are those of the nearest report.
        """
        keys = self._compute_keys(np.arange(len(self)), times_s)
        before, after = self._keys.searchsorted(keys, "right") - 1, self._keys.searchsorted(keys)
        limits = self.first_indices, self.last_indices
        return before.clip(*limits), after.clip(*limits)

    def _compute_keys(self, track_ids: Ints, time_s: Floats | float) -> Floats:
        return track_ids * _TRACK_KEY_STRIDE_S + (time_s - self._acquisition_time_s)

    def get_name_hash(self, track: int) -> int:
        """Return the most frequent `name_hash` of a track's reports."""
        hashes = self.reports["name_hash"][self.first_indices[track] : self.last_indices[track] + 1]
        values, counts = np.unique(hashes, return_counts=True)
        return int(values[counts.argmax()])

    def split_ambiguous_reports(self) -> Tracks | None:
        """Return a track for each recent report that may be from a second vessel with its MMSI."""
        is_ambiguous = find_reversals(self.reports, self.track_ids)
        _, is_excessive = measure_reckoning_errors(self.reports[:-1], self.reports[1:])
        legs = np.flatnonzero(is_excessive & (np.diff(self.track_ids) == 0))
        is_ambiguous[np.r_[legs, legs + 1]] = True
        reports = np.concatenate([self._dropped, self.reports[is_ambiguous]])
        reports = reports[abs(reports["time_s"] - self._acquisition_time_s) <= _MAX_AMBIGUOUS_AGE_S]
        reports["mmsi"] = -(2**40) - np.arange(len(reports))
        return Tracks(reports, self._acquisition_time_s) if len(reports) else None


def _infer_rounding_m(reports: Array) -> Floats:
    """Return each position's standard deviation due to rounding."""

    def find_multiples(degrees: Floats, step_deg: float) -> Bools:
        return np.abs(degrees - np.round(degrees / step_deg) * step_deg) < _GRID_TOLERANCE_DEG

    lonlat, grid_deg = get_lonlat(reports), np.zeros(len(reports))
    distinct = np.unique(lonlat @ [1, 1j]).view(float).reshape(-1, 2)
    for steps_deg in _FINE_GRIDS_DEG:
        count, subdivision_count = (find_multiples(distinct, s).all(1).sum() for s in steps_deg)
        if count >= max(min(2, len(distinct)), subdivision_count / 2):
            grid_deg[find_multiples(lonlat, steps_deg[0]).all(axis=1)] = steps_deg[0]
    for degrees in lonlat.T:  # a fixed number of significant digits rounds each axis differently
        values = np.unique(degrees)
        for step_deg in _COARSE_GRIDS_DEG if len(values) >= _MIN_SAMPLE_SIZE else ():
            if find_multiples(values, step_deg).mean() >= _MIN_COARSE_FRACTION:
                grid_deg = np.maximum(grid_deg, step_deg * find_multiples(degrees, step_deg))
    return _GRID_ERROR_M_PER_DEG * grid_deg


def _select_legs(reports: Array, group_ids: Ints) -> tuple[Ints, Ints, Floats, Floats]:
    """Return the start, end, offset and duration of legs that can test a reported velocity."""
    is_boundary = np.diff(reports["time_s"] // _MIN_LEG_S, prepend=0) != 0
    boundaries = np.flatnonzero(is_boundary | (np.diff(group_ids, prepend=0) != 0))
    start, end = boundaries[:-1], boundaries[1:]
    duration_s = reports["time_s"][end] - reports["time_s"][start]
    is_testable = (group_ids[start] == group_ids[end]) & (duration_s < _MAX_LEG_S)
    is_testable &= duration_s > reports["time_error_s"][start]
    start, end, lonlat = start[is_testable], end[is_testable], get_lonlat(reports)
    return start, end, compute_offsets_m(lonlat[start], lonlat[end]), duration_s[is_testable]


def _get_min_leg_m(reports: Array) -> Floats:
    return 2 * POSITION_JITTER_M + 8 * reports["position_error_m"]


def _infer_speed_unit(reports: Array) -> float:
    """Return the number of the log's speed units per knot."""
    start, end, leg_m, duration_s = _select_legs(reports, reports["mmsi"])
    reported_m = (reports["sog_kn"][start] + reports["sog_kn"][end]) / 2 * KNOT_M_S * duration_s
    is_moving = (compute_norms(leg_m) > _get_min_leg_m(reports[start])) & (reported_m > 0)
    if is_moving.sum() < _MIN_SAMPLE_SIZE:
        return 1
    ratio = np.median(reported_m[is_moving] / compute_norms(leg_m[is_moving]))
    return next((f for f in _SPEED_UNIT_FACTORS if abs(ratio / f - 1) < _UNIT_TOLERANCE), 1)


def _find_inconsistent_velocities(reports: Array, track_ids: Ints) -> Bools:
    """Find the tracks whose positions contradict their reported speeds or courses."""
    start, end, leg_m, duration_s = _select_legs(reports, track_ids)
    velocity_m_s = compute_velocities_m_s(reports)
    reported_m = (velocity_m_s[start] + velocity_m_s[end]) / 2 * duration_s[:, None]
    length_m = np.maximum(compute_norms(leg_m), compute_norms(reported_m))
    is_testable = length_m > _get_min_leg_m(reports[start])
    is_failure = compute_norms(leg_m - reported_m) > _INCONSISTENT_RESIDUAL_FRACTION * length_m
    leg_counts, failure_counts = (
        np.bincount(track_ids[start[mask]], minlength=track_ids[-1] + 1)
        for mask in (is_testable, is_testable & is_failure)
    )
    return (failure_counts > 1) & (failure_counts > _INCONSISTENT_LEG_FRACTION * leg_counts)
