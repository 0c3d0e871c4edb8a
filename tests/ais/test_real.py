"""Real logs and real ships, if the data is available."""

import re
import zipfile
from datetime import UTC, datetime
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.polynomial import polynomial

from ais.fake_logs import create_detection, read_log
from sarship.ais import AisLogs
from sarship.ais.assignment import assign_pairs, find_candidate_pairs
from sarship.ais.geometry import compute_norms, compute_offsets_m, compute_unit_vectors
from sarship.ais.motion import interpolate_tracks, predict_image_positions
from sarship.ais.schema import KNOT_M_S, REPORT_DTYPE
from sarship.ais.tracks import Tracks
from sarship.core.errors import BadInputError
from sarship.geo.acquisition import Acquisition
from sarship.geo.orbit import Orbit

#: The report count of each log, and the first report of one vessel.
LOGS = {
    "noaa-2023.csv": "1000,636021061,2023-01-11T00:00:00,-80.04806,26.09241,MSC NAISHA III,Cargo",
    "noaa-2026.csv": "14,368164470,2026-01-01T00:00:03,-76.31518,36.84956,EASTERN BRANCH,Tug",
    "danish.csv": "12,219032994,2026-11-11T00:00:39,8.41924,55.476345,WIND PEAK,Cargo",
    "tagblock.nmea": "3,224651000,2014-12-10T00:32:41,-161.88089,-5.27598,,",
    "gatehouse.nmea": "2,367309370,2008-05-09T00:00:00.010,-122.76562,48.17774,,",
}


@pytest.mark.parametrize("file", LOGS)
def test_real_logs(real_data, file):
    count, mmsi, time, lon, lat, name, kind = LOGS[file].split(",")
    reports, vessels = read_log(real_data / "ais" / file)
    first = reports[reports["mmsi"] == int(mmsi)][0]
    assert len(reports) == int(count)
    assert datetime.fromtimestamp(first["time_s"], UTC) == datetime.fromisoformat(f"{time}Z")
    assert (first["lon"], first["lat"]) == pytest.approx((float(lon), float(lat)), abs=2e-5)
    assert (vessels[int(mmsi)].name or "", vessels[int(mmsi)].type or "") == (name, kind)


def test_real_log_without_timestamps_is_rejected(real_data):
    with pytest.raises(BadInputError, match=r"no time; NMEA needs a tag block"):
        AisLogs([real_data / "ais/undated.nmea"]).wait_until_loaded()


def parse_epoch_s(text):
    return datetime.strptime(text, "%d-%b-%Y %H:%M:%S.%f").replace(tzinfo=UTC).timestamp()


def get_values(element, name):
    return [found.get("value") for found in element.iterfind(f".//attrib[@name='{name}']")]


def read_opensarship(path):
    """Return the imaged positions, AIS states, declared lengths and viewing geometry."""
    with zipfile.ZipFile(path) as archive:
        meta = ElementTree.fromstring(archive.read(f"{path.stem}.xml"))
        records = archive.read("Ship.xml").decode("latin-1").split("<ship>")[1:]
    ships = [dict(re.findall(r"<(\w+)>([^<]*)</", record)) for record in records]
    tags = ("Center_x", "Center_y", "Time", "Longitude", "Latitude", "Sog", "Cog")
    x, y, time_s, lon, lat, sog, cog = np.array([[float(s[t]) for t in tags] for s in ships]).T
    start_s = parse_epoch_s(get_values(meta, "first_line_time")[0])
    states = meta.find(".//Orbit_State_Vectors")
    orbit = Orbit(
        np.array([parse_epoch_s(text) for text in get_values(states, "time")]) - start_s,
        np.array([get_values(states, f"{axis}_pos") for axis in "xyz"], float).T,
    )
    line_s = y * float(get_values(meta, "line_time_interval")[0])
    ranges = meta.find(".//SRGR_Coefficients")
    ranges_s = (
        np.array([parse_epoch_s(text) for text in get_values(ranges, "zero_doppler_time")])
        - start_s
    )
    coefficients = np.array([get_values(record, "srgr_coef") for record in ranges], float)
    nearest = np.abs(line_s[:, None] - ranges_s).argmin(axis=1)
    imaged_lonlat = orbit.geocode_points(
        line_s, polynomial.polyval(10 * x, coefficients[nearest].T, tensor=False)
    )
    columns = time_s, np.arange(len(x)), lon, lat, sog / 10, cog / 10, *np.zeros((3, len(x)))
    tracks = Tracks(np.array(np.rec.fromarrays(columns, REPORT_DTYPE)), start_s)
    acquisition = Acquisition(datetime.fromtimestamp(start_s, UTC), orbit, (1700.0,), ())
    lengths_m = np.array([float(ship["Length"]) or np.nan for ship in ships])
    states = interpolate_tracks(tracks, start_s + line_s)
    return (
        np.column_stack(imaged_lonlat),
        states,
        lengths_m,
        acquisition.compute_viewing_geometry(*imaged_lonlat),
    )


def test_azimuth_shift_predicts_real_signature_positions(real_data):
    residuals_m = []
    for path in sorted(real_data.glob("opensarship/*GRD*.zip")):
        imaged_lonlat, states, _, viewing = read_opensarship(path)
        positions = [states.lonlat] + [
            i.lonlat for v in (viewing, None) for i in predict_image_positions(states, v)
        ]
        along_m = [
            np.vecdot(compute_offsets_m(p, imaged_lonlat), compute_unit_vectors(viewing.track_deg))
            for p in positions
        ]
        residuals_m.append(np.abs(along_m)[:, compute_norms(states.velocity_m_s) > 3 * KNOT_M_S])
    residuals_m = np.hstack(residuals_m)
    unshifted_m, shifted_m, *nominal_m = np.median(residuals_m, axis=1)
    print(
        f"{residuals_m.shape[1]} ships: {unshifted_m=:.0f} {shifted_m=:.0f} {max(nominal_m)=:.0f}"
    )
    assert residuals_m.shape[1] > 50
    assert unshifted_m > 200
    assert shifted_m <= 50
    assert max(nominal_m) < unshifted_m / 2


def test_real_ships_are_assigned_their_own_reports(real_data):
    correct_count = total = 0
    for path in sorted(real_data.glob("opensarship/*GRD*.zip")):
        imaged_lonlat, states, lengths_m, viewing = read_opensarship(path)
        ships = [create_detection(0, 0)] * len(imaged_lonlat)
        pairs = find_candidate_pairs(
            ships, imaged_lonlat, states, lengths_m, *predict_image_positions(states, viewing)
        )
        correct_count += (pairs.track_indices == pairs.detection_indices)[assign_pairs(pairs)].sum()
        total += len(imaged_lonlat)
    print(f"{correct_count} of {total} paired as the dataset pairs them")
    assert correct_count >= 0.97 * total > 0
