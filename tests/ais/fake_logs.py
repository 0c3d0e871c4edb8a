"""Simulated AIS traffic, and the georeference of a scene that contains it."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
from pyproj import Proj

from sarship.ais import AisLogs
from sarship.ais.schema import REPORT_DTYPE
from sarship.ais.vessels import Vessel
from sarship.core.records import Detection
from sarship.geo.acquisition import ViewingGeometry
from sarship.geo.geodesy import WGS84
from sarship.geo.georeference import Georeference

ACQUISITION_TIME = datetime(2024, 3, 21, 6, 0, 7, tzinfo=UTC)
SIDE_PX = 10_000
LINE_INTERVAL_S = 0.0015
SEED_COUNT = int(os.environ.get("SARSHIP_TEST_SEEDS", "4"))
HEADER = "MMSI,BaseDateTime,LAT,LON,SOG,COG,VesselName,VesselType,Length"


def read_log(*inputs):
    """Return the reports, sorted by MMSI and time, and the vessels by MMSI."""
    [store] = AisLogs(inputs).wait_until_loaded()
    sql = "SELECT *, 0 AS position_error_m FROM reports ORDER BY mmsi, time_s"
    columns = store._workspace.connection.execute(sql).fetchnumpy()
    reports = np.rec.fromarrays([*columns.values()], REPORT_DTYPE)
    return reports, {m: Vessel.from_rows(store.static_rows[m]) for m in reports["mmsi"].tolist()}


class FakeGeoreference(Georeference):
    """100 km square in 10 m pixels, imaged from south to north and from the west."""

    def __init__(self, lon=-30.0, lat=40.0, is_export=False):
        self._plane, self._is_export = Proj(proj="aeqd", lon_0=lon, lat_0=lat), is_export

    def convert_to_lonlat(self, x, y):
        return self._plane(10 * (x - SIDE_PX / 2), 10 * (y - SIDE_PX / 2), inverse=True)

    def convert_to_pixels(self, lon, lat):
        return tuple(metres / 10 + SIDE_PX / 2 for metres in self._plane(lon, lat))

    def compute_times(self, x, y):
        return [
            ACQUISITION_TIME + timedelta(seconds=0 if self._is_export else line * LINE_INTERVAL_S)
            for line in y
        ]

    def compute_viewing_geometry(self, x, y):
        track_deg = WGS84.inv(*self.convert_to_lonlat(x, y), *self.convert_to_lonlat(x, y + 1))[0]
        ones = np.ones(len(x))
        viewing = ViewingGeometry(870e3 * ones, 7590 * ones, 38 * ones, track_deg, 5000 * ones)
        return None if self._is_export else viewing


@dataclass
class FakeVessel:
    """At pixel (x, y) when that line is imaged."""

    mmsi: int
    x: float
    y: float
    knots: float = 0
    course_deg: float = 0
    static_data: str = ",,"

    def format_reports(self, georeference, times_s=range(-1190, 1200, 170)):
        for time_s in times_s:
            distance_m = self.knots * 1852 / 3600 * (time_s - self.y * LINE_INTERVAL_S)
            lon, lat, back = WGS84.fwd(
                *georeference.convert_to_lonlat(self.x, self.y), self.course_deg, distance_m
            )
            time = ACQUISITION_TIME + timedelta(seconds=time_s)
            yield (
                f"{self.mmsi},{time:%Y-%m-%dT%H:%M:%S},{lat:.5f},"
                f"{lon:.5f},{self.knots:.1f},{(back + 180) % 360:.1f},{self.static_data}"
            )

    def create_detection(self, georeference, **fields):
        """Apply the azimuth shift, which opposes the flight direction for a receding vessel."""
        lonlat = georeference.convert_to_lonlat(self.x, self.y)
        look_deg = WGS84.inv(*lonlat, *georeference.convert_to_lonlat(self.x + 1, self.y))[0]
        range_rate_m_s = self.knots * 1852 / 3600 * np.cos(np.radians(self.course_deg - look_deg))
        return create_detection(
            self.x, self.y - 870e3 / 7590 * np.sin(np.radians(38)) * range_rate_m_s / 10, **fields
        )


def create_detection(x, y, **fields):
    box = {"x_min": x - 5, "y_min": y - 5, "x_max": x + 5, "y_max": y + 5}
    return Detection(source="sea", id=1, score=0.9, **box, **fields)


def create_fleet(side=8, seed=0):
    """Return moving vessels on a grid over the whole scene."""
    rng = np.random.default_rng(seed)
    steps = np.linspace(300, SIDE_PX - 300, side)
    return [
        FakeVessel(227_000_000 + n, x, y, rng.uniform(5, 20), rng.uniform(0, 360))
        for n, (x, y) in enumerate((x, y) for x in steps for y in steps)
    ]


def write_log(path, rows):
    path.write_text("\n".join([HEADER, *rows, ""]), encoding="utf-8")
    return path


GEOREFERENCE = FakeGeoreference()
BOUNDS_XYXY = (0, 0, SIDE_PX, SIDE_PX)
FLEET = create_fleet()
SILENT = create_detection(5000, 5000)


def select_all(xy):
    return np.ones(len(xy), bool)


def format_reports(vessels, georeference=GEOREFERENCE, **keywords):
    return [row for vessel in vessels for row in vessel.format_reports(georeference, **keywords)]


def create_detections(vessels):
    return [vessel.create_detection(GEOREFERENCE) for vessel in vessels]


def match_inputs(inputs, ships):
    return AisLogs(inputs).match_detections(ships, GEOREFERENCE, BOUNDS_XYXY, select_all, "sea")


def list_outcomes(ships):
    return [ship.ais_reason or ship.mmsi or ship.ais_status for ship in ships]


TRAFFIC = format_reports(FLEET)
