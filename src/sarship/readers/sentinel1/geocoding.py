"""Range-Doppler geocoding of a product's pixels at sea level.

The product's geolocation grid is at terrain height. Interpolating it carries that height out to
sea and displaces ships by up to hundreds of metres, so the orbit is used instead.
"""

from abc import abstractmethod
from datetime import datetime
from pathlib import Path

import numpy as np
from numpy.polynomial import polynomial

from sarship.core.arrays import Floats
from sarship.core.xml_document import Document
from sarship.geo.acquisition import Acquisition
from sarship.geo.georeference import Georeference
from sarship.readers.sentinel1.bursts import LIGHT_SPEED_M_S, RANGE_LOOKS, Mosaic
from sarship.readers.sentinel1.orbit_files import read_orbit
from sarship.readers.sentinel1.product import IMAGE_INFORMATION

_DOWNLINK = "generalAnnotation/downlinkInformationList/downlinkInformation"
_NEWTON_STEPS = 5


class RadarGeoreference(Georeference):
    """Rows evenly spaced in time from the acquisition's start, and columns in range."""

    _acquisition: Acquisition
    _line_interval_s: float
    _centre_x: float

    @abstractmethod
    def _compute_range_m(self, x: Floats | float, line_s: Floats) -> Floats: ...

    def convert_to_lonlat(
        self, x: Floats, y: Floats, height_m: Floats | None = None
    ) -> tuple[Floats, Floats]:
        line_s = (y - 0.5) * self._line_interval_s
        range_m = self._compute_range_m(x, line_s)
        time_s = line_s + self._compute_bistatic_delay_s(range_m, line_s)
        return self._acquisition.orbit.geocode_points(time_s, range_m, height_m)

    def convert_to_pixels(self, lon: Floats, lat: Floats) -> tuple[Floats, Floats]:
        time_s, range_m = self._acquisition.orbit.compute_radar_coordinates(lon, lat)
        line_s = time_s - self._compute_bistatic_delay_s(range_m, time_s)
        x = np.full_like(range_m, self._centre_x)
        for _ in range(_NEWTON_STEPS):
            current_m = self._compute_range_m(x, line_s)
            x = x + (range_m - current_m) / (self._compute_range_m(x + 1, line_s) - current_m)
        return x, line_s / self._line_interval_s + 0.5

    def compute_times(self, x: Floats, y: Floats) -> list[datetime | None]:
        return self._acquisition.convert_to_times((y - 0.5) * self._line_interval_s)

    def _compute_bistatic_delay_s(self, range_m: Floats, line_s: Floats) -> Floats:
        """The line time holds at mid-swath; far-range pixels were imaged slightly later."""
        return (range_m - self._compute_range_m(self._centre_x, line_s)) / LIGHT_SPEED_M_S


class GrdGeoreference(RadarGeoreference):
    def __init__(self, annotation: Document, orbit_path: Path | None = None) -> None:
        image = annotation.find_all(IMAGE_INFORMATION)[0]
        start = image.get_time("productFirstLineUtcTime")
        self._line_interval_s = image.get_positive_number("azimuthTimeInterval")
        self._spacing_m = image.get_positive_number("rangePixelSpacing")
        self._centre_x = image.get_number("numberOfSamples") / 2
        records = annotation.find_all("coordinateConversion/*/coordinateConversion")
        times_s = np.array([(r.get_time("azimuthTime") - start).total_seconds() for r in records])
        # The nearest record reproduces the product's grid; interpolating two records does not.
        self._record_ends_s = (times_s[:-1] + times_s[1:]) / 2
        self._origins_m = np.array([record.get_number("gr0") for record in records])
        self._slant_range_coefficients = np.array(
            [r.get_numbers("grsrCoefficients") for r in records]
        ).T
        orbit = read_orbit(annotation, start, orbit_path)
        self._acquisition = Acquisition(start, orbit, *self._read_swaths(annotation))

    def _read_swaths(self, annotation: Document) -> tuple[list[float], list[float]]:
        prfs_hz = {
            p.get_text("swath"): p.get_positive_number("prf")
            for p in annotation.find_all(_DOWNLINK)
        }
        borders_m = []
        for swath in sorted(prfs_hz)[:-1]:
            blocks = annotation.find_all(
                f"swathMerging/*/swathMerge[swath='{swath}']/*/swathBounds"
            )
            x = float(np.median([block.get_number("lastRangeSample") for block in blocks])) + 1
            borders_m.append(float(self._compute_range_m(x, np.zeros(1))[0]))
        return [prfs_hz[swath] for swath in sorted(prfs_hz)], borders_m

    def _compute_range_m(self, x: Floats | float, line_s: Floats) -> Floats:
        record = np.searchsorted(self._record_ends_s, line_s)
        ground_m = (x - 0.5) * self._spacing_m - self._origins_m[record]
        return polynomial.polyval(ground_m, self._slant_range_coefficients[:, record], tensor=False)


class SlcGeoreference(RadarGeoreference):
    """Of the merged and multilooked image, whose columns are evenly spaced in slant range."""

    def __init__(
        self, mosaic: Mosaic, annotations: list[Document], orbit_path: Path | None
    ) -> None:
        sample_m = mosaic.sample_spacing_m
        self._acquisition = Acquisition(
            mosaic.start,
            read_orbit(annotations[0], mosaic.start, orbit_path),
            [annotation.get_positive_number(f"{_DOWNLINK}/prf") for annotation in annotations],
            [mosaic.near_range_m + sample * sample_m for sample in mosaic.swath_boundaries],
        )
        self._line_interval_s, self._centre_x = mosaic.line_interval_s, mosaic.shape[1] / 2
        self._near_edge_m = mosaic.near_range_m - sample_m / 2
        self._spacing_m = RANGE_LOOKS * sample_m

    def _compute_range_m(self, x: Floats | float, line_s: Floats) -> Floats:
        return np.broadcast_to(self._near_edge_m + x * self._spacing_m, line_s.shape)
