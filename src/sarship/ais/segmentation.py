"""Segmentation of position reports into kinematically feasible tracks, with outlier removal."""

import numpy as np

from sarship.ais.geometry import compute_norms, compute_offsets_m, compute_unit_vectors
from sarship.ais.schema import KNOT_M_S
from sarship.core.arrays import Array, Bools, Floats, Ints

POSITION_JITTER_M = 200
#: Below this a vessel has no course, and its speed is noise that must not be extrapolated.
STATIONARY_SPEED_KN = 0.5

#: Receivers and providers timestamp one message differently by several seconds.
_CLOCK_JITTER_S = 10
_MAX_SPEED_M_S = 70 * KNOT_M_S
_MAX_ACCELERATION_M_S2 = 0.02
# The tolerance of dead reckoning over one leg, for ordinary manoeuvres.
_RECKONING_JITTER_M, _RECKONING_FRACTION, _RECKONING_M_S2 = 100, 0.2, 0.002
_MAX_REPORTS_TO_SEGMENT, _MAX_OPEN_SEGMENTS = 400, 16
_MIN_SECONDARY_TRACK_REPORTS = 3


def segment_reports(reports: Array, acquisition_time_s: float) -> tuple[Ints, Ints]:
    """Return the indices of the retained reports, by track and time, and their track ids.

    Splitting at infeasible jumps isolates outliers and separates vessels that share an MMSI.
    `reports` must be sorted by MMSI and time.
    """
    mmsi_ids = _number_runs(reports["mmsi"])
    segment_ids = _link_reports(reports, mmsi_ids, acquisition_time_s)
    order = np.flatnonzero(segment_ids >= 0)
    order = order[np.argsort(segment_ids[order], kind="stable")]
    reports, segment_ids = reports.take(order), _number_runs(segment_ids[order])
    is_kept = _select_segments(reports["time_s"] - acquisition_time_s, mmsi_ids[order], segment_ids)
    is_kept = is_kept[segment_ids] & ~_find_outliers(reports, segment_ids)
    return order[is_kept], _number_runs(segment_ids[is_kept])


def compute_velocities_m_s(reports: Array) -> Floats:
    """Return (east, north) along the last axis; NaN if the speed or the course is unavailable."""
    courses = compute_unit_vectors(reports["cog_deg"].astype(float))
    speed_kn = reports["sog_kn"][..., None]
    return np.where(speed_kn < STATIONARY_SPEED_KN, 0, courses * speed_kn * KNOT_M_S)


def measure_reckoning_errors(start: Array, end: Array) -> tuple[Floats, Bools]:
    """Return each leg's dead-reckoning residual, and whether that is excessive.

    The residual is NaN, and not excessive, if a velocity is unavailable.
    """
    velocity_m_s = (compute_velocities_m_s(start) + compute_velocities_m_s(end)) / 2
    duration_s = end["time_s"] - start["time_s"]
    leg_m = compute_offsets_m(get_lonlat(start), get_lonlat(end))
    residual_m = compute_norms(leg_m - velocity_m_s * duration_s[..., None])
    tolerance_m = (
        _RECKONING_JITTER_M + _get_rounding_m(start, end) + _RECKONING_M_S2 * duration_s**2
    )
    uncertain_s = _RECKONING_FRACTION * duration_s + _get_time_error_s(start, end)
    return residual_m, residual_m > tolerance_m + compute_norms(velocity_m_s) * uncertain_s


def find_reversals(reports: Array, group_ids: Ints) -> Bools:
    """Find the reports that are a detour between their neighbours, as when vessels alternate."""
    a, b, c = reports[:-2], reports[1:-1], reports[2:]
    detour_m = _measure_distances_m(a, b) + _measure_distances_m(b, c) - _measure_distances_m(a, c)
    tolerance_m = POSITION_JITTER_M + 2 * _get_rounding_m(a, c)
    tolerance_m += 2 * np.nan_to_num(b["sog_kn"]) * KNOT_M_S * _get_time_error_s(a, c)
    is_reversal = np.zeros(len(reports), bool)
    is_reversal[1:-1] = (detour_m > tolerance_m) & (group_ids[:-2] == group_ids[2:])
    return is_reversal


def get_lonlat(reports: Array) -> Floats:
    return np.stack([reports["lon"], reports["lat"]], -1).astype(float)


def find_run_starts(values: Ints) -> Ints:
    return np.flatnonzero(np.r_[True, values[1:] != values[:-1]])


def _number_runs(values: Ints) -> Ints:
    return np.r_[0, np.cumsum(values[1:] != values[:-1])]


def _measure_distances_m(start: Array, end: Array) -> Floats:
    return compute_norms(compute_offsets_m(get_lonlat(start), get_lonlat(end)))


def _get_rounding_m(start: Array, end: Array) -> Floats:
    """Return the largest effect of rounded positions on a leg's length."""
    return 2 * (start["position_error_m"] + end["position_error_m"])


def _get_time_error_s(start: Array, end: Array) -> Floats:
    return _CLOCK_JITTER_S + start["time_error_s"] + end["time_error_s"]


def _measure_legs(start: Array, end: Array) -> tuple[Floats, Floats]:
    """Return the minimum distance in metres and the maximum duration in seconds."""
    distance_m = _measure_distances_m(start, end) - POSITION_JITTER_M - _get_rounding_m(start, end)
    return distance_m, end["time_s"] - start["time_s"] + _get_time_error_s(start, end)


def _find_jumps(start: Array, end: Array) -> Bools:
    distance_m, duration_s = _measure_legs(start, end)
    return distance_m > _MAX_SPEED_M_S * duration_s


def _compute_link_costs(start: Array, end: Array, is_strict: Bools) -> Floats:
    """Return metres, or infinity for a jump or, where `is_strict`, an excessive residual."""
    residual_m, is_excessive = measure_reckoning_errors(start, end)
    cost_m = np.where(np.isnan(residual_m), _measure_distances_m(start, end), residual_m)
    return np.where(_find_jumps(start, end) | (is_strict & is_excessive), np.inf, cost_m)


def _link_reports(reports: Array, mmsi_ids: Ints, acquisition_time_s: float) -> Ints:
    """Return the index of the first report of each report's segment, or -1 if it is dropped.

    Each report extends the nearest feasible segment. The loop is vectorised over the MMSIs.
    """
    starts = find_run_starts(mmsi_ids)
    is_jump = _find_jumps(reports[:-1], reports[1:]) & (np.diff(mmsi_ids) == 0)
    # Vessels that share an MMSI within a few kilometres cause reversals but no jumps.
    reversal_counts = np.bincount(mmsi_ids, find_reversals(reports, mmsi_ids))
    is_shared = reversal_counts >= _MIN_SECONDARY_TRACK_REPORTS
    split_ids = np.union1d(mmsi_ids[1:][is_jump], np.flatnonzero(is_shared))
    segment_ids = np.where(np.isin(mmsi_ids, split_ids), -1, starts[mmsi_ids])
    earlier_counts = np.bincount(mmsi_ids, reports["time_s"] < acquisition_time_s).astype(int)
    firsts = (starts + (earlier_counts - _MAX_REPORTS_TO_SEGMENT // 2).clip(0))[split_ids]
    counts = np.r_[starts[1:], len(reports)][split_ids] - firsts
    tails = np.full((len(split_ids), _MAX_OPEN_SEGMENTS), -1)
    lengths = np.zeros_like(tails)
    for step in range(min(counts.max(initial=0), _MAX_REPORTS_TO_SEGMENT)):
        rows = np.flatnonzero(counts > step)
        indices = firsts[rows] + step
        ends = reports.take(tails[rows]), reports.take(indices)[:, None]
        costs = _compute_link_costs(*ends, is_shared[split_ids[rows], None])
        costs[tails[rows] < 0] = np.inf
        is_linked = np.isfinite(costs.min(axis=1))
        slots = rows, np.where(is_linked, costs.argmin(axis=1), lengths[rows].argmin(axis=1))
        linked_ids: Ints = segment_ids[tails[slots]]  # inlined, this takes mypy over a minute
        segment_ids[indices] = np.where(is_linked, linked_ids, indices)
        tails[slots], lengths[slots] = indices, np.where(is_linked, lengths[slots] + 1, 1)
    return segment_ids


def _select_segments(relative_s: Floats, mmsi_ids: Ints, segment_ids: Ints) -> Bools:
    """Return the mask of the segments that are tracks rather than outliers."""
    starts, lengths = find_run_starts(segment_ids), np.bincount(segment_ids)
    owners, first_s, last_s = mmsi_ids[starts], relative_s[starts], relative_s[starts + lengths - 1]
    max_lengths = np.maximum.reduceat(lengths, find_run_starts(owners))[owners]
    is_long = lengths >= np.minimum(max_lengths, _MIN_SECONDARY_TRACK_REPORTS)
    age_s = np.minimum.reduceat(np.abs(relative_s), starts)
    primary = np.lexsort((age_s, ~is_long, owners))[find_run_starts(owners)][owners]
    # Only segments that overlap in time are certain to be different vessels.
    return is_long & (first_s <= last_s[primary]) & (last_s >= first_s[primary])


def _find_outliers(reports: Array, segment_ids: Ints) -> Bools:
    """Find feasible positions that contradict the reported speed towards both neighbours."""

    def find_implausible_legs(start: Array, end: Array) -> Bools:
        distance_m, duration_s = _measure_legs(start, end)
        speed_m_s = np.maximum(start["sog_kn"], end["sog_kn"]) * KNOT_M_S
        return distance_m > (1.5 * speed_m_s + _MAX_ACCELERATION_M_S2 * duration_s) * duration_s

    is_jump = find_implausible_legs(reports[:-1], reports[1:]) & (np.diff(segment_ids) == 0)
    suspects = np.flatnonzero(is_jump[:-1] & is_jump[1:]) + 1
    is_outlier = np.zeros(len(reports), bool)
    is_outlier[suspects] = ~find_implausible_legs(reports[suspects - 1], reports[suspects + 1])
    return is_outlier
