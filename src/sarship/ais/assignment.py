"""Maximum-likelihood one-to-one assignment of tracks to detections."""

from collections import defaultdict
from collections.abc import Sequence
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from sarship.ais.geometry import compute_norms, compute_offsets_m, compute_unit_vectors
from sarship.ais.motion import ImagePositions, VesselStates
from sarship.ais.tracks import MIN_MOVING_SPEED_M_S
from sarship.core.arrays import Bools, Floats, Ints
from sarship.core.records import Detection
from sarship.geo.neighbours import find_neighbours

#: A track with a larger position error is never matched.
MAX_POSITION_ERROR_M = 1000

_DETECTION_ERROR_M = 40
#: The antenna's offset from the hull's centre, as a fraction of the length.
_ANTENNA_ERROR_FRACTION = 0.25
_DEFAULT_LENGTH_M, _MAX_LENGTH_M = 100, 460
_GATE_SIGMAS = 5
# Costs are negative log-likelihoods, with 0 for an exact match to a current report.
_UNMATCHED_COST, _NON_VESSEL_COST, _LENGTH_COST, _HEADING_COST = 9.0, 4.0, 3.0, 1.0
# An unmatched track may explain a detection within this radius. The minima exceed the residuals
# of well-located ships in OpenSARShip, which reach 254 m when stationary and 655 m when moving.
_AMBIGUITY_SIGMAS, _MAX_AMBIGUITY_RADIUS_M = 3, 15_000
_MIN_STATIONARY_AMBIGUITY_RADIUS_M, _MIN_MOVING_AMBIGUITY_RADIUS_M = 400, 700
# The cost difference that decides between two detections: odds of 7 to 1 for a precise prediction,
# and 50 to 1 for an imprecise one, which is more likely to fall on another ship by chance.
_DECISIVE_COST, _IMPRECISE_DECISIVE_COST, _MAX_PRECISE_SIGMA_M = 2.0, 4.0, 150


class CandidatePairs(NamedTuple):
    track_indices: Ints
    detection_indices: Ints
    distance_m: Floats
    #: Infinite outside the gate.
    cost: Floats
    #: Whether the track, if it stays unmatched, may explain the detection.
    is_plausible: Bools
    #: The maximum of the declared and the measured length.
    length_m: Floats
    #: The standard deviation of the predicted position.
    sigma_m: Floats


def find_candidate_pairs(
    detections: Sequence[Detection],
    detection_lonlat: Floats,
    states: VesselStates,
    declared_lengths_m: Floats,
    predicted: ImagePositions,
) -> CandidatePairs:
    """Score each track against the nearby detections. An unknown declared length is NaN."""
    sigma_m = np.sqrt(np.trace(predicted.covariance_m2, axis1=1, axis2=2))
    radius_m = _GATE_SIGMAS * (sigma_m + _ANTENNA_ERROR_FRACTION * _MAX_LENGTH_M)
    radius_m = radius_m.clip(_MIN_MOVING_AMBIGUITY_RADIUS_M, _MAX_AMBIGUITY_RADIUS_M)
    neighbours = find_neighbours(predicted.lonlat, detection_lonlat, radius_m)
    track = np.repeat(np.arange(len(neighbours)), [len(indices) for indices in neighbours])
    detection = np.concatenate(neighbours)
    measurements = np.array([(row.length_m, row.heading_deg) for row in detections], float)
    measured_m, heading_deg = measurements.reshape(-1, 2)[detection].T
    length_m = np.nan_to_num(np.fmax(declared_lengths_m[track], measured_m), nan=_DEFAULT_LENGTH_M)
    variance_m2 = _DETECTION_ERROR_M**2 + (_ANTENNA_ERROR_FRACTION * length_m) ** 2
    covariance_m2 = predicted.covariance_m2[track] + variance_m2[:, None, None] * np.eye(2)
    residual_m = compute_offsets_m(predicted.lonlat[track], detection_lonlat[detection])
    whitened = np.linalg.solve(covariance_m2, residual_m[..., None])[..., 0]
    mahalanobis_squared, distance_m = np.vecdot(residual_m, whitened), compute_norms(residual_m)
    length_mismatch = compute_length_mismatch(declared_lengths_m[track], measured_m)
    cost = (
        3 * np.log1p(mahalanobis_squared / 4)  # Student's t, since vessels turn between reports
        + np.log(np.sqrt(np.linalg.det(covariance_m2)) / _DETECTION_ERROR_M**2 / 2).clip(0)
        + _LENGTH_COST * length_mismatch
        + _HEADING_COST * _compute_heading_mismatch(states.velocity_m_s[track], heading_deg)
        + _NON_VESSEL_COST * np.array([row.label != "ship" for row in detections])[detection]
    )
    cost[mahalanobis_squared > _GATE_SIGMAS**2] = np.inf
    cost[states.total_error_m[track] > MAX_POSITION_ERROR_M] = np.inf
    min_radius_m = np.where(
        states.is_moving, _MIN_MOVING_AMBIGUITY_RADIUS_M, _MIN_STATIONARY_AMBIGUITY_RADIUS_M
    )
    ambiguity_radius_m = np.maximum(_AMBIGUITY_SIGMAS * sigma_m, min_radius_m)[track]
    is_plausible = np.isfinite(cost) | ((distance_m <= ambiguity_radius_m) & (length_mismatch < 1))
    return CandidatePairs(
        track, detection, distance_m, cost, is_plausible, length_m, sigma_m[track]
    )


def compute_length_mismatch(declared_m: Floats, measured_m: Floats) -> Floats:
    """Return 0 to 1. The constant term allows for SAR overestimating small vessels."""
    tolerance_m = 50 + 0.5 * np.minimum(declared_m, measured_m)
    return np.nan_to_num(((measured_m - declared_m) / tolerance_m) ** 2).clip(0, 1)


def _compute_heading_mismatch(velocity_m_s: Floats, heading_deg: Floats) -> Floats:
    """Return 0 to 1; 0 for a slow vessel, whose heading is independent of its course."""
    speed_m_s = compute_norms(velocity_m_s)
    lateral_m_s = np.vecdot(velocity_m_s, compute_unit_vectors(heading_deg + 90))
    sine = lateral_m_s / speed_m_s.clip(MIN_MOVING_SPEED_M_S)
    return np.where(speed_m_s < MIN_MOVING_SPEED_M_S, 0, np.nan_to_num(sine**2))


def assign_pairs(pairs: CandidatePairs) -> Ints:
    """Return the indices of the pairs that minimise the total cost."""
    costs: defaultdict[int, dict[int, float]] = defaultdict(dict)
    pair_indices = {}
    # In descending order of cost, so that the cheaper of two viewing geometries is kept.
    for index in np.argsort(pairs.cost, kind="stable")[::-1].tolist():
        if (cost := float(pairs.cost[index])) < _UNMATCHED_COST:
            track, detection = int(pairs.track_indices[index]), int(pairs.detection_indices[index])
            costs[track] |= {detection: cost, ~track: _UNMATCHED_COST}  # ~track: a dummy column
            pair_indices[track, detection] = index
    assignment = sorted(_solve_assignment(costs).items())
    return np.array([pair_indices[pair] for pair in assignment if pair[1] >= 0], int)


def find_contested_pairs(pairs: CandidatePairs, assigned: Ints, track_count: int) -> Bools:
    """Find the pairs that are nearly as likely as the assigned pair of their track."""
    assigned_costs = np.full(track_count, -np.inf)
    assigned_costs[pairs.track_indices[assigned]] = pairs.cost[assigned]
    margin = np.where(
        pairs.sigma_m > _MAX_PRECISE_SIGMA_M, _IMPRECISE_DECISIVE_COST, _DECISIVE_COST
    )
    return pairs.cost < assigned_costs[pairs.track_indices] + margin


def _solve_assignment(costs: dict[int, dict[int, float]]) -> dict[int, int]:
    """Assign a column to every row of a sparse matrix by shortest augmenting paths.

    SciPy has this algorithm, but importing it takes longer than loading and matching a log.
    """
    potentials: defaultdict[int, float] = defaultdict(float)
    column_by_row: dict[int, int] = {}
    row_by_column: dict[int, int] = {}
    for root in sorted(costs):
        heap: list[tuple[float, int, int]] = []
        settled: dict[int, tuple[float, int]] = {}
        row, base = root, 0.0
        while True:  # Dijkstra's search over reduced costs, up to the first free column
            for column, cost in costs[row].items():
                heappush(heap, (base + cost - potentials[column], column, row))
            while heap[0][1] in settled:
                heappop(heap)
            distance, column, row = heappop(heap)
            settled[column] = distance, row
            if column not in row_by_column:
                break
            row = row_by_column[column]
            base = distance - costs[row][column] + potentials[column]
        for settled_column, (settled_distance, _) in settled.items():
            potentials[settled_column] += settled_distance - distance
        while root not in column_by_row:
            row = row_by_column[column] = settled[column][1]
            column_by_row[row], column = column, column_by_row.get(row, column)
    return column_by_row
