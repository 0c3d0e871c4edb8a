"""Classification of one scene's ships. A ship is `dark` only if no other explanation applies."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from sarship.ais import coverage
from sarship.ais.store import select_reports
from sarship.ais.tracks import Tracks
from sarship.ais.traffic import SceneQuery, Traffic
from sarship.ais.truncation import is_unmatched_count_excessive
from sarship.core.arrays import Array, Bools, Ints
from sarship.core.progress import logger
from sarship.core.records import Detection, UndetectedVessel

_TIME_WINDOW_S = 3600
_MARGIN_M = coverage.RECEIVER_RANGE_M + 10_000
#: UTC offsets of coastal zones. Both signs are tested, since --time may be the local one.
_ZONE_OFFSETS_H = sorted(
    (sign * hours for hours in (*range(1, 15), 2.5, 3.5, 5.5, 6.5, 9.5, 10.5) for sign in (1, -1)),
    key=abs,
)
_OFFSET_WINDOW_S, _OFFSET_MARGIN_M = 1800, 20_000
#: Fewer matches than this may be chance.
_MIN_SIGNIFICANT_MATCHES = 3
#: Of the moving vessels, at least the first fraction match at the right time, and fewer than the
#: second at a wrong time.
_CONFIRMED_FRACTION, _REFUTED_FRACTION = 0.5, 0.25
#: AIS is mandatory from 300 gross tons, about 45 m. The rest allows for measurement error.
_MIN_AIS_CARRIAGE_LENGTH_M = 60
_MISSING_LOG_REASONS = ("outside_log_period", "outside_coverage")


def match_scene(
    query: SceneQuery, is_log_unpublished: bool
) -> tuple[list[Detection], list[UndetectedVessel]]:
    """Return the detections with their AIS fields set, and the undetected vessels."""
    traffic, has_time_mismatch = _check_time_offset(query, _load_traffic(query))
    reasons = np.full(len(query.detections), "time_mismatch", object)
    if not has_time_mismatch:
        reasons = _find_reasons(query, traffic)
        if is_log_unpublished:
            reasons[np.isin(reasons, _MISSING_LOG_REASONS)] = "log_unpublished"
        elif not (
            traffic and coverage.find_reference_tracks(traffic.tracks, query.footprint).any()
        ):
            _warn_no_coverage(query)
    rows = [
        replace(row, ais_status="unknown" if reason else "dark", ais_reason=reason or None)
        if row.label == "ship"
        else row
        for row, reason in zip(query.detections, reasons, strict=True)
    ]
    if traffic is None:
        return rows, []
    matches = traffic.label_matches()
    rows = [matches.get(index, row) for index, row in enumerate(rows)]
    return rows, traffic.list_undetected_vessels()


def _select_reports(query: SceneQuery, margin_m: float, window_s: float, offset_s: float) -> Array:
    """Return the reports around the acquisition time plus `offset_s`, with that offset removed."""
    footprint = query.footprint
    times_s = footprint.start_s - window_s, footprint.end_s + window_s, footprint.centre_time_s
    box = footprint.compute_search_box(margin_m)
    reports = select_reports(query.stores, box, *(time_s + offset_s for time_s in times_s))
    reports["time_s"] -= offset_s
    return reports


def _load_traffic(query: SceneQuery, offset_s: float = 0) -> Traffic | None:
    return _create_traffic(query, _select_reports(query, _MARGIN_M, _TIME_WINDOW_S, offset_s))


def _create_traffic(query: SceneQuery, reports: Array) -> Traffic | None:
    return Traffic(query, Tracks(reports, query.footprint.centre_time_s)) if len(reports) else None


def _find_unmatched_ships(query: SceneQuery, traffic: Traffic | None) -> Bools:
    is_unmatched = np.array([row.label == "ship" for row in query.detections], bool)
    if traffic:
        is_unmatched[traffic.pairs.detection_indices[traffic.assigned]] = False
    return is_unmatched


def _check_time_offset(query: SceneQuery, traffic: Traffic | None) -> tuple[Traffic | None, bool]:
    """Detect a log in local time or a wrong --time, which would make every moving ship dark.

    Returns:
        The traffic at the best offset if that is significant, and whether the times mismatch.
    """
    matched, expected = traffic.count_moving_vessels() if traffic else (0, 0)
    is_confirmed = matched >= max(_MIN_SIGNIFICANT_MATCHES, _CONFIRMED_FRACTION * expected)
    if is_confirmed or not _find_unmatched_ships(query, traffic).any():
        return traffic, False
    match_count = len(traffic.assigned) if traffic else 0
    best_count, offset_h = _find_best_offset(query)
    is_significant = best_count - match_count >= _MIN_SIGNIFICANT_MATCHES
    # Tracks too imprecise to match can explain the ships better than a chance offset does.
    is_unexplained = _find_unmatched_ships(query, traffic)
    is_unexplained[traffic.find_rows_near_unmatched_tracks() if traffic else []] = False
    if is_significant or (best_count > match_count and is_unexplained.any()):
        logger.warning(
            "%s: %d detections match if the AIS times are local time at an offset of UTC%+g h, "
            "and %d if they are UTC, so no ship is called dark; convert the log's times (or name "
            'their column "Time (UTC%s)"), and check that --time is in UTC',
            *(query.source, best_count, offset_h, match_count, _format_offset(offset_h)),
        )
        return _load_traffic(query, offset_h * 3600) if is_significant else traffic, True
    if expected < _MIN_SIGNIFICANT_MATCHES or matched >= _REFUTED_FRACTION * expected:
        return traffic, False
    logger.warning(
        "%s: only %d of %d moving vessels are at their AIS positions, so no ship is called dark; "
        "check that the log's times, and --time if given, are in UTC",
        *(query.source, matched, expected),
    )
    return traffic, True


def _find_best_offset(query: SceneQuery) -> tuple[int, float]:
    """Return the highest match count over `_ZONE_OFFSETS_H`, and its offset in hours."""
    window_s = max(_ZONE_OFFSETS_H) * 3600 + _OFFSET_WINDOW_S
    reports = _select_reports(query, _OFFSET_MARGIN_M, window_s, 0)
    best_score, best_offset_h = (0, 0.0), 0.0
    for offset_h in _ZONE_OFFSETS_H:
        ages_s = np.abs(reports["time_s"] - offset_h * 3600 - query.footprint.centre_time_s)
        shifted = reports[ages_s <= _OFFSET_WINDOW_S]
        shifted["time_s"] -= offset_h * 3600
        if traffic := _create_traffic(query, shifted):
            score = len(traffic.assigned), -float(traffic.pairs.cost[traffic.assigned].sum())
            if score > best_score:
                matched, expected = traffic.count_moving_vessels()
                if matched >= _REFUTED_FRACTION * expected:
                    best_score, best_offset_h = score, offset_h
    return best_score[0], best_offset_h


def _format_offset(offset_h: float) -> str:
    return f"{int(offset_h):+d}" + (":30" if offset_h % 1 else "")


def _find_reasons(query: SceneQuery, traffic: Traffic | None) -> Array:
    """Return the first `ais_reason` that applies to each unmatched ship, or "" if it is dark."""
    reasons, footprint = np.full(len(query.detections), "", object), query.footprint
    is_pending = _find_unmatched_ships(query, traffic)

    def assign_reason(reason: str, indices: Ints | slice = slice(None)) -> None:
        reasons[indices] = np.where(is_pending[indices], reason, reasons[indices])
        is_pending[indices] = False

    if traffic:
        assign_reason("beside_matched_ship", traffic.find_rows_beside_matches())
        assign_reason("near_unmatched_vessel", traffic.find_rows_near_unmatched_tracks())
        if is_pending.any() and (ambiguous_tracks := traffic.tracks.split_ambiguous_reports()):
            pairs = Traffic(query, ambiguous_tracks).pairs
            assign_reason("near_unmatched_vessel", pairs.detection_indices[pairs.is_plausible])
    if any(log.has_lost_vessels for log in query.list_logs(_TIME_WINDOW_S)):
        assign_reason("log_incomplete")
    is_within_log_period = bool(query.list_logs(0))
    if traffic and is_pending.any():
        indices = np.flatnonzero(is_pending)
        lonlat, tracks = query.lonlat[indices], traffic.tracks
        is_covered = coverage.compute_coverage_mask(lonlat, tracks, footprint)
        if is_covered.any() or is_within_log_period:
            assign_reason(
                "sparse_reports", indices[coverage.find_sparse_areas(lonlat, tracks, footprint)]
            )
            assign_reason("outside_coverage", indices[~is_covered])
            is_in_gap = coverage.find_reception_gaps(lonlat, tracks, footprint)
            assign_reason("reception_gap", indices[is_in_gap])
            if _lacks_too_many_ships(query, traffic, is_pending):
                assign_reason("log_incomplete")
            return reasons
    assign_reason("outside_coverage" if is_within_log_period else "outside_log_period")
    return reasons


def _lacks_too_many_ships(query: SceneQuery, traffic: Traffic, is_dark: Bools) -> bool:
    """Detect a log that was truncated between two tracks, by the large ships that it lacks."""
    fraction = min((log.max_silent_fraction for log in query.list_logs(_TIME_WINDOW_S)), default=1)
    lengths_m = np.array([row.length_m for row in query.detections], float)
    is_large = ~(lengths_m < _MIN_AIS_CARRIAGE_LENGTH_M)
    dark_count = int((is_dark & is_large).sum())
    ship_count = dark_count + int(is_large[traffic.pairs.detection_indices[traffic.assigned]].sum())
    if is_excessive := is_unmatched_count_excessive(dark_count, ship_count, fraction):
        logger.warning(
            "%s: %d of %d large ships have no track in a log that is sorted by vessel and may be "
            "truncated, so no ship is called dark; if the log is complete, sort it by time",
            *(query.source, dark_count, ship_count),
        )
    return is_excessive


def _warn_no_coverage(query: SceneQuery) -> None:
    times_s = [time_s for log in query.list_logs() for time_s in (log.first_s, log.last_s)]
    time_s = query.footprint.centre_time_s
    logger.warning(
        "%s: no nearby track in the AIS logs (%s to %s UTC) spans the acquisition time, %s, "
        "so no ship is called dark",
        query.source,
        *(
            f"{datetime.fromtimestamp(epoch_s, UTC):%Y-%m-%d %H:%M:%S}"
            for epoch_s in (min(times_s, default=time_s), max(times_s, default=time_s), time_s)
        ),
    )
