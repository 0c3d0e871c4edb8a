from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fakes
import sarship
from sarship.core.errors import SarshipError
from sarship.geo.geodesy import WGS84
from sarship.readers.opening import inspect_scene, open_scene

# In the merged image: in one burst; at a burst boundary in each swath; at the swath boundary.
SHIPS = [(100, 180), (150, 335), (450, 275), (300, 450), (300, 585), (500, 700)]
POWER = 0.01 * fakes.simulate_sea_with_ships((860, 600), SHIPS, length_px=10)


@pytest.fixture(scope="module")
def slc(tmp_path_factory):
    phase = np.random.default_rng(0).uniform(0, 2 * np.pi, (860, 2400))
    samples = np.sqrt(POWER).repeat(4, axis=1) * np.exp(1j * phase)
    return fakes.write_slc(tmp_path_factory.mktemp("slc"), samples)


@pytest.fixture(scope="module")
def merged(slc):
    with open_scene(slc) as scene:
        return scene.read_window(slice(0, scene.metadata.height))[0]


def test_bursts_and_swaths_merge_into_the_image_that_they_were_cut_from(merged):
    valid = np.zeros((850, 600), bool)
    valid[70:850, 8:300] = valid[10:790, 300:592] = True
    assert np.array_equal(merged > 0, valid)
    np.testing.assert_allclose(merged[valid], np.sqrt(POWER[:850][valid]), atol=0.004)


@settings(max_examples=20)
@given(st.integers(0, 849), st.integers(1, 400), st.integers(0, 599), st.integers(1, 400))
def test_any_window_equals_the_same_part_of_the_whole_image(slc, merged, top, height, left, width):
    bottom, columns = min(top + height, 850), slice(left, left + width)
    with open_scene(slc) as scene:
        assert np.array_equal(
            scene.read_window(slice(top, bottom), columns)[0], merged[top:bottom, columns]
        )


@pytest.mark.slow
def test_each_ship_is_found_once_with_its_own_time(slc, tmp_path):
    ships = sarship.detect(slc, land="none")
    fakes.assert_detections_match(ships, SHIPS)
    for ship, (_, y) in zip(ships, fakes.get_detection_centres(ships), strict=True):
        expected = fakes.START + timedelta(seconds=(y - 0.5) * fakes.SLC_LINE_INTERVAL_S)
        assert abs(ship.time - expected) < timedelta(milliseconds=0.1)
    from_zip = sarship.detect(fakes.write_zip(slc, tmp_path / "a.zip"), land="none")
    assert [ship.xyxy for ship in from_zip] == [ship.xyxy for ship in ships]


def test_a_swath_that_was_not_downloaded_is_left_out_but_an_empty_one_is_refused(tmp_path, caplog):
    safe = fakes.write_slc(tmp_path, np.sqrt(POWER).repeat(4, axis=1))
    far = next(safe.glob("measurement/*iw2*"))
    far.write_bytes(b"")
    with pytest.raises(SarshipError, match=r"iw2.* is empty"):
        sarship.detect(safe)
    far.unlink()
    with open_scene(safe) as scene:
        assert scene.metadata.properties["Left out"] == "IW2"
        assert not scene.read_window(slice(0, 850))[0][:, 300:].any()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("<linesPerBurst>300", "<linesPerBurst>299", "damaged burst list"),
        ("06:00:01", "09:00:01", "over the limit"),
        ("<mode>IW", "<mode>WV", "mode WV"),
    ],
)
def test_impossible_bursts_are_refused(tmp_path, old, new, cause):
    safe = fakes.write_slc(tmp_path, np.ones((860, 2400)))
    for path in safe.glob("annotation/*.xml"):
        path.write_text(path.read_text().replace(old, new))
    with pytest.raises(SarshipError, match=cause):
        sarship.detect(safe)


def compute_grid_errors_m(scene, by_time):
    """Return the distance of each geolocation grid node from its geocoded pixel."""
    errors, mosaic = [], scene.bands[0].mosaic
    measurements = [
        m for m in scene.bands[0].product.measurements if m.pol == scene.metadata.polarisations[0]
    ]
    for measurement, swath in zip(measurements, mosaic.swaths, strict=True):
        annotation = scene.bands[0].product.read_xml(measurement.annotation)
        tags = ("pixel", "line", "height", "longitude", "latitude")
        nodes = annotation.find_all(".//geolocationGridPoint")
        sample, row, height, lon, lat = np.array([[n.get_number(t) for t in tags] for n in nodes]).T
        burst = (row // annotation.get_number("swathTiming/linesPerBurst")).astype(int)
        line = row - np.array([b.row_offset for b in swath.bursts])[burst]
        if by_time:
            seconds = [
                (node.get_time("azimuthTime") - mosaic.start).total_seconds() for node in nodes
            ]
            line = np.divide(seconds, mosaic.line_interval_s)
        x = (swath.first_sample + sample + 0.5) / 4
        errors += list(
            WGS84.inv(
                lon, lat, *scene.metadata.georeference.convert_to_lonlat(x, line + 0.5, height)
            )[2]
        )
    return errors


@pytest.mark.parametrize("name", ["DAA1.SAFE", "7768.zip", "F396.zip", "07B5.zip"])
def test_real_geolocation_grids_are_reproduced(real_data, name):
    # In 2014, a burst's time is up to three lines off its grid row's, and locates the pixels.
    scene = inspect_scene(next(real_data.glob(f"sentinel1/*{name}")))
    errors_m = compute_grid_errors_m(scene, by_time=name == "07B5.zip")
    print(f"{name}: {max(errors_m):.2f} m at worst")
    assert max(errors_m) < 5


@pytest.mark.parametrize(("name", "day"), [("F396.zip", "20220827"), ("07B5.zip", "20141003")])
def test_a_real_orbit_file_agrees_with_the_products_own(real_data, name, day):
    product, orbit = (next(real_data.glob(f"sentinel1/*{end}")) for end in (name, f"V{day}*"))
    x, y = np.array([[100.0, 16_000], [100, 12_000]])
    annotated, precise = (
        inspect_scene(product, orbit_path=o).metadata.georeference.convert_to_lonlat(x, y)
        for o in (None, orbit)
    )
    assert 0 < WGS84.inv(*annotated, *precise)[2].max() < 2
    with pytest.raises(SarshipError, match="does not cover"):
        inspect_scene(next(real_data.glob("sentinel1/*DAA1.SAFE")), orbit_path=orbit)
    with pytest.raises(SarshipError, match="give one of Sentinel-1B"):
        inspect_scene(next(real_data.glob("sentinel1/*5371.SAFE")), orbit_path=orbit)


def test_a_real_products_noise_is_taken_from_each_bursts_own_vector(real_data):
    with open_scene(next(real_data.glob("sentinel1/*DAA1.SAFE"))) as scene:
        burst, tables = (
            scene.bands[0].mosaic.swaths[0].bursts[0],
            scene.bands[0].product.measurements[0],
        )
        line = 700 - burst.row_offset
        sigma0 = scene.bands[0].compute_noise(slice(line, line + 1), slice(100, 101)).item()
        noise, calibration = (
            scene.bands[0].product.read_xml(tables.noise),
            scene.bands[0].product.read_xml(tables.calibration),
        )
    # The first vector is labelled with a line before the image, but has the first burst's time.
    azimuth_factor = np.interp(
        700,
        noise.get_numbers(".//noiseAzimuthVector/line"),
        noise.get_numbers(".//noiseAzimuthLut"),
    )
    expected = (
        noise.get_numbers(".//noiseRangeLut")[10]
        * azimuth_factor
        / calibration.get_numbers(".//sigmaNought")[10] ** 2
    )
    assert sigma0 == pytest.approx(expected, rel=0.002)
