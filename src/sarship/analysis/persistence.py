"""Labelling of fixed structures: from a list of positions, and from persistence over dates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from sarship.analysis.coverage import decode_footprints
from sarship.analysis.passes import Pass, get_columns, group_passes
from sarship.analysis.tracks import LinkingRules, Tracker, have_similar_lengths
from sarship.core.arrays import Bools, Floats, Ints
from sarship.core.progress import logger
from sarship.core.records import Detection, SearchedImage
from sarship.geo.geodesy import wrap_longitude
from sarship.geo.neighbours import collect_neighbour_pairs

_STRUCTURE_RADIUS_M = 100.0
# Positions repeat to 30 m. Layover displaces a tall structure toward the radar: to the west on
# ascending passes and to the east on descending ones.
_SAME_POSITION_M, _LAYOVER_M = 50.0, 150.0
_DAY_S = 86_400

_MIN_DETECTION_COUNT = 3  # two dates cannot tell a platform from a ship at anchor
_MIN_DETECTION_RATE = 0.6
_MIN_SPAN_S, _MIN_SHIP_SIZED_SPAN_S = 10 * _DAY_S, 90 * _DAY_S
_MAX_MATCHED_FRACTION = 0.1  # above this, the target is a vessel that sometimes broadcasts
# Successive ships at a berth have the same position and heading, so berths are excluded.
_BERTH_FROM_SHORE_M = 250.0
_SHIP_SIZED_M, _MAX_LENGTH_M = 100.0, 200.0
_HEADING_TOLERANCE_DEG = 20.0  # for ship-sized targets; the heading of others is unreliable


def label_fixed_structures(
    rows: Sequence[Detection],
    images: Sequence[SearchedImage],
    structures_lonlat: Floats | None = None,
) -> list[Detection]:
    """Return the rows of a batch in order, with structures relabelled `fixed`.

    `images` has every searched input, even one without rows. `structures_lonlat` has shape
    (structures, 2). `ghost` and `matched` rows are unchanged.
    """
    indices = [n for n, row in enumerate(rows) if row.label == "ship" and row.lon is not None]
    ships = [rows[n] for n in indices]
    is_fixed = _find_persistent_targets(ships, images)
    if structures_lonlat is not None:
        is_fixed |= _match_structures(ships, images, structures_lonlat)
    labelled = list(rows)
    for n in np.compress(is_fixed, indices).tolist():
        labelled[n] = replace(rows[n], label="fixed", ais_status=None, ais_reason=None)
    return labelled


def _match_structures(
    rows: Sequence[Detection], images: Sequence[SearchedImage], structures_lonlat: Floats
) -> Bools:
    lonlat = get_columns(rows, "lon", "lat")

    def select_rows(positions: Floats) -> Bools:
        structures, indices, _, _ = collect_neighbour_pairs(positions, lonlat, _STRUCTURE_RADIUS_M)
        return _select_nearest_rows(rows, structures, indices)

    footprint = decode_footprints(image.footprint_wkb for image in images)
    lon, lat = structures_lonlat.T
    if not shapely.intersects_xy(footprint, wrap_longitude(lon), lat).any():
        is_swapped = shapely.intersects_xy(footprint, lat, lon)
        if (is_fixed := select_rows(structures_lonlat[is_swapped, ::-1])).any():
            logger.warning(
                "--structures matches detections only with longitude and latitude swapped, "
                "so it was read that way; correct the file"
            )
            return is_fixed
    return select_rows(structures_lonlat)


def _select_nearest_rows(rows: Sequence[Detection], structures: Ints, indices: Ints) -> Bools:
    """Given pairs in order of distance, select each structure's nearest row in each input.

    A boat beside a structure thus stays a ship, as does a row that is matched to AIS.
    """
    nearest: dict[tuple[int, str], int] = {}
    for structure, index in zip(structures.tolist(), indices.tolist(), strict=True):
        nearest.setdefault((structure, rows[index].source), index)
    is_selected = np.zeros(len(rows), bool)
    is_selected[[n for n in nearest.values() if rows[n].ais_status != "matched"]] = True
    return is_selected


def _find_persistent_targets(rows: Sequence[Detection], images: Sequence[SearchedImage]) -> Bools:
    """Track each pass direction separately, then test each track with its layover counterpart."""
    passes = group_passes(rows, images, separates_repeats=False)
    if len(passes) < _MIN_DETECTION_COUNT:
        return np.zeros(len(rows), bool)
    lonlat, shapes = get_columns(rows, "lon", "lat"), get_columns(rows, "length_m", "heading_deg")
    is_berthed = get_columns(rows, "shore_distance_m")[:, 0] < _BERTH_FROM_SHORE_M
    is_eligible = ~is_berthed & ~(shapes[:, 0] > _MAX_LENGTH_M)
    times_s = np.full(len(rows), np.nan)
    for satellite_pass in passes:
        times_s[satellite_pass.row_indices] = satellite_pass.time_s
    is_morning = _is_morning(times_s, lonlat[:, 0])

    def are_compatible(indices: Ints, others: Ints) -> Bools:
        is_similar = _have_similar_shapes(shapes[indices], shapes[others])
        return is_similar & (is_morning[indices] == is_morning[others])

    def have_ended(_: Ints, counts: Ints, misses: Ints) -> Bools:
        return misses > 2 * counts + 2  # passes in the other direction count as misses

    radii_m = np.full(len(rows), _SAME_POSITION_M)
    tracker = Tracker(lonlat, LinkingRules(radii_m, are_compatible, have_ended))
    for satellite_pass in passes:
        indices = satellite_pass.row_indices
        tracker.add_pass(satellite_pass, indices[is_eligible[indices]])

    # A site is a track, and is indexed like the track's first row.
    members = np.flatnonzero(tracker.tracks >= 0)
    last_times_s = times_s.copy()
    np.maximum.at(last_times_s, tracker.tracks[members], times_s[members])
    is_matched = np.array([rows[n].ais_status == "matched" for n in members.tolist()], bool)
    matched_counts = np.bincount(tracker.tracks[members[is_matched]], minlength=len(rows))
    is_vessel = matched_counts > _MAX_MATCHED_FRACTION * tracker.counts
    sites: Ints = np.flatnonzero((tracker.counts > 0) & ~is_vessel)
    site_lonlat = tracker.mean_lonlat
    sites = _select_frequent_sites(passes, sites, site_lonlat, tracker.counts, is_morning)
    partners = _pair_layover_sites(sites, site_lonlat, is_morning)

    counts = tracker.counts[sites] + tracker.counts[partners] * (partners != sites)
    search_counts = sum(each.contains_positions(site_lonlat[sites]).astype(int) for each in passes)
    spans_s = np.maximum(last_times_s[sites], last_times_s[partners])
    spans_s -= np.minimum(times_s[sites], times_s[partners])
    min_spans_s = np.where(shapes[sites, 0] > _SHIP_SIZED_M, _MIN_SHIP_SIZED_SPAN_S, _MIN_SPAN_S)
    is_frequent = counts >= np.maximum(_MIN_DETECTION_RATE * search_counts, _MIN_DETECTION_COUNT)
    sites = sites[is_frequent & (spans_s >= min_spans_s)]

    # This also labels the rows of undated inputs, which add no evidence themselves.
    nearby, indices, _, _ = collect_neighbour_pairs(site_lonlat[sites], lonlat, _SAME_POSITION_M)
    is_alike = is_eligible[indices] & _have_similar_shapes(shapes[indices], shapes[sites[nearby]])
    return _select_nearest_rows(rows, nearby[is_alike], indices[is_alike])


def _is_morning(times_s: Floats | float, lon: Floats) -> Bools:
    """A sun-synchronous satellite has one pass direction before local noon, and one after it."""
    return (times_s / _DAY_S + lon / 360) % 1 < 0.5


def _select_frequent_sites(
    passes: Sequence[Pass], sites: Ints, lonlat: Floats, counts: Ints, is_morning: Bools
) -> Ints:
    """Keep the sites detected in enough of the passes that searched them in their own direction.

    Transient sites are dropped after a few passes, which keeps the time linear.
    """
    remaining = counts[sites] / _MIN_DETECTION_RATE + 1e-9
    for satellite_pass in passes:
        positions = lonlat[sites]
        is_own = _is_morning(satellite_pass.time_s, positions[:, 0]) == is_morning[sites]
        remaining[is_own] -= satellite_pass.contains_positions(positions[is_own])
        sites, remaining = sites[remaining >= 0], remaining[remaining >= 0]
    return sites


def _pair_layover_sites(sites: Ints, lonlat: Floats, is_morning: Bools) -> Ints:
    """Return each site's nearest counterpart in the other pass direction, or else itself."""
    pairs = collect_neighbour_pairs(lonlat[sites], lonlat[sites], _LAYOVER_M)
    others = sites[pairs.other_indices]
    is_opposite = is_morning[sites[pairs.indices]] != is_morning[others]
    selected = np.flatnonzero(is_opposite & (np.abs(pairs.north_m) <= _SAME_POSITION_M))
    paired, nearest = np.unique(pairs.indices[selected], return_index=True)
    partners = sites.copy()
    partners[paired] = others[selected[nearest]]
    return partners


def _have_similar_shapes(shapes: Floats, others: Floats) -> Bools:
    """Rows are (length_m, heading_deg)."""
    is_rotated = np.abs((shapes[:, 1] - others[:, 1] + 90) % 180 - 90) > _HEADING_TOLERANCE_DEG
    is_ship_sized = np.minimum(shapes[:, 0], others[:, 0]) > _SHIP_SIZED_M
    return have_similar_lengths(shapes[:, 0], others[:, 0]) & ~(is_rotated & is_ship_sized)
