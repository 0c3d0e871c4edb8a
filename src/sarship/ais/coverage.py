"""Inference of a log's coverage from the vessels in it, since a log does not state its coverage."""

import numpy as np

from sarship.ais.geometry import Footprint, compute_norms, compute_offsets_m, compute_unit_vectors
from sarship.ais.tracks import MIN_MOVING_SPEED_M_S, Tracks
from sarship.core.arrays import Bools, Floats, Ints
from sarship.geo.neighbours import find_neighbours

#: The approximate range of a terrestrial receiver.
RECEIVER_RANGE_M = 40_000
#: A vessel without a report for this long may have left the coverage.
MAX_REPORT_AGE_S = 900

_MAX_REPORTING_INTERVAL_S = 180  # that of a vessel at anchor
_MAX_EXTRAPOLATION_M = 5000
_BOUNDARY_TRACK_COUNT = 4
_DIRECTIONS = compute_unit_vectors(np.arange(0, 360, 22.5))
#: Above this probability that a broadcasting vessel has no report, a log is too sparse.
_MAX_ABSENCE_PROBABILITY = 1e-4
_MAX_SINGLE_REPORT_FRACTION = 0.25
_PRIOR_TRACK_COUNT = 0.25
# A moving vessel is overdue after this many median intervals, and this many seconds.
_OVERDUE_INTERVALS, _MIN_OVERDUE_S = 3, 600
_MAX_EXTRAPOLATION_S, _SAMPLING_INTERVAL_S = 1800, 120
_GAP_CELL_M, _MAX_GAP_DISTANCE_M, _MIN_GAP_TRACKS = 1000, 20_000, 2


def find_reference_tracks(tracks: Tracks, footprint: Footprint) -> Bools:
    """Find the tracks that span the acquisition and at least one full reporting interval."""

    def find_received_tracks(start_s: float, end_s: float) -> Bools:
        is_inside = (tracks.time_s >= start_s) & (tracks.time_s <= end_s)
        return np.logical_or.reduceat(is_inside, tracks.first_indices)

    duration_s = tracks.time_s[tracks.last_indices] - tracks.time_s[tracks.first_indices]
    return (
        tracks.is_vessel
        & (duration_s >= _MAX_REPORTING_INTERVAL_S)
        & (tracks.time_error_s[tracks.first_indices] <= MAX_REPORT_AGE_S)
        & find_received_tracks(footprint.start_s - MAX_REPORT_AGE_S, footprint.end_s)
        & find_received_tracks(footprint.start_s, footprint.end_s + MAX_REPORT_AGE_S)
    )


def compute_coverage_mask(lonlat: Floats, tracks: Tracks, footprint: Footprint) -> Bools:
    """Test whether each point is inside the expanded convex hull of the nearby reference tracks.

    A log clipped to a box or by receiver range has a boundary that many tracks reach and none
    cross. Where the outermost tracks are far apart instead, the hull is expanded by their spacing.
    """
    is_reference = find_reference_tracks(tracks, footprint)
    if not is_reference.any() or not len(lonlat):
        return np.zeros(len(lonlat), bool)
    # In this projection meridians and parallels are straight, like the sides of a clipping box.
    reports_m = compute_offsets_m(footprint.centre_lonlat, tracks.lonlat)
    points_m = compute_offsets_m(footprint.centre_lonlat, lonlat) @ _DIRECTIONS.T
    extents = [np.maximum.reduceat(reports_m @ axis, tracks.first_indices) for axis in _DIRECTIONS]
    extents_m = np.column_stack(extents)[is_reference]
    latest = tracks.find_bracketing_reports(footprint.centre_time_s)[0][is_reference]
    neighbours = find_neighbours(lonlat, tracks.lonlat[latest], RECEIVER_RANGE_M)
    is_covered = [
        len(nearby) > 0 and (point_m <= _estimate_boundary_m(extents_m[nearby])).all()
        for point_m, nearby in zip(points_m, neighbours, strict=True)
    ]
    # All the tracks together locate a long straight boundary more precisely than the nearby ones.
    return np.array(is_covered) & (points_m <= _estimate_boundary_m(extents_m)).all(axis=1)


def _estimate_boundary_m(extents_m: Floats) -> Floats:
    outer_m = extents_m.max(axis=0)
    if len(extents_m) < _BOUNDARY_TRACK_COUNT:
        return outer_m + _MAX_EXTRAPOLATION_M
    inner_m = np.partition(extents_m, -_BOUNDARY_TRACK_COUNT, axis=0)[-_BOUNDARY_TRACK_COUNT]
    return outer_m + np.minimum(outer_m - inner_m, _MAX_EXTRAPOLATION_M)


def find_sparse_areas(lonlat: Floats, tracks: Tracks, footprint: Footprint) -> Bools:
    """Test whether the tracks near each point are too thin to rule out a missing vessel."""
    counts = tracks.last_indices - tracks.first_indices + 1
    is_reference = find_reference_tracks(tracks, footprint)
    latest = tracks.find_bracketing_reports(footprint.centre_time_s)[0]
    is_sparse = np.zeros(len(lonlat), bool)
    for index, nearby in enumerate(
        find_neighbours(lonlat, tracks.lonlat[latest], RECEIVER_RANGE_M)
    ):
        if len(nearby := nearby[tracks.is_vessel[nearby]]):
            is_sparse[index] = (
                not is_reference[nearby].any()
                or np.mean(counts[nearby] == 1) > _MAX_SINGLE_REPORT_FRACTION
                or _estimate_absence_probability(counts[nearby]) > _MAX_ABSENCE_PROBABILITY
            )
    return is_sparse


def _estimate_absence_probability(report_counts: Ints) -> float:
    """Return P(0) of the binomial distribution with these moments, or at most Poisson's."""
    mean = report_counts.mean()
    # A few tracks can have equal counts by chance, so the estimate shrinks towards Poisson's.
    weight = len(report_counts) / (len(report_counts) + _PRIOR_TRACK_COUNT)
    loss_probability = min(weight * report_counts.var() / mean + 1 - weight, 0.999)
    return loss_probability ** (mean / (1 - loss_probability))


def find_reception_gaps(lonlat: Floats, tracks: Tracks, footprint: Footprint) -> Bools:
    """Test whether each point lies where the tracks of several vessels stop or resume.

    The evidence is the positions of overdue vessels in grid cells without any report. It counts
    if it is about as close to the point as the nearest report.
    """
    received_m = compute_offsets_m(footprint.centre_lonlat, tracks.lonlat)
    overdue_m, track_ids = _sample_overdue_positions(tracks, received_m)
    cells = [np.floor(xy_m / _GAP_CELL_M) @ [1, 2**20] for xy_m in (overdue_m, received_m)]
    is_unreceived = ~np.isin(*cells)
    overdue_m, track_ids = overdue_m[is_unreceived], track_ids[is_unreceived]
    is_in_gap = np.zeros(len(lonlat), bool)
    if not len(overdue_m):
        return is_in_gap
    received_m = received_m[np.unique(cells[1], return_index=True)[1]]
    # Vessels also become overdue by leaving the log's area, which says less about its interior.
    is_interior = (overdue_m @ _DIRECTIONS.T <= (received_m @ _DIRECTIONS.T).max(axis=0)).all(
        axis=1
    )
    for index, point_m in enumerate(compute_offsets_m(footprint.centre_lonlat, lonlat)):
        distances_m = compute_norms(overdue_m - point_m)
        nearest_m = compute_norms(received_m - point_m).min()
        is_close = distances_m <= np.where(is_interior, 2 * nearest_m + _GAP_CELL_M, nearest_m)
        is_near = distances_m <= _MAX_GAP_DISTANCE_M
        is_corroborated = len(np.unique(track_ids[is_near])) >= _MIN_GAP_TRACKS
        is_in_gap[index] = is_corroborated and (is_close & is_near).any()
    return is_in_gap


def _sample_overdue_positions(tracks: Tracks, received_m: Floats) -> tuple[Floats, Ints]:
    """Return positions and track ids inside long gaps, and beyond ends that the log outlasts."""
    time_s, first, last = tracks.time_s, tracks.first_indices, tracks.last_indices
    legs = np.flatnonzero(np.diff(tracks.track_ids) == 0)
    intervals_s = np.diff(time_s)[legs]
    median_s = np.median(intervals_s) if len(legs) else 0
    leg_m_s = (received_m[legs + 1] - received_m[legs]) / intervals_s.clip(1)[:, None]
    # An end without a reported velocity continues its last leg.
    onward_m_s, inward_m_s = np.zeros((2, *received_m.shape))
    onward_m_s[legs], inward_m_s[legs + 1] = leg_m_s, leg_m_s
    end_m_s = np.where(np.isnan(tracks.velocity_m_s), onward_m_s + inward_m_s, tracks.velocity_m_s)
    origins = np.r_[legs, last, first]
    velocities_m_s = np.r_[leg_m_s, end_m_s[last], -end_m_s[first]]
    durations_s = np.r_[
        intervals_s,
        (np.quantile(time_s[last], 0.75) - time_s[last]).clip(0, _MAX_EXTRAPOLATION_S),
        (time_s[first] - np.quantile(time_s[first], 0.25)).clip(0, _MAX_EXTRAPOLATION_S),
    ]
    is_overdue = durations_s > max(_OVERDUE_INTERVALS * median_s, _MIN_OVERDUE_S)
    is_overdue &= compute_norms(velocities_m_s) > MIN_MOVING_SPEED_M_S
    overdue = np.flatnonzero(is_overdue)
    samples_s = np.arange(1, durations_s.max() / _SAMPLING_INTERVAL_S) * _SAMPLING_INTERVAL_S
    rows, columns = np.nonzero(samples_s < durations_s[overdue, None])
    rows = overdue[rows]
    positions_m = received_m[origins[rows]] + velocities_m_s[rows] * samples_s[columns, None]
    return positions_m, tracks.track_ids[origins[rows]]
