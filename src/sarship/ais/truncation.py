"""Evidence that a log is truncated. A log that is cut at a line end is still well formed."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from sarship.ais.segmentation import find_run_starts
from sarship.ais.vessels import find_vessel_mmsis
from sarship.core.arrays import Array, Floats, Ints

#: The number of final reports whose order is inspected.
MAX_TAIL_ROWS = 100_000

#: The row limits of .xls and .xlsx.
_SPREADSHEET_ROW_LIMITS = (2**16, 2**20)
#: Exports and previews stop at a multiple of this row count.
_EXPORT_LIMIT_STEP = 1000
_MIN_CHRONOLOGICAL_CORRELATION = 0.98
_MIN_MEAN_RUN_LENGTH = 1.5
#: The least ratio of the shortest to the longest track in a log with a fixed reporting interval.
_MIN_UNIFORM_RATIO = 0.8
#: Traffic this varied includes Europe's flags (MID 2xx) and Liberia's (636).
_MIN_VARIED_VESSELS, _MIN_VARIED_FLAGS = 100, 12
#: Reception also ends tracks, so the last track must end earlier than nearly all others.
_MAX_TRUNCATED_RANK = 0.1
_MIN_TRACKS_FOR_AREA = 10
#: Upper estimates of the fraction of large ships that a complete log lacks. The second applies if
#: the last track ends earlier than most.
_SILENT_FRACTION, _SUSPECT_SILENT_FRACTION = 0.25, 0.1
_MIN_LIKELIHOOD_RATIO = 20


class RowOrder:
    """The order of a log's last reports, which determines what a truncation removes."""

    def __init__(self) -> None:
        self._mmsi: Ints = np.empty(0, np.int64)
        self._time_s: Floats = np.empty(0)
        self._lonlat: Floats = np.empty((0, 2))
        self._all_mmsis: set[int] = set()

    def append_batch(self, columns: Mapping[str, Array], all_mmsis: Iterable[int]) -> None:
        """Add a batch's last reports in file order, and every MMSI that the batch has."""
        self._mmsi = np.r_[self._mmsi, columns["mmsi"]][-MAX_TAIL_ROWS:]
        self._time_s = np.r_[self._time_s, columns["time_s"]][-MAX_TAIL_ROWS:]
        self._lonlat = np.r_[self._lonlat, np.c_[columns["lon"], columns["lat"]]][-MAX_TAIL_ROWS:]
        self._all_mmsis.update(all_mmsis)

    @property
    def is_grouped_by_vessel(self) -> bool:
        return 0 < _MIN_MEAN_RUN_LENGTH * len(find_run_starts(self._mmsi)) <= len(self._mmsi)

    @property
    def is_chronological(self) -> bool:
        """Whether the times ascend or descend, so that a truncation only shortens the period."""
        if self.is_grouped_by_vessel or len(np.unique(self._time_s)) < 2:
            return False
        correlation = np.corrcoef(self._time_s, np.arange(len(self._time_s)))[0, 1]
        return bool(abs(correlation) > _MIN_CHRONOLOGICAL_CORRELATION)

    def find_truncation_evidence(self, row_count: int) -> str | None:
        """Return why a log of `row_count` rows, excluding the header, seems to be truncated."""
        counts = row_count, row_count + 1
        if any(count in _SPREADSHEET_ROW_LIMITS for count in counts):
            return "it has as many rows as a spreadsheet holds"
        if not self.is_grouped_by_vessel:
            return None
        if _rank_last_track(self._mmsi, self._time_s, self._lonlat) < _MAX_TRUNCATED_RANK:
            return "its last vessel's track ends early"
        is_whole_log = len(self._mmsi) < MAX_TAIL_ROWS
        reversed_rows = self._mmsi[::-1], self._time_s[::-1], self._lonlat[::-1]
        if is_whole_log and _rank_last_track(*reversed_rows) == 0:
            return "its first vessel's track starts late"
        if self._has_partial_mmsi_range():
            return "its range of MMSIs ends early"
        is_round = any(count % _EXPORT_LIMIT_STEP == 0 for count in counts)
        return f"its row count is a multiple of {_EXPORT_LIMIT_STEP:,}" if is_round else None

    @property
    def max_silent_fraction(self) -> float:
        """The fraction of unmatched large ships that does not yet suggest a truncation."""
        if not self.is_grouped_by_vessel:
            return 1
        return (
            _SUSPECT_SILENT_FRACTION
            if _rank_last_track(self._mmsi, self._time_s, self._lonlat) < 0.5
            else _SILENT_FRACTION
        )

    def _has_partial_mmsi_range(self) -> bool:
        steps = np.diff(self._mmsi)
        if (steps > 0).any() and (steps < 0).any():
            return False
        mmsis = np.fromiter(self._all_mmsis, np.int64)
        mids = mmsis[find_vessel_mmsis(mmsis)] // 10**6
        mids = mids[(mids >= 200) & (mids < 800)]
        is_varied = len(mids) >= _MIN_VARIED_VESSELS and len(set(mids)) >= _MIN_VARIED_FLAGS
        return is_varied and bool(mids.min() >= 300 if (steps < 0).any() else mids.max() < 636)


def _rank_last_track(mmsi: Ints, time_s: Floats, lonlat: Floats) -> float:
    """Return the fraction of tracks that end as early as the last, or 1 if it is whole."""
    first = find_run_starts(mmsi)
    last = np.r_[first[1:], len(mmsi)] - 1
    # Negating the times of tracks that run backwards makes every truncated track end early.
    time_s = time_s * np.sign((time_s[last] - time_s[first]).sum())
    is_cropped = len(mmsi) == MAX_TAIL_ROWS  # then so is the first track
    others = slice(int(is_cropped), -1)
    counts = last - first + 1
    if not len(other_counts := counts[others]) or not time_s.any():
        return 1
    is_uniform = other_counts.min() >= _MIN_UNIFORM_RATIO * other_counts.max()
    if is_uniform and counts[-1] >= other_counts.min():
        return 1
    own_intervals_s = np.diff(time_s[first[-1] :])
    intervals_s = own_intervals_s if counts[-1] > 1 else np.delete(np.diff(time_s), last[:-1])
    interval_s = np.quantile(np.abs(intervals_s), 0.9)
    # A track that also starts before all the others is of another period, not truncated.
    if time_s[first[-1]] + 2 * interval_s < time_s[first[others]].min():
        return 1
    if is_uniform:  # it may only have a slower reporting rate
        return 0 if time_s[-1] + interval_s <= time_s[last[others]].max() else 1
    if len(first) >= _MIN_TRACKS_FOR_AREA and counts[-1] > 1:
        next_lonlat = lonlat[-1] + 2 * (lonlat[-1] - lonlat[-2])
        if ((next_lonlat < lonlat.min(0)) | (next_lonlat > lonlat.max(0))).any():
            return 1  # it leaves the box that the log is clipped to
    return float(np.mean(time_s[last[others]] <= time_s[-1] + interval_s))


def is_unmatched_count_excessive(unmatched_count: int, ship_count: int, fraction: float) -> bool:
    """Test, by the binomial likelihood ratio, whether over `fraction` of ships lack a track."""
    if unmatched_count <= (expected_count := fraction * ship_count):
        return False
    observations = (
        (unmatched_count, expected_count),
        (ship_count - unmatched_count, ship_count - expected_count),
    )
    log_ratio = sum(count * math.log(count / mean) for count, mean in observations if count)
    return log_ratio > math.log(_MIN_LIKELIHOOD_RATIO)
