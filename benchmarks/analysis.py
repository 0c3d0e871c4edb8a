"""Scaling of the analysis over dates: the time for 300 dates of 300 ships, over that for 30.

python benchmarks/analysis.py
"""

import time
from datetime import UTC, datetime, timedelta

import numpy as np
import shapely

from sarship.analysis.passes import assign_nearest_ship_distances, remove_duplicates
from sarship.analysis.persistence import label_fixed_structures
from sarship.analysis.summary import summarise_zones
from sarship.analysis.tracks import assign_tracks
from sarship.analysis.zones import Zone, assign_zones
from sarship.core.records import Detection, SearchedImage

FOOTPRINT = shapely.box(2, 54, 4, 55.5)
ZONES = [Zone("inside", shapely.box(2.2, 54.2, 3, 55)), Zone("edge", shapely.box(3, 55, 5, 56))]
GROUP_SIZE = 100
REPEATS = 3


def simulate_dates(date_count: int) -> tuple[list[Detection], list[SearchedImage]]:
    """Each date has 100 structures, 100 ships in a dense anchorage and 100 ships under way."""
    rng = np.random.default_rng(0)
    structures = rng.uniform(FOOTPRINT.bounds[:2], FOOTPRINT.bounds[2:], (GROUP_SIZE, 2))
    anchored = np.zeros((GROUP_SIZE, 2))
    rows, images = [], []
    for date in range(date_count):
        acquired = datetime(2020, 1, 1, 6, tzinfo=UTC) + timedelta(days=3 * date + date % 2 / 2)
        images.append(SearchedImage(str(date), 1, 1, time=acquired, footprint_wkb=FOOTPRINT.wkb))
        is_new = (rng.random(GROUP_SIZE) < 0.4) | (date == 0)
        anchored[is_new] = rng.uniform((2.5, 54.5), (2.7, 54.6), (is_new.sum(), 2))
        moving = rng.uniform(FOOTPRINT.bounds[:2], FOOTPRINT.bounds[2:], (GROUP_SIZE, 2))
        lonlat = np.vstack([structures, anchored, moving]) + rng.normal(0, 8e-5, (300, 2))
        rows += [
            Detection(
                source=str(date), id=index + 1, score=0.9, x_min=0, y_min=0, x_max=5, y_max=5,
                lon=lon, lat=lat, time=acquired, length_m=60.0, heading_deg=0.0,
                mmsi=244_000_000 + index if index >= 250 else None,
                ais_status="matched" if index >= 250 else "dark",
            )
            for index, (lon, lat) in enumerate(lonlat.tolist())
        ]  # fmt: skip
    return rows, images


def measure_analysis_s(date_count: int) -> float:
    rows, images = simulate_dates(date_count)
    durations_s = []
    for _ in range(REPEATS):
        start_s = time.process_time()
        result = label_fixed_structures(remove_duplicates(rows, images), images)
        result = assign_nearest_ship_distances(assign_tracks(result, images), images)
        summarise_zones(assign_zones(result, ZONES), images, ZONES, None, has_ais=True)
        durations_s.append(time.process_time() - start_s)
    fixed_count = sum(row.label == "fixed" for row in result)
    median_s = float(np.median(durations_s))
    print(f"{date_count} dates: {median_s:.2f} s of CPU, {fixed_count / date_count:.1f} fixed each")
    return median_s


if __name__ == "__main__":
    short_s, long_s = measure_analysis_s(30), measure_analysis_s(300)
    print(f"300 dates over 30 dates: {long_s / short_s:.1f}")
