import cv2
import numpy as np
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st

from fakes import write_safe
from sarship.geo.acquisition import ViewingGeometry
from sarship.geo.georeference import MapGeoreference
from sarship.maritime.azimuth_ambiguities import find_azimuth_ambiguities
from sarship.readers.chips import Chip, Overview
from sarship.readers.opening import open_scene
from sarship.simulation.fields import generate_speckle
from sarship.simulation.targets import add_patch

SHAPE = (1216, 256)
SOURCE = np.array([100, 100])


@pytest.fixture(scope="module")
def georeference(tmp_path_factory):
    safe = write_safe(tmp_path_factory.mktemp("safe"), {"VH": np.ones(SHAPE, np.uint16)})
    with open_scene(safe) as scene:
        return scene.metadata.georeference


#: Wavelength x range x pulse rate / (2 x speed), in lines of 1.5 ms at 6,840 m/s over the ground.
OFFSET = np.array([3, round(0.055466 * 800_500 * 1717.1 / (2 * 7590) / 10.25)])


class SimulatedScene:
    """Gaussian targets on speckle of unit power, with the chips and overview of an inference."""

    def __init__(self, shape=SHAPE):
        tile = generate_speckle(np.random.default_rng(0), (256, 256), 5, 0.8)
        self.power = np.tile(tile, (5, 5))[: shape[0], : shape[1]].copy()
        self.xyxy = []

    def add_target(self, xy, db, sigma_xy=(0.9, 0.9), detected=True):
        cols, rows = (np.exp(-0.5 * (np.arange(-30, 31) / sigma) ** 2) for sigma in sigma_xy)
        add_patch(self.power, 10 ** (db / 10) * np.outer(rows, cols), xy[1] - 30, xy[0] - 30)
        if detected:
            half = 2.5 * np.array(sigma_xy)
            self.xyxy.append(np.r_[xy - half, xy + half] + 0.5)
        return self

    def add_defocused_target(self, xy, db):
        return self.add_target(xy, db, (0.9, 4))

    def find_ambiguities(self, georeference, step=8, origin=0):
        amplitude = np.sqrt(self.power)
        corners = np.maximum(np.array(self.xyxy).astype(int) + np.array([-24, -24, 24, 24]), 0)
        chips = [Chip(amplitude[t:b, x:r] / 600, t, x) for x, t, r, b in corners]
        read = np.nan_to_num(amplitude[origin:, origin:])
        cells = cv2.blur(read, (2, 2)).reshape(len(read) // step, step, -1, step)
        overview = Overview(cells.mean(axis=(1, 3)), cells.max(axis=(1, 3)), step, origin, origin)
        return find_azimuth_ambiguities(np.array(self.xyxy), chips, overview, georeference).tolist()


@pytest.mark.parametrize(("step", "origin"), [(1, 0), (8, 0), (8, 64), (16, 0)])
def test_bright_ship_has_an_ambiguity_on_each_side(georeference, step, origin):
    ship = np.array([150, 600])
    scene = SimulatedScene().add_target(ship, 38, (4, 2))
    scene.add_defocused_target(ship + OFFSET, 13).add_defocused_target(ship + OFFSET * (1, -1), 13)
    assert scene.find_ambiguities(georeference, step, origin) == [False, True, True]


@pytest.mark.parametrize(
    ("error_xy", "db", "sigma_xy"),
    [
        pytest.param((0, 0), 28, (0.9, 4), id="too bright"),
        pytest.param((13, 0), 13, (0.9, 4), id="out of line"),
        pytest.param((0, 40), 13, (0.9, 4), id="too far"),
        pytest.param((0, -40), 13, (0.9, 4), id="too near"),
        pytest.param((0, 0), 20, (0.9, 0.9), id="sharp"),
        pytest.param((0, 0), 16, (5, 3), id="wider than its source"),
    ],
)
def test_coincidental_ship_is_not_an_ambiguity(georeference, error_xy, db, sigma_xy):
    scene = SimulatedScene().add_target(SOURCE, 38, (1.2, 3))
    assert scene.add_target(SOURCE + OFFSET + error_xy, db, sigma_xy).find_ambiguities(
        georeference
    ) == [False, False]


def test_defocused_target_needs_a_lower_ratio(georeference):
    scene = (
        SimulatedScene().add_target(SOURCE, 38, (1.2, 3)).add_defocused_target(SOURCE + OFFSET, 20)
    )
    assert scene.find_ambiguities(georeference) == [False, True]


@pytest.mark.parametrize(("source_db", "expected"), [(45, True), (33, False)])
def test_second_order_ambiguity_needs_a_higher_ratio(georeference, source_db, expected):
    scene = (
        SimulatedScene()
        .add_target(SOURCE, source_db, (2, 2))
        .add_defocused_target(SOURCE + OFFSET * (4, 2), 12)
    )
    assert scene.find_ambiguities(georeference) == [False, expected]


def simulate_coast(*buildings_x):
    scene = SimulatedScene()
    scene.power[:200] *= 20
    for x in buildings_x:
        scene.add_target(np.array([x, SOURCE[1]]), 45, detected=False)
    return scene


def test_land_scatterer_is_a_source(georeference):
    assert simulate_coast(100).add_defocused_target(SOURCE + OFFSET, 17).find_ambiguities(
        georeference
    ) == [True]


def test_focused_target_is_not_an_ambiguity_of_land(georeference):
    assert simulate_coast(100).add_target(SOURCE + OFFSET, 17).find_ambiguities(georeference) == [
        False
    ]


def test_land_source_requires_ambiguities_of_its_neighbours(georeference):
    scene = simulate_coast(100, 140).add_defocused_target(SOURCE + OFFSET, 17)
    assert scene.find_ambiguities(georeference) == [False]
    assert scene.add_defocused_target(SOURCE + OFFSET + (40, 0), 15).find_ambiguities(
        georeference
    ) == [True, True]


def test_nodata_and_image_border_are_not_sources(georeference):
    scene = (
        SimulatedScene()
        .add_defocused_target(SOURCE + OFFSET, 13)
        .add_defocused_target(np.array([1, 1]), 13)
    )
    scene.power[: SOURCE[1] + OFFSET[1] - 3, 50:] = np.nan
    assert scene.find_ambiguities(georeference) == [False, False]


class GeocodedPass(MapGeoreference):
    """A north-up map of 10 m pixels at the equator, whose pass is known."""

    def __init__(self, track_deg, lon):
        crs = rasterio.CRS.from_proj4(f"+proj=tmerc +lon_0={lon} +datum=WGS84")
        super().__init__(rasterio.Affine(10, 0, -6000, 0, -10, 6000), crs, 1216, 1216)
        self.track_deg = track_deg

    def compute_viewing_geometry(self, x, y):
        return ViewingGeometry(*np.outer([850e3, 7590, 38, self.track_deg, 4800], np.ones(len(x))))


@settings(max_examples=15)
@given(track_deg=st.floats(0, 360), lon=st.sampled_from([0, 180]))
def test_ambiguities_follow_the_track_on_a_map_grid(track_deg, lon):
    scene = SimulatedScene((1216, 1216)).add_target(np.array([608, 608]), 40, (2, 2))
    for turn_deg in (0, 180, 3, 90):
        scene.add_target(608 + compute_offset_px(track_deg + turn_deg, 4800), 14, (2, 2))
    assert scene.find_ambiguities(GeocodedPass(track_deg, lon)) == [False, True, True, False, False]


def create_export(lat):
    crs = rasterio.CRS.from_proj4(f"+proj=aeqd +lon_0=180 +lat_0={lat} +datum=WGS84")
    transform = rasterio.Affine.scale(10, -10) @ rasterio.Affine.translation(-608, -608)
    return MapGeoreference(transform, crs, 1216, 1216)


def compute_offset_px(bearing_deg, distance_m):
    bearing = np.radians(bearing_deg)
    return np.rint(distance_m / 10 * np.array([np.sin(bearing), -np.cos(bearing)])).astype(int)


def simulate_export(*bearings_deg, distance_m=5700, db=14, sigma_xy=(0.9, 4)):
    """Return a bright ship at the centre, and a faint target at each bearing."""
    scene = SimulatedScene((1216, 1216)).add_target(np.array([608, 608]), 40, (2, 2))
    for bearing_deg in bearings_deg:
        scene.add_target(608 + compute_offset_px(bearing_deg, distance_m), db, sigma_xy)
    return scene


@pytest.mark.parametrize(("lat", "track_deg"), [(0, 348), (0, 192), (45, 351), (-45, 200)])
def test_export_ambiguities_are_found_in_either_pass_direction(lat, track_deg):
    scene = simulate_export(track_deg, track_deg + 180, track_deg + 4)
    assert scene.find_ambiguities(create_export(lat)) == [False, True, True, False]


@pytest.mark.parametrize(
    "arguments",
    [{"distance_m": 4200}, {"db": 22}, {"sigma_xy": (0.9, 0.9)}, {"sigma_xy": (6, 4)}],
    ids=["too near", "too bright", "sharp and alone", "wider than its source"],
)
def test_coincidental_ship_in_an_export_is_not_an_ambiguity(arguments):
    assert simulate_export(348, **arguments).find_ambiguities(create_export(0)) == [False, False]


def test_sharp_export_ambiguities_confirm_each_other():
    scene = simulate_export(348, 168, sigma_xy=(0.9, 0.9))
    assert scene.find_ambiguities(create_export(0)) == [False, True, True]


def test_an_export_has_only_one_pass_direction():
    scene = simulate_export(348, 168, 192)
    assert scene.find_ambiguities(create_export(0)) == [False, True, True, False]


def test_a_match_among_many_boats_is_not_significant():
    assert not any(simulate_export(*range(348, 700, 16)).find_ambiguities(create_export(0)))


def test_no_detections_give_an_empty_mask(georeference):
    overview = Overview(np.ones((4, 4)), np.ones((4, 4)), 8, 0, 0)
    assert find_azimuth_ambiguities(np.zeros((0, 4)), [], overview, georeference).shape == (0,)
