"""Association of detections over dates, by MMSI or by position."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np

from sarship.analysis.passes import Pass, get_columns, group_passes
from sarship.core.arrays import Bools, Floats, Ints
from sarship.core.records import Detection, SearchedImage
from sarship.geo.geodesy import wrap_longitude
from sarship.geo.neighbours import collect_neighbour_pairs

# An anchored ship swings by its chain plus half its length; layover moves a structure by 150 m.
_SWING_M, _MAX_SWING_M = 150.0, 450.0
_LENGTH_TOLERANCE_M, _LENGTH_TOLERANCE = 30.0, 0.3
_SHIP_MMSIS = range(200_000_000, 800_000_000)  # other values are often shared placeholders


@dataclass(frozen=True)
class LinkingRules:
    #: For each row, the maximum distance from a track's mean position.
    radii_m: Floats
    #: Given row indices and those of tracks' latest rows, returns which may be one target.
    are_compatible: Callable[[Ints, Ints], Bools]
    #: Given tracks' latest rows, detection counts and consecutive misses, returns which have ended.
    have_ended: Callable[[Ints, Ints, Ints], Bools]


class Tracker:
    """Links each pass to the live tracks only, so that time is linear in the number of passes."""

    def __init__(self, lonlat: Floats, rules: LinkingRules) -> None:
        self._lonlat, self._rules = lonlat, rules
        #: For each row, its track, which is identified by the index of its first row; or -1.
        self.tracks = np.full(len(lonlat), -1)
        #: These are indexed by track. The mean is over the rows since the target last moved.
        self.mean_lonlat = lonlat.copy()
        self.counts, self._latest_rows, self._misses, self._mmsis = np.zeros((4, len(lonlat)), int)
        self._live_tracks = np.zeros(0, int)
        self._tracks_by_mmsi: dict[int, int] = {}

    def add_pass(self, satellite_pass: Pass, indices: Ints, mmsis: Sequence[int] = ()) -> None:
        """Link the rows at `indices`. `mmsis` has an entry for each, with 0 for none."""
        mmsi_by_row = {
            row: mmsi for row, mmsi in zip(indices.tolist(), mmsis, strict=False) if mmsi
        }
        for row, mmsi in mmsi_by_row.items():
            if (track := self._tracks_by_mmsi.get(mmsi)) is not None:
                self.tracks[row], self.mean_lonlat[track] = track, self._lonlat[row]
                self.counts[track] = 0
        self._link_by_position(indices, mmsi_by_row)
        new_rows = indices[self.tracks[indices] < 0]
        self.tracks[new_rows] = new_rows
        for row, mmsi in mmsi_by_row.items():
            self._tracks_by_mmsi[mmsi], self._mmsis[self.tracks[row]] = int(self.tracks[row]), mmsi
        tracks = self.tracks[indices]
        self.counts[tracks] += 1
        steps = self._lonlat[indices] - self.mean_lonlat[tracks]
        steps[:, 0] = wrap_longitude(steps[:, 0])
        self.mean_lonlat[tracks] += steps / self.counts[tracks, None]
        self.mean_lonlat[tracks, 0] = wrap_longitude(self.mean_lonlat[tracks, 0])
        self._latest_rows[tracks] = indices

        live = np.union1d(self._live_tracks, tracks)
        self._misses[live] += satellite_pass.contains_positions(self.mean_lonlat[live])
        self._misses[tracks] = 0
        state = self._latest_rows[live], self.counts[live], self._misses[live]
        self._live_tracks = live[~self._rules.have_ended(*state)]

    def _link_by_position(self, indices: Ints, mmsi_by_row: dict[int, int]) -> None:
        """Match one to one, greedily: tracks with several detections first, then by distance."""
        live = np.setdiff1d(self._live_tracks, self.tracks[indices])
        indices = indices[self.tracks[indices] < 0]
        radii_m = self._rules.radii_m[indices]
        pairs = collect_neighbour_pairs(self._lonlat[indices], self.mean_lonlat[live], radii_m)
        rows, tracks = indices[pairs.indices], live[pairs.other_indices]
        order = np.argsort(self.counts[tracks] < 2, kind="stable")
        order = order[self._rules.are_compatible(rows, self._latest_rows[tracks])[order]]
        linked = set()
        for row, track in zip(rows[order].tolist(), tracks[order].tolist(), strict=True):
            is_other_vessel = row in mmsi_by_row and self._mmsis[track]
            if self.tracks[row] < 0 and track not in linked and not is_other_vessel:
                self.tracks[row] = track
                linked.add(track)


def have_similar_lengths(lengths_m: Floats, other_lengths_m: Floats) -> Bools:
    """An unknown length (NaN) is similar to any other."""
    tolerance_m = np.maximum(
        _LENGTH_TOLERANCE * np.maximum(lengths_m, other_lengths_m), _LENGTH_TOLERANCE_M
    )
    return ~(np.abs(lengths_m - other_lengths_m) > tolerance_m)


def assign_tracks(rows: Sequence[Detection], images: Sequence[SearchedImage]) -> list[Detection]:
    """Set `track_id`, `first_seen` and `last_seen` on the dated `ship` and `fixed` rows.

    Tracks are numbered from 1 in order of first detection, so later dates do not renumber them.
    """
    lengths_m = get_columns(rows, "length_m")[:, 0]
    is_fixed = np.array([row.label == "fixed" for row in rows], bool)
    is_tracked = np.array([row.label in ("ship", "fixed") for row in rows], bool)

    def are_compatible(indices: Ints, others: Ints) -> Bools:
        is_similar = have_similar_lengths(lengths_m[indices], lengths_m[others])
        return (is_fixed[indices] == is_fixed[others]) & (is_similar | is_fixed[indices])

    def have_ended(latest_rows: Ints, counts: Ints, misses: Ints) -> Bools:
        return ~is_fixed[latest_rows] & (misses >= np.minimum(counts, 2))

    radii_m = np.minimum(_SWING_M + np.nan_to_num(lengths_m) * ~is_fixed, _MAX_SWING_M)
    tracker = Tracker(
        get_columns(rows, "lon", "lat"), LinkingRules(radii_m, are_compatible, have_ended)
    )
    times = {image.source: image.time for image in images}
    track_times: dict[int, list[datetime]] = {}
    for satellite_pass in group_passes(rows, images):
        indices = satellite_pass.row_indices[is_tracked[satellite_pass.row_indices]]
        mmsis = [rows[n].mmsi or 0 for n in indices]
        counts = Counter(mmsis)
        mmsis = [mmsi if mmsi in _SHIP_MMSIS and counts[mmsi] == 1 else 0 for mmsi in mmsis]
        tracker.add_pass(satellite_pass, indices, mmsis)
        for index, track in zip(indices.tolist(), tracker.tracks[indices].tolist(), strict=True):
            if time := rows[index].time or times[rows[index].source]:
                track_times.setdefault(track, []).append(time)
    fields: dict[int, dict[str, Any]] = {
        track: {"track_id": number, "first_seen": min(seen), "last_seen": max(seen)}
        for number, (track, seen) in enumerate(track_times.items(), 1)
    }
    return [
        replace(row, **fields[track]) if track >= 0 else row
        for row, track in zip(rows, tracker.tracks.tolist(), strict=True)
    ]
