import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sarship
from sarship.datasets.opensarship_ais import read_identified_ships
from sarship.maritime.dimensions import measure_contrast_db, measure_ships
from sarship.readers.chips import Chip
from sarship.readers.radiometry import CALIBRATED_RADIOMETRY, UINT8_RADIOMETRY
from sarship.simulation.fields import generate_speckle
from sarship.simulation.targets import add_patch, generate_sidelobe_pattern

NORTH_UP = np.diag([10.0, -10.0])
SIDE_PX = 112
MIDDLE = SIDE_PX / 2


def rotate_axes(axes_m, degrees):
    """Rotate ground axes clockwise."""
    sin, cos = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    return np.array([[cos, sin], [-sin, cos]]) @ axes_m


def simulate_hull(length_m, heading_deg, axes_m=NORTH_UP, centre_xy=(MIDDLE, MIDDLE), blur_m=8.0):
    """Return the power of a blurred, uniform hull 20 dB over the clutter, and its box."""
    grid_xy = np.stack(np.meshgrid(*[np.arange(SIDE_PX) + 0.5] * 2), axis=-1)
    ship_m = np.abs((grid_xy - centre_xy) @ rotate_axes(axes_m, -heading_deg).T)
    beyond_m = np.maximum(ship_m - (length_m / 13, length_m / 2) + blur_m, 0)
    power = 100 * np.exp(-0.5 * (beyond_m**2).sum(axis=-1) / blur_m**2)
    visible_xy = grid_xy[power > 4]
    return power, np.concatenate([visible_xy.min(axis=0) - 1, visible_xy.max(axis=0) + 1])


def add_clutter(power):
    return np.sqrt(
        power + generate_speckle(np.random.default_rng(1), power.shape, 5, 0.8), dtype=np.float32
    )


def measure_one_ship(
    amplitude, xyxy, axes_m=NORTH_UP, radiometry=CALIBRATED_RADIOMETRY, track_deg=None
):
    track = None if track_deg is None else np.array([track_deg])
    sizes = measure_ships([Chip(amplitude, 0, 0)], xyxy[None], axes_m[None], radiometry, track)
    return np.concatenate(sizes)


def compute_axis_error_deg(a, b):
    return abs((a - b + 90) % 180 - 90)


@given(
    length_m=st.floats(120, 350),
    heading_deg=st.floats(0, 180),
    pixel_m=st.sampled_from([(10, 10), (10, -10), (-18, 14), (13, 14), (20, -20)]),
    turn_deg=st.floats(0, 360),
)
def test_dimensions_are_independent_of_the_grid(length_m, heading_deg, pixel_m, turn_deg):
    axes_m = rotate_axes(np.diag(pixel_m), turn_deg)
    power, xyxy = simulate_hull(length_m, heading_deg, axes_m)
    # Across the track, since this hull has none of a real one's smear.
    length, width, heading = measure_one_ship(
        add_clutter(power), xyxy, axes_m, track_deg=heading_deg + 90
    )
    assert length == pytest.approx(length_m, abs=30)
    assert np.isnan(width)
    assert 0 <= heading < 180
    assert compute_axis_error_deg(heading, heading_deg) < 4


@given(heading_deg=st.floats(0, 180), gain=st.floats(1e-3, 1e4), shift=st.integers(0, 20_000))
def test_dimensions_are_invariant_to_gain_translation_and_transposition(heading_deg, gain, shift):
    power, xyxy = simulate_hull(180, heading_deg)
    amplitude = add_clutter(power)
    chip = Chip(gain * amplitude.T, top=shift, left=2 * shift)
    moved = xyxy[[1, 0, 3, 2]] + np.tile([2 * shift, shift], 2)
    length, _, heading = np.concatenate(
        measure_ships([chip], moved[None], NORTH_UP[None, :, ::-1], CALIBRATED_RADIOMETRY)
    )
    expected = measure_one_ship(amplitude, xyxy)
    assert length == pytest.approx(expected[0], abs=2)
    assert compute_axis_error_deg(heading, expected[2]) < 0.1


@pytest.mark.parametrize("heading_deg", [0, 35, 90, 120])
def test_sidelobes_are_excluded(heading_deg):
    power, xyxy = simulate_hull(200, heading_deg)
    expected = measure_one_ship(add_clutter(power), xyxy)
    add_patch(power, 3000 * generate_sidelobe_pattern(np.random.default_rng(0), 50), 6, 6)
    length, _, heading = measure_one_ship(add_clutter(power), xyxy + np.array([-3, -3, 3, 3]))
    assert length == pytest.approx(expected[0], abs=25)
    assert compute_axis_error_deg(heading, heading_deg) < 4


def test_neighbouring_boat_and_quay_are_excluded():
    power, xyxy = simulate_hull(300, 45)
    expected = measure_one_ship(add_clutter(power), xyxy)
    power += 3 * simulate_hull(50, 100, centre_xy=xyxy[:2] + 3)[0]
    power[:, int(xyxy[2]) + 1 :] += 60
    length, _, heading = measure_one_ship(add_clutter(power), xyxy)
    assert length == pytest.approx(expected[0], abs=8)
    assert compute_axis_error_deg(heading, 45) < 2


def test_azimuth_smear_is_subtracted():
    power, xyxy = simulate_hull(120, 0)
    along, across = (
        measure_one_ship(add_clutter(power), xyxy, track_deg=track)[0] for track in (0, 90)
    )
    assert along < across - 20
    assert measure_one_ship(add_clutter(power), xyxy)[0] == along


def test_a_bright_point_is_not_a_large_ship():
    power = np.zeros((SIDE_PX, SIDE_PX))
    add_patch(power, 10_000 * generate_sidelobe_pattern(np.random.default_rng(0), 50), 6, 6)
    assert 10 <= measure_one_ship(add_clutter(power), np.array([52.0, 52, 61, 61]))[0] < 55


@pytest.mark.parametrize("length_m", [25, 140])
def test_fine_pixels_measure_the_hull_directly(length_m):
    axes_m = NORTH_UP * 0.15
    power, xyxy = simulate_hull(length_m, 60, axes_m, blur_m=0.7)
    pixels = np.rint(30 * (add_clutter(power) - 1)).clip(0, 255)  # most of the sea is black
    length, width, heading = measure_one_ship(pixels, xyxy, axes_m, radiometry=UINT8_RADIOMETRY)
    assert length == pytest.approx(length_m, rel=0.12)
    assert width == pytest.approx(length_m / 6.5, abs=2)
    assert compute_axis_error_deg(heading, 60) < 3


def test_coarse_uint8_length_is_independent_of_gain():
    power, xyxy = simulate_hull(200, 80)
    dim, bright = (np.rint(gain * add_clutter(power)).clip(0, 255) for gain in (20, 60))
    lengths_m = [
        measure_one_ship(pixels, xyxy, radiometry=UINT8_RADIOMETRY)[0] for pixels in (dim, bright)
    ]
    assert lengths_m == pytest.approx([200, 200], abs=20)


@given(
    fill=st.sampled_from([np.nan, 0.0, 1.0, None]),
    corner=st.tuples(st.floats(-3, 45), st.floats(-3, 45)),
    size=st.tuples(st.floats(0.1, 30), st.floats(0.1, 30)),
    radiometry=st.sampled_from([CALIBRATED_RADIOMETRY, UINT8_RADIOMETRY]),
)
def test_any_box_on_any_chip_gets_a_size(fill, corner, size, radiometry):
    amplitude = add_clutter(np.zeros((40, 40)))
    amplitude[:, 20:] = np.nan
    if fill is not None:
        amplitude[:] = fill
    length, _, heading = measure_one_ship(
        amplitude, np.r_[corner, np.add(corner, size)], radiometry=radiometry
    )
    assert 0 < length < 450
    assert 0 <= heading < 180


def test_contrast_is_the_peak_in_the_box_over_the_clutter():
    amplitude = np.full((SIDE_PX, SIDE_PX), 0.03, np.float32)
    amplitude[50, 50:52], amplitude[80, 80] = (0.3, np.nan), 30
    arguments = [Chip(amplitude, 1000, 2000)], np.array([[2045.0, 1045, 2055, 1055]])
    assert measure_contrast_db(*arguments, CALIBRATED_RADIOMETRY) == pytest.approx([20], abs=0.01)
    assert np.isnan(measure_contrast_db(*arguments, UINT8_RADIOMETRY)).all()


def test_no_detections_give_empty_columns():
    sizes = measure_ships([], np.zeros((0, 4)), np.zeros((0, 2, 2)), CALIBRATED_RADIOMETRY)
    assert [column.shape for column in sizes] == [(0,)] * 3


@pytest.mark.slow
def test_real_ships_agree_with_ais_and_count_once(real_data):
    """This scene is among those fitted on; `tools/fit_size.py` gives the held-out figures."""
    errors_m, errors_deg, duplicate_count = [], [], 0
    for ship in read_identified_ships(next(real_data.glob("opensarship/*E792.zip")))[:60]:
        chip = ship.power["VV"]
        power = generate_speckle(np.random.default_rng(0), (128, 128), 5, 0.8) * np.median(chip)
        if len(chip) > 128 or np.isnan(ship.length_m):
            continue
        first = 64 - len(chip) // 2
        power[first : first + len(chip), first : first + len(chip)] = chip
        detected_xyxy = np.reshape([s.xyxy for s in sarship.detect(power, units="power")], (-1, 4))
        in_line = (detected_xyxy[:, :2] < 66) & (detected_xyxy[:, 2:] > 63)
        duplicate_count += max(in_line.any(axis=1).sum() - 1, 0)
        for xyxy in detected_xyxy[in_line.all(axis=1)]:
            length, _, heading = measure_one_ship(np.sqrt(power), xyxy, ship.ground_axes_m)
            errors_m.append(abs(length - ship.length_m))
            errors_deg.append(compute_axis_error_deg(heading, ship.heading_deg))
    assert len(errors_m) > 45
    assert np.mean(errors_m) < 15
    assert np.nanmedian(errors_deg) < 10
    assert duplicate_count <= 1  # one ship has a boat beside it
