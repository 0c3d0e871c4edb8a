import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fakes import convert_to_digital_numbers, simulate_sea_with_ships
from sarship.inference.prescreening import CELL_PX, CellStatistics, select_candidate_windows
from sarship.inference.pyramid import Pyramid
from sarship.inference.tiling import Span, Window
from sarship.readers.radiometry import CALIBRATED_RADIOMETRY, UINT8_RADIOMETRY


def find_candidate_cells(pixels, radiometry, land=None):
    return CellStatistics.from_pyramid(Pyramid(pixels, CELL_PX), radiometry).find_candidates(land)


@pytest.mark.parametrize("seed", range(4))
def test_prescreening_passes_faint_boats(seed):
    boats = [(x, y) for x in range(40, 800, 120) for y in range(50, 800, 120)]
    cells = find_candidate_cells(
        convert_to_digital_numbers(simulate_sea_with_ships((800, 800), boats, seed, 12, 3)),
        CALIBRATED_RADIOMETRY,
    )
    assert all(cells[y // 32, x // 32] for x, y in boats)


def test_a_no_data_edge_is_no_candidate():
    pixels = convert_to_digital_numbers(simulate_sea_with_ships((500, 500), []))
    baseline_count = find_candidate_cells(pixels, CALIBRATED_RADIOMETRY).sum()
    pixels[:, :210] = 0
    assert find_candidate_cells(pixels, CALIBRATED_RADIOMETRY).sum() <= baseline_count + 1


@given(st.integers(0, 999), st.floats(-2, 2), st.floats(0, 0.05))
def test_window_cores_cover_every_candidate_cell(seed, slope, density):
    rows, cols = np.mgrid[-12:13, -12:13]
    cells = (np.abs(rows - slope * cols) < 1.5) | (
        np.random.default_rng(seed).random((25, 25)) < density
    )
    covered = np.zeros((800, 800), bool)
    for window in select_candidate_windows(cells, Window(*[Span(0, 800, 0, 800)] * 2), 10):
        left, top, right, bottom = window.core_xyxy
        covered[top:bottom, left:right] = True
    assert covered[::32, ::32][cells].all()


def test_a_diagonal_shore_is_covered_by_less_than_half_of_its_tile():
    windows = select_candidate_windows(
        np.eye(25, dtype=bool), Window(*[Span(0, 800, 0, 800)] * 2), 10
    )
    assert sum(np.prod(window.shape) for window in windows) < 0.45 * 800**2


def test_textured_clutter_is_rejected_but_not_a_faint_boat_in_a_channel_through_it():
    rng = np.random.default_rng(0)
    pixels = np.kron(rng.lognormal(5, 0.3, (400, 400)), np.ones((2, 2))).astype(np.uint16)
    pixels[:, 384:416], pixels[100:104, 400:404] = 40, 112
    pixels[600:604, 100:104] = 600
    cells = find_candidate_cells(pixels, CALIBRATED_RADIOMETRY)
    assert cells[3, 12]
    assert cells[18, 3]
    assert cells[:, :9].mean() < 0.05


def test_a_tiles_candidates_do_not_depend_on_the_run_that_it_is_cropped_from():
    pixels = np.random.default_rng(0).lognormal(5, 0.6, (320, 960)).astype(np.uint16)
    pixels[:, :320] //= 2
    run = CellStatistics.from_pyramid(Pyramid(pixels, CELL_PX), CALIBRATED_RADIOMETRY)
    expected = find_candidate_cells(pixels[:, 320:640], CALIBRATED_RADIOMETRY)
    assert np.array_equal(run.crop_columns(320, 640).find_candidates(), expected)


def draw_shore():
    """Return digital numbers with land from column 110 on, and its mask."""
    pixels = np.full((250, 250), 20, np.uint16)
    pixels[:, 110:] = np.random.default_rng(0).integers(60, 140, (250, 140))
    return pixels, pixels[::2, ::2] > 20


def test_a_land_mask_rejects_a_plain_shore_and_bright_scatterers_inland():
    pixels, land = draw_shore()
    pixels[40:44, 120:124] = 3000
    assert find_candidate_cells(pixels, CALIBRATED_RADIOMETRY)[:, 3].all()
    assert not find_candidate_cells(pixels, CALIBRATED_RADIOMETRY, land).any()


@pytest.mark.parametrize(
    ("columns", "value"),
    [(slice(100, 104), 60), (slice(106, 110), 400), (slice(110, 114), 400)],
    ids=["faint boat off the shore", "ship at berth", "ship where the map has land"],
)
def test_a_land_mask_keeps_ships_at_the_shore(columns, value):
    pixels, land = draw_shore()
    pixels[140:144, columns] = value
    cells = find_candidate_cells(pixels, CALIBRATED_RADIOMETRY, land)
    assert np.argwhere(cells).tolist() == [[4, 3]]


def test_a_saturated_ship_at_a_saturated_quay_passes():
    pixels, land = draw_shore()
    pixels[:, 110:] = pixels[140:150, 106:110] = 255
    assert find_candidate_cells(pixels.astype(np.uint8), UINT8_RADIOMETRY, land)[4, 3]


@pytest.mark.parametrize(
    ("mean", "looks"), [(1, 4.4), (6, 1.5), (20, 0.5)], ids=["black", "dark", "rough"]
)
def test_a_dim_8_bit_sea_is_rejected_but_a_dim_boat_passes(mean, looks):
    power = np.random.default_rng(0).gamma(looks, 1 / looks, (800, 800))
    pixels = (mean * np.sqrt(cv2.resize(power[:400, :400], None, fx=2, fy=2))).astype(np.uint8)
    pixels[100:104, 100:104] = 4 * mean + 10
    cells = find_candidate_cells(pixels, UINT8_RADIOMETRY)
    assert cells[3, 3]
    assert cells.mean() < 0.02


def test_a_saturated_ship_on_a_bright_sea_passes():
    pixels = np.random.default_rng(0).normal(160, 35, (320, 320)).clip(0, 235).astype(np.uint8)
    pixels[100:106, 100:106] = 255
    assert np.argwhere(find_candidate_cells(pixels, UINT8_RADIOMETRY)).tolist() == [[3, 3]]
