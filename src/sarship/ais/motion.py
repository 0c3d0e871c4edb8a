"""Track interpolation, and the azimuth shift of a moving vessel in a SAR image."""

from typing import NamedTuple

import numpy as np

from sarship.ais.geometry import (
    apply_offsets,
    compute_norms,
    compute_offsets_m,
    compute_unit_vectors,
)
from sarship.ais.schema import KNOT_M_S
from sarship.ais.segmentation import STATIONARY_SPEED_KN
from sarship.ais.tracks import MIN_MOVING_SPEED_M_S, Tracks
from sarship.core.arrays import Bools, Floats, Ints
from sarship.geo.acquisition import ViewingGeometry
from sarship.geo.nominal_geometry import estimate_track_directions_deg

#: The baseline of a velocity derived from positions. Rounding lengthens it.
_BASELINE_S, _BASELINE_S_PER_M = 60, 1
_UNKNOWN_SPEED_ERROR_M_S, _SPEED_NOISE_M_S = 3.0, 0.2
# Error model of dead reckoning: drift, course error, turning, and getting under way.
_DRIFT_M_S, _COURSE_ERROR_RAD, _TURN_TIME_S, _DEPARTURE_M_S2 = 0.05, 0.04, 15_000, 4e-5

#: Azimuth shift per m/s of cross-track ground speed, in the middle of Sentinel-1's IW swath.
_NOMINAL_SHIFT_FACTOR_S = 72.0
_AZIMUTH_ERROR_M = 30
_RELATIVE_SHIFT_ERROR, _NOMINAL_RELATIVE_SHIFT_ERROR = 0.1, 0.3
# An exported image has one time for all lines, and is seldom geocoded at sea level.
_EXPORT_TIME_ERROR_S, _EXPORT_POSITION_ERROR_M = 15, 60


class VesselStates(NamedTuple):
    """One row per track. Vectors are (east, north), and errors are standard deviations."""

    lonlat: Floats
    velocity_m_s: Floats
    position_error_m: Floats
    velocity_error_m_s: Floats
    time_error_s: Floats
    #: The time to the nearest report.
    age_s: Floats

    @property
    def is_moving(self) -> Bools:
        return compute_norms(self.velocity_m_s) > MIN_MOVING_SPEED_M_S

    @property
    def total_error_m(self) -> Floats:
        """The position error, with the effect of rounded timestamps."""
        return np.hypot(self.position_error_m, self.time_error_s * compute_norms(self.velocity_m_s))


class ImagePositions(NamedTuple):
    """The predicted position of each track's signature, in one viewing geometry."""

    lonlat: Floats
    #: (tracks, 2, 2), of (east, north).
    covariance_m2: Floats


def interpolate_tracks(tracks: Tracks, times_s: Floats) -> VesselStates:
    """Estimate each track's state at its time, by dead reckoning outside its interval."""
    a, b = tracks.find_bracketing_reports(times_s)
    since_s, until_s = times_s - tracks.time_s[a], tracks.time_s[b] - times_s
    gap_s = tracks.time_s[b] - tracks.time_s[a]
    weight = np.divide(since_s, gap_s, out=np.zeros(len(a)), where=gap_s > 0)
    (a_m_s, a_error), (b_m_s, b_error) = (
        _estimate_velocity(tracks, a),
        _estimate_velocity(tracks, b),
    )

    # Dead reckoning from both reports, as offsets from the earlier one.
    leg_m = compute_offsets_m(tracks.lonlat[a], tracks.lonlat[b])
    forward_m, backward_m = a_m_s * since_s[:, None], leg_m - b_m_s * until_s[:, None]
    reckoned_m = forward_m + (backward_m - forward_m) * weight[:, None]
    # The mean of that and the linear interpolation is exact for constant acceleration.
    offset_m = np.where(gap_s[:, None] > 0, (reckoned_m + leg_m * weight[:, None]) / 2, reckoned_m)

    horizon_s, gap_weight = np.abs(since_s) * (1 - weight), weight * (1 - weight)
    speed_m_s = np.maximum(compute_norms(a_m_s), compute_norms(b_m_s))
    error_m_s = speed_m_s * (_COURSE_ERROR_RAD + horizon_s / _TURN_TIME_S)
    error_m_s += _DEPARTURE_M_S2 * horizon_s + a_error + (b_error - a_error) * weight
    disagreement_m = gap_weight * compute_norms(backward_m - forward_m)
    reckoning_error_m = horizon_s * (_DRIFT_M_S + error_m_s) + disagreement_m
    rounding_m = np.maximum(tracks.position_error_m[a], tracks.position_error_m[b])
    return VesselStates(
        lonlat=apply_offsets(tracks.lonlat[a], offset_m),
        velocity_m_s=a_m_s + (b_m_s - a_m_s) * weight[:, None],
        position_error_m=np.hypot(reckoning_error_m, rounding_m),
        velocity_error_m_s=_SPEED_NOISE_M_S + error_m_s + gap_weight * compute_norms(b_m_s - a_m_s),
        time_error_s=np.maximum(tracks.time_error_s[a], tracks.time_error_s[b]) / np.sqrt(3),
        age_s=np.abs([since_s, until_s]).min(axis=0),
    )


def _estimate_velocity(tracks: Tracks, indices: Ints) -> tuple[Floats, Floats]:
    """Return the velocity at one report per track, and its error if derived from positions."""
    time_s, time_error_s = tracks.time_s[indices], tracks.time_error_s[indices]
    rounding_m = tracks.position_error_m[indices]
    half_baseline_s = _BASELINE_S / 2 + 2 * time_error_s + _BASELINE_S_PER_M * rounding_m
    first = tracks.find_bracketing_reports(time_s - half_baseline_s)[0]
    last = tracks.find_bracketing_reports(time_s + half_baseline_s)[1]
    duration_s = tracks.time_s[last] - tracks.time_s[first]
    duration_s[duration_s < half_baseline_s / 3] = np.inf
    derived_m_s = compute_offsets_m(tracks.lonlat[first], tracks.lonlat[last]) / duration_s[:, None]
    error_m_s = compute_norms(derived_m_s) * (_COURSE_ERROR_RAD + time_error_s / duration_s)
    error_m_s += rounding_m / duration_s
    error_m_s[np.isinf(duration_s)] = _UNKNOWN_SPEED_ERROR_M_S
    reported_m_s = tracks.velocity_m_s[indices]
    is_missing = np.isnan(reported_m_s[:, 0])
    return np.where(is_missing[:, None], derived_m_s, reported_m_s), error_m_s * is_missing


def get_speeds_and_courses(
    tracks: Tracks, states: VesselStates, times_s: Floats
) -> tuple[Floats, Floats]:
    """Return knots and degrees from the nearest report, or else from positions; NaN if unknown."""
    a, b = tracks.find_bracketing_reports(times_s)
    nearest = tracks.reports[
        np.where(times_s - tracks.time_s[a] < tracks.time_s[b] - times_s, a, b)
    ]
    derived_kn = compute_norms(states.velocity_m_s) / KNOT_M_S
    derived_kn[states.velocity_error_m_s >= _UNKNOWN_SPEED_ERROR_M_S] = np.nan
    derived_deg = np.degrees(np.arctan2(*states.velocity_m_s.T)).round(1) % 360
    derived_deg[~(derived_kn >= STATIONARY_SPEED_KN)] = np.nan
    speed_kn = np.where(np.isnan(nearest["sog_kn"]), derived_kn, nearest["sog_kn"])
    course_deg = np.where(np.isnan(nearest["cog_deg"]), derived_deg, nearest["cog_deg"])
    return speed_kn, np.where(speed_kn < STATIONARY_SPEED_KN, np.nan, course_deg)


def compute_azimuth_shift_m(
    velocity_m_s: Floats, track_deg: Floats, shift_factor_s: Floats | float
) -> Floats:
    """Return the shift along the flight direction, which is negative for a receding vessel."""
    return -shift_factor_s * np.vecdot(velocity_m_s, compute_unit_vectors(track_deg + 90))


def predict_image_positions(
    states: VesselStates, viewing: ViewingGeometry | None
) -> list[ImagePositions]:
    """Return one prediction, or one per orbit direction if `viewing` is unknown."""
    if viewing is not None:
        incidence = np.radians(viewing.incidence_deg)
        factor_s = viewing.slant_range_m / viewing.speed_m_s * np.sin(incidence)
        return [_apply_shift(states, viewing.track_deg, factor_s, _RELATIVE_SHIFT_ERROR)]
    states = states._replace(
        position_error_m=np.hypot(states.position_error_m, _EXPORT_POSITION_ERROR_M),
        time_error_s=np.hypot(states.time_error_s, _EXPORT_TIME_ERROR_S),
    )
    return [
        _apply_shift(states, track_deg, _NOMINAL_SHIFT_FACTOR_S, _NOMINAL_RELATIVE_SHIFT_ERROR)
        for track_deg in estimate_track_directions_deg(states.lonlat[:, 1])
    ]


def _apply_shift(
    states: VesselStates, track_deg: Floats, factor_s: Floats | float, relative_error: float
) -> ImagePositions:
    azimuth = compute_unit_vectors(track_deg)
    shift_m = compute_azimuth_shift_m(states.velocity_m_s, track_deg, factor_s)
    azimuth_variance_m2 = _AZIMUTH_ERROR_M**2 + (relative_error * shift_m) ** 2
    azimuth_variance_m2 += (factor_s * states.velocity_error_m_s) ** 2
    covariance_m2 = (
        states.position_error_m[:, None, None] ** 2 * np.eye(2)
        + _compute_covariance(azimuth_variance_m2, azimuth)
        + _compute_covariance(states.time_error_s**2, states.velocity_m_s)
    )
    return ImagePositions(apply_offsets(states.lonlat, azimuth * shift_m[:, None]), covariance_m2)


def _compute_covariance(variance: Floats, vectors: Floats) -> Floats:
    return variance[:, None, None] * vectors[:, :, None] * vectors[:, None, :]
