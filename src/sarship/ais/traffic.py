"""The tracks around one scene, predicted into the image and assigned to its detections."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sarship.ais.assignment import (
    MAX_POSITION_ERROR_M,
    CandidatePairs,
    assign_pairs,
    compute_length_mismatch,
    find_candidate_pairs,
    find_contested_pairs,
)
from sarship.ais.coverage import MAX_REPORT_AGE_S
from sarship.ais.geometry import Footprint
from sarship.ais.motion import get_speeds_and_courses, interpolate_tracks, predict_image_positions
from sarship.ais.store import LogExtent, ReportStore
from sarship.ais.tracks import Tracks
from sarship.ais.vessels import Vessel, get_flag_state
from sarship.core.arrays import Bools, Floats, Ints
from sarship.core.records import Detection, UndetectedVessel
from sarship.geo.neighbours import find_neighbours

_MIN_DETECTABLE_LENGTH_M = 30
#: A track with a larger position error may match a detection by chance.
_MAX_PRECISE_ERROR_M = 500


class SceneQuery(NamedTuple):
    """One scene's detections, and the logs to match them against."""

    source: str
    detections: Sequence[Detection]
    lonlat: Floats
    footprint: Footprint
    compute_searched_mask: Callable[[Floats], Bools]
    stores: Sequence[ReportStore]

    def list_logs(self, margin_s: float = math.inf) -> list[LogExtent]:
        """Return the logs whose period is within `margin_s` of the acquisition."""
        start_s, end_s = self.footprint.start_s - margin_s, self.footprint.end_s + margin_s
        logs = (log for store in self.stores for log in store.logs)
        return [log for log in logs if log.first_s <= end_s and start_s <= log.last_s]


class Traffic:
    """Each track is evaluated at the acquisition time of its own image line."""

    def __init__(self, query: SceneQuery, tracks: Tracks) -> None:
        self._query, self.tracks, footprint = query, tracks, query.footprint
        self._vessels = self._get_vessels()
        self._lengths_m = np.array([vessel.length_m for vessel in self._vessels], float)
        # A vessel moves too little during the acquisition to change its line time significantly.
        states = interpolate_tracks(tracks, np.full(len(tracks), footprint.centre_time_s))
        xy, _ = footprint.convert_to_pixels(states.lonlat)
        self._times_s = footprint.compute_times_s(xy)
        self._states = interpolate_tracks(tracks, self._times_s)
        viewing = footprint.georeference.compute_viewing_geometry(*xy.T)
        self._predictions = predict_image_positions(self._states, viewing)
        pair_sets = [
            find_candidate_pairs(
                query.detections, query.lonlat, self._states, self._lengths_m, prediction
            )
            for prediction in self._predictions
        ]
        self.pairs = CandidatePairs(*map(np.concatenate, zip(*pair_sets, strict=True)))

    def _get_vessels(self) -> list[Vessel]:
        """Tracks that share an MMSI get only the static data of their own rows."""
        mmsis, vessels = self.tracks.mmsi.tolist(), []
        track_counts = Counter(mmsis)
        for track, mmsi in enumerate(mmsis):
            rows = [row for store in self._query.stores for row in store.static_rows.get(mmsi, ())]
            if track_counts[mmsi] > 1:
                name_hash = self.tracks.get_name_hash(track)
                rows = [row for row in rows if row[0] and row[-1] == name_hash]
            vessels.append(Vessel.from_rows(rows))
        return vessels

    @cached_property
    def assigned(self) -> Ints:
        """The indices of the matched pairs."""
        return assign_pairs(self.pairs)

    @cached_property
    def _is_matched(self) -> Bools:
        return np.isin(np.arange(len(self.tracks)), self.pairs.track_indices[self.assigned])

    @cached_property
    def _is_expected(self) -> Bools:
        """Whether each track's signature should be in the searched area."""
        is_expected = self.tracks.is_vessel & (self._states.age_s <= MAX_REPORT_AGE_S)
        is_expected &= self._states.total_error_m <= MAX_POSITION_ERROR_M
        for prediction in self._predictions:
            xy, is_inside = self._query.footprint.convert_to_pixels(prediction.lonlat)
            is_expected &= is_inside
            if is_expected.any():
                is_expected[is_expected] = self._query.compute_searched_mask(xy[is_expected])
        return is_expected

    def count_moving_vessels(self) -> tuple[int, int]:
        """Count the precisely located, detectable moving vessels: (matched, expected)."""
        is_counted = self._states.is_moving & (self._states.total_error_m <= _MAX_PRECISE_ERROR_M)
        is_counted &= self._is_expected & ~(self._lengths_m < _MIN_DETECTABLE_LENGTH_M)
        return int(self._is_matched[is_counted].sum()), int(is_counted.sum())

    def label_matches(self) -> dict[int, Detection]:
        """Return the matched detections by index, with their AIS fields set."""
        speeds_kn, courses_deg = get_speeds_and_courses(self.tracks, self._states, self._times_s)
        matches = {}
        for index in self.assigned:
            track, detection = self.pairs.track_indices[index], self.pairs.detection_indices[index]
            row, vessel = self._query.detections[detection], self._vessels[track]
            mmsi, lengths_m = int(self.tracks.mmsi[track]), (vessel.length_m, row.length_m)
            matches[int(detection)] = replace(
                row,
                # An azimuth ambiguity has no transponder, but a platform may have one.
                label="ship" if row.label == "ghost" else row.label,
                ais_status="matched",
                mmsi=mmsi if mmsi >= 0 else None,
                ais_name=vessel.name,
                ais_type=vessel.type,
                ais_distance_m=float(self.pairs.distance_m[index]),
                ais_speed_kn=_round_finite(speeds_kn[track]),
                ais_course_deg=_round_finite(courses_deg[track]),
                ais_length_m=vessel.length_m,
                ais_flag=get_flag_state(mmsi),
                length_mismatch=(
                    bool(compute_length_mismatch(*np.array(lengths_m)) >= 1)
                    if all(lengths_m)
                    else None
                ),
            )
        return matches

    def find_rows_beside_matches(self) -> Ints:
        """Find the detections on a matched hull, or nearly as likely a match for its track."""
        pairs, lonlat = self.pairs, self._query.lonlat
        matched_lonlat = lonlat[pairs.detection_indices[self.assigned]]
        on_hulls = find_neighbours(matched_lonlat, lonlat, pairs.length_m[self.assigned] / 2)
        is_contested = find_contested_pairs(pairs, self.assigned, len(self.tracks))
        return np.concatenate([pairs.detection_indices[is_contested], *on_hulls])

    def find_rows_near_unmatched_tracks(self) -> Ints:
        is_open = self.pairs.is_plausible & ~self._is_matched[self.pairs.track_indices]
        return self.pairs.detection_indices[is_open]

    def list_undetected_vessels(self) -> list[UndetectedVessel]:
        is_listed = self._is_expected & ~self._is_matched & (self.tracks.mmsi >= 0)
        return [
            UndetectedVessel(
                source=self._query.source,
                mmsi=int(self.tracks.mmsi[track]),
                ais_name=self._vessels[track].name,
                ais_type=self._vessels[track].type,
                length_m=self._vessels[track].length_m,
                lon=float(self._states.lonlat[track, 0]),
                lat=float(self._states.lonlat[track, 1]),
                time=datetime.fromtimestamp(self._times_s[track], UTC),
            )
            for track in np.flatnonzero(is_listed)
        ]


def _round_finite(value: float) -> float | None:
    return round(float(value), 1) if np.isfinite(value) else None
