"""Range-Doppler geocoding against the closed-form geometry of a circular orbit."""

from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Transformer

import fakes
from sarship.core.xml_document import Document
from sarship.geo.acquisition import Acquisition
from sarship.geo.geodesy import WGS84
from sarship.geo.geoid import TABLE_PATH, interpolate_geoid_height_m
from sarship.readers.opening import inspect_scene
from sarship.readers.sentinel1.geocoding import GrdGeoreference

ORBIT_RADIUS_M, SPEED_M_S, LIGHT_SPEED_M_S = 7.07e6, 7590, 299_792_458
TO_ECEF = Transformer.from_crs(4979, 4978, always_xy=True)


def create_georeference(lon=75.0, lat=0.0, **insertions):
    """`insertions` maps a tag to XML that is inserted before its closing tag."""
    text = fakes.format_annotation("VH", 16_000, 26_000, lon, lat)
    for tag, content in insertions.items():
        text = text.replace(f"</{tag}>", f"{content}</{tag}>")
    return GrdGeoreference(Document.parse_bytes(text.encode(), "annotation"))


def compute_slant_range_m(x):
    return np.polyval([5.2e-7, 0.51, 800_000], (x - 0.5) * 10)


def observe_pixel(georeference, x, y, lon=75.0, lat=0.0):
    """Return the zero-Doppler time, slant range and incidence angle of a geocoded pixel."""
    lonlat = georeference.convert_to_lonlat(np.array([x], float), np.array([y], float))
    point = np.ravel(TO_ECEF.transform(*lonlat, interpolate_geoid_height_m(*lonlat)))
    meridian = np.array([np.cos(np.radians(lon)), np.sin(np.radians(lon)), 0])
    angle = np.arctan2(point[2], point @ meridian)
    offset = ORBIT_RADIUS_M * (np.cos(angle) * meridian + [0, 0, np.sin(angle)]) - point
    up = np.ravel(TO_ECEF.transform(*lonlat, interpolate_geoid_height_m(*lonlat) + 1)) - point
    time_s = (angle - np.radians(lat)) * ORBIT_RADIUS_M / SPEED_M_S
    range_m = np.linalg.norm(offset)
    return time_s, range_m, np.degrees(np.arccos(offset @ up / range_m))


@given(st.floats(-180, 180), st.floats(-75, 75), st.floats(0, 26_000), st.floats(0, 16_000))
def test_pixel_lies_on_the_geoid_at_its_slant_range_and_time(lon, lat, x, y):
    georeference = create_georeference(lon, lat)
    time_s, range_m, _ = observe_pixel(georeference, x, y, lon, lat)
    delay_s = (compute_slant_range_m(x) - compute_slant_range_m(13_000)) / LIGHT_SPEED_M_S
    assert range_m == pytest.approx(compute_slant_range_m(x), abs=0.05)
    assert time_s == pytest.approx((y - 0.5) * fakes.LINE_INTERVAL_S + delay_s, abs=1e-6)
    lonlat = georeference.convert_to_lonlat(np.array([x]), np.array([y]))
    np.testing.assert_allclose(np.ravel(georeference.convert_to_pixels(*lonlat)), [x, y], atol=0.02)


def test_radar_looks_to_the_right():
    assert create_georeference().convert_to_lonlat(np.zeros(1), np.zeros(1))[0] > 75


def test_line_time_refers_to_the_pixel_centre():
    times = create_georeference().compute_times(np.zeros(2), np.array([0.5, 1000.5]))
    assert times == [fakes.START, fakes.START + timedelta(seconds=1.5)]


@pytest.mark.parametrize(("y", "offset_m"), [(600, 0), (700, 5000)])
def test_slant_range_uses_the_nearest_conversion_record(y, offset_m):
    record = (
        "<coordinateConversion><azimuthTime>2024-03-01T06:00:02</azimuthTime><gr0>1000</gr0>"
        "<grsrCoefficients>805000 0.51 5.2e-7</grsrCoefficients></coordinateConversion>"
    )
    range_m = observe_pixel(create_georeference(coordinateConversionList=record), 900, y)[1]
    expected = compute_slant_range_m(800 if offset_m else 900) + offset_m
    assert range_m == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(("x", "prf_hz"), [(100, 1717.1), (8990, 1717.1), (9010, 1451.6)])
def test_viewing_geometry_matches_the_closed_form_in_each_swath(x, prf_hz):
    georeference = create_georeference(
        downlinkInformationList="<downlinkInformation><swath>IW2</swath><prf>1451.6</prf>"
        "</downlinkInformation>",
        product="<swathMerging><a><swathMerge><swath>IW1</swath><b><swathBounds><lastRangeSample>"
        "8999</lastRangeSample></swathBounds></b></swathMerge></a></swathMerging>",
    )
    viewing = georeference.compute_viewing_geometry(np.array([x], float), np.array([0.5]))
    range_m = compute_slant_range_m(x)
    assert viewing.slant_range_m == pytest.approx(range_m, abs=0.05)
    assert viewing.speed_m_s == pytest.approx(SPEED_M_S)
    assert viewing.incidence_deg == pytest.approx(observe_pixel(georeference, x, 0.5)[2], abs=0.01)
    assert np.cos(np.radians(viewing.track_deg)) == pytest.approx(1, abs=1e-5)
    assert viewing.ambiguity_m == pytest.approx(0.055466 * range_m * prf_hz / 2 / SPEED_M_S)


def test_ground_axes_map_pixel_steps_to_east_and_north():
    georeference, x, y = create_georeference(lat=60.0), np.array([500.0]), np.array([500.0])
    step = np.array([3, -4])
    moved = georeference.convert_to_lonlat(x + step[0], y + step[1])
    bearing_deg, _, distance_m = WGS84.inv(*georeference.convert_to_lonlat(x, y), *moved)
    expected = distance_m * [np.sin(np.radians(bearing_deg[0])), np.cos(np.radians(bearing_deg[0]))]
    assert georeference.compute_ground_axes_m(x, y)[0] @ step == pytest.approx(expected, abs=0.01)


def test_slc_columns_are_evenly_spaced_in_slant_range(tmp_path):
    scene = inspect_scene(fakes.write_slc(tmp_path, np.ones((860, 2400))))
    time_s, range_m, _ = observe_pixel(scene.metadata.georeference, 300, 100.5, -30, 40)
    assert range_m == pytest.approx(800_000 + (4 * 300 - 0.5) * fakes.SLC_SAMPLE_M, abs=0.05)
    assert time_s == pytest.approx(100 * fakes.SLC_LINE_INTERVAL_S, abs=1e-6)


def test_acquisition_survives_serialisation():
    acquisition, lonlat = create_georeference().acquisition, (np.array([79.0]), np.array([0.5]))
    restored = Acquisition.from_json(acquisition.to_json())
    assert restored.compute_times(*lonlat) == acquisition.compute_times(*lonlat)
    assert restored.compute_viewing_geometry(*lonlat) == acquisition.compute_viewing_geometry(
        *lonlat
    )


def test_geoid_is_bilinear_and_has_its_known_extremes():
    corners = np.load(TABLE_PATH)[90 - 37 : 90 - 35, 180 + 25 : 180 + 27]
    heights_m = interpolate_geoid_height_m(np.array([25.25, 79, 147]), np.array([36.25, 5, -8]))
    assert heights_m[0] == pytest.approx([0.25, 0.75] @ corners @ [0.75, 0.25])
    assert heights_m[1:] == pytest.approx([-106, 84], abs=4)  # off Sri Lanka; New Guinea


def test_slc_swath_boundary_is_midway_between_the_valid_edges(tmp_path):
    scene = inspect_scene(fakes.write_slc(tmp_path, np.ones((860, 2400))))
    borders_m = scene.metadata.georeference.acquisition.swath_borders_m
    assert borders_m == pytest.approx([800_000 + (1270 + 1130) / 2 * fakes.SLC_SAMPLE_M])


@pytest.mark.parametrize("is_zipped", [False, True])
def test_orbit_file_replaces_the_state_vectors(tmp_path, is_zipped):
    safe = fakes.write_safe(tmp_path, {"VH": np.ones((9, 9), np.uint16)}, lon=75.0, lat=0.0)
    vectors = ""
    for time_s in range(-600, 600, 10):
        angle, longitude = time_s * SPEED_M_S / ORBIT_RADIUS_M, np.radians(75.01)
        x, y = ORBIT_RADIUS_M * np.cos(angle) * np.array([np.cos(longitude), np.sin(longitude)])
        vectors += (
            f"<OSV><UTC>UTC={fakes.START + timedelta(seconds=time_s):%Y-%m-%dT%H:%M:%S}</UTC>"
            f"<X>{x}</X><Y>{y}</Y><Z>{ORBIT_RADIUS_M * np.sin(angle)}</Z></OSV>"
        )
    (tmp_path / "orbit").mkdir()
    path = tmp_path / "orbit/a.EOF"
    path.write_text(f"<a><Mission>Sentinel-1A</Mission><List_of_OSVs>{vectors}</List_of_OSVs></a>")
    path = fakes.write_zip(path.parent, tmp_path / "a.EOF.zip") if is_zipped else path
    georeference = inspect_scene(safe, orbit_path=path).metadata.georeference
    assert observe_pixel(georeference, 0.5, 0.5, 75.01)[1] == pytest.approx(800_000, abs=0.05)
