"""Tiling, prescreening and merging across tile boundaries, with an error-free detector."""

import tracemalloc
from dataclasses import dataclass, field
from itertools import pairwise

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fakes import convert_to_digital_numbers, simulate_sea_with_ships, write_raster
from sarship.core import boxes
from sarship.core.boxes import BoxSet
from sarship.inference.resampling import downsample_scene
from sarship.inference.tiled_inference import TiledInference
from sarship.inference.tiling import TilingConfig
from sarship.readers.opening import open_scene
from sarship.readers.scene import Scene


@dataclass
class ThresholdDetector:
    default_min_score: float = 0.5
    shapes: list = field(default_factory=list)

    def __call__(self, amplitudes, *_):
        detected = []
        for amplitude in amplitudes:
            self.shapes.append(amplitude.shape)
            xywh = cv2.connectedComponentsWithStats((amplitude > 500).view(np.uint8))[2][1:, :4]
            xyxy = np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]).astype(float)
            detected.append(BoxSet(xyxy, np.full(len(xyxy), 0.9)))
        return detected

    @property
    def pixel_count(self):
        return sum(height * width for height, width in self.shapes)


def detect_boxes(pixels, tiling, exhaustive, detector=None, compute_skip_mask=None):
    scene = open_scene(pixels)
    return (
        TiledInference(
            scene, detector or ThresholdDetector(), 0.5, tiling, exhaustive, compute_skip_mask
        )
        .detect_ships()
        .boxes.xyxy
    )


def draw_ships(ships_xyxy, shape=(500, 500)):
    pixels = convert_to_digital_numbers(simulate_sea_with_ships(shape, []))
    for left, top, right, bottom in ships_xyxy:
        pixels[top:bottom, left:right] = 2000
    return pixels


@given(st.integers(1, 5000), st.integers(64, 900), st.floats(0, 0.9))
def test_tiles_cover_an_axis_and_their_cores_partition_it(length, size, overlap):
    spans = TilingConfig(size, overlap).compute_spans(length)
    assert (spans[0].core_start, spans[-1].core_stop) == (0, length)
    assert all(a.core_stop == b.core_start for a, b in pairwise(spans))
    assert all(a.stop - b.start >= round(size * overlap) for a, b in pairwise(spans))
    assert all(s.start <= s.core_start < s.core_stop <= s.stop <= length for s in spans)
    assert {s.stop - s.start for s in spans} == {min(size, length)}


def test_the_papers_tiling_of_a_whole_scene():
    assert (
        len(TilingConfig().compute_spans(26_144)) * len(TilingConfig().compute_spans(16_676))
        == 1066
    )


@settings(max_examples=30)
@given(
    st.tuples(st.integers(0, 240), st.integers(0, 240)),
    st.tuples(st.integers(4, 260), st.integers(4, 260)),
    st.sampled_from([0, 0.2, 0.5]),
    st.booleans(),
)
def test_a_ship_anywhere_is_reported_once_and_whole(corner, size, overlap, exhaustive):
    ship = [*corner, *np.add(corner, size)]
    detected = detect_boxes(draw_ships([ship]), TilingConfig(160, overlap), exhaustive)
    assert len(detected) == 1
    assert boxes.compute_iou(detected[0], np.array(ship)) > 0.9


@settings(max_examples=30)
@given(st.integers(60, 200), st.integers(110, 165), st.integers(20, 200), st.booleans())
def test_two_ships_side_by_side_on_a_tile_boundary_stay_two(left, top, length, exhaustive):
    ships = [[left, top, left + length, top + 12], [left, top + 15, left + length, top + 27]]
    detected = detect_boxes(draw_ships(ships), TilingConfig(160, 0.2), exhaustive)
    assert len(detected) == 2
    assert boxes.compute_iou(detected[:, None], np.array(ships)).max(axis=0).min() > 0.9


def test_a_long_diagonal_ship_is_joined_across_four_tiles():
    pixels = cv2.line(draw_ships([]), (40, 50), (270, 260), 2000, 21)
    assert detect_boxes(pixels, TilingConfig(160, 0.2), True).tolist() == [[29, 39, 282, 272]]


def test_prescreening_skips_most_of_a_calm_sea():
    pixels = draw_ships([[900, 900, 910, 920]], (2000, 2000))
    fast, exhaustive = ThresholdDetector(), ThresholdDetector()
    assert np.array_equal(detect_boxes(pixels, TilingConfig(), False, fast), [[900, 900, 910, 920]])
    detect_boxes(pixels, TilingConfig(), True, exhaustive)
    assert fast.pixel_count < exhaustive.pixel_count / 20


@pytest.mark.parametrize(("side_px", "is_prescreened"), [(640, False), (800, True)])
def test_a_single_tile_is_prescreened_unless_it_is_small(side_px, is_prescreened):
    detector, ship = ThresholdDetector(), [300, 300, 310, 320]
    pixels = draw_ships([ship], (side_px, side_px))
    assert detect_boxes(pixels, TilingConfig(), False, detector).tolist() == [ship]
    assert (detector.pixel_count < side_px**2) == is_prescreened


def test_the_second_band_is_read_only_in_windows_that_the_detector_requests():
    pixels, shapes = draw_ships([[300, 300, 310, 320]], (800, 800)), []

    def detect_in_other_band(amplitudes, radiometry, read_other_band, *_):
        others = [read_other_band(index) for index in range(len(amplitudes))]
        np.testing.assert_array_equal(others, 2 * np.array(amplitudes))
        return ThresholdDetector(shapes=shapes)(others)

    detect_in_other_band.default_min_score = 0.5
    first, second = open_scene(pixels), open_scene(2 * pixels)
    scene = Scene(first.metadata, [*first.bands, *second.bands])
    result = TiledInference(scene, detect_in_other_band, 0.5, TilingConfig()).detect_ships()
    assert result.boxes.xyxy.tolist() == [[300, 300, 310, 320]]
    assert sum(map(np.prod, shapes)) < pixels.size / 10


@pytest.mark.parametrize("width", [1440, 1443])
def test_overview_holds_block_means_and_peaks_whether_or_not_tiles_are_aligned(monkeypatch, width):
    monkeypatch.setattr("sarship.inference.chip_extraction._MAX_OVERVIEW_CELLS", 30_000)
    pixels = np.full((800, width), 40, np.uint16)
    pixels[402:404, 1002:1004] = 360
    scene = open_scene(pixels, units="amplitude")
    result = TiledInference(scene, ThresholdDetector(), 0.5, TilingConfig()).detect_ships()
    assert result.overview.step_px == 8
    for plane, expected in ((result.overview.mean, 60), (result.overview.peak, 360)):
        assert np.argwhere(plane != 40).tolist() == [[50, 125]]
        assert plane[50, 125] == expected


def test_windows_are_normalised_by_the_calibrated_clutter_level_of_their_tile(monkeypatch):
    pixels = np.full((800, 800), 40, np.uint16)
    pixels[:, 300:], pixels[400:410, 600:610], pixels[:, :100] = 80, 2000, 0
    scene, levels = open_scene(pixels, units="amplitude"), []
    convert = scene.bands[0].convert_to_amplitude
    monkeypatch.setattr(scene.bands[0], "convert_to_amplitude", lambda *args: convert(*args) / 10)

    def record_levels(amplitudes, radiometry, read_other_band, min_score, clutter_levels):
        levels.extend(clutter_levels)
        return [BoxSet()] * len(amplitudes)

    TiledInference(scene, record_levels, 0.5, TilingConfig()).detect_ships()
    assert levels
    assert levels == pytest.approx([4] * len(levels))


@pytest.mark.parametrize(
    ("dtype", "scores_by_side", "expected_scores"),
    [
        (np.uint16, {96: 0.4, 160: 0.6}, [0.6]),
        (np.uint16, {96: 0.4, 160: 0.3}, [0.4]),
        (np.uint16, {96: 0.3}, [0.3]),
        (np.uint16, {96: 0.5}, [0.5]),
        (np.uint8, {96: 0.3, 160: 0.35}, [0.35]),
        (np.uint8, {96: 0.3, 160: 0.45, 800: 0.55}, [0.55]),
    ],
)
def test_only_near_misses_are_searched_again_in_larger_windows(
    dtype, scores_by_side, expected_scores
):
    pixels, sides = np.full((800, 800), 20, dtype), []
    pixels[300:310, 300:310] = 250

    def score_by_window_size(amplitudes, *_):
        (amplitude,) = amplitudes
        sides.append(len(amplitude))
        x, y, width, height = cv2.boundingRect((amplitude > 100).view(np.uint8))
        return [BoxSet([x, y, x + width, y + height], [scores_by_side[len(amplitude)]])]

    score_by_window_size.default_min_score = 0.5
    scene = open_scene(pixels, units="amplitude")
    result = TiledInference(scene, score_by_window_size, 0.1, TilingConfig()).detect_ships()
    assert sides == list(scores_by_side)
    assert result.boxes.scores.tolist() == expected_scores
    assert result.boxes.xyxy.tolist() == [[300, 300, 310, 310]]


def test_a_rough_sea_costs_no_more_than_the_exhaustive_inference():
    pixels = np.random.default_rng(0).lognormal(2, 0.8, (1500, 1500)).astype(np.uint16) + 1
    fast, exhaustive = ThresholdDetector(), ThresholdDetector()
    detect_boxes(pixels, TilingConfig(400), False, fast)
    detect_boxes(pixels, TilingConfig(400), True, exhaustive)
    assert exhaustive.pixel_count / 2 < fast.pixel_count <= exhaustive.pixel_count


LAYOUTS = {
    "plain": {},
    "compressed tiles": {"compress": "lzw", "tiled": True},
    "compressed rows": {"compress": "lzw"},
}


@pytest.mark.parametrize("overlap", [0, 0.2])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_how_a_wide_image_is_read_changes_no_box_rank_or_chip(
    tmp_path, monkeypatch, layout, overlap
):
    ships = [[x, y, x + 30, y + 8] for x in range(10, 2900, 47) for y in (20, 95, 260)]
    path = write_raster(tmp_path / "a.tif", draw_ships(ships, (300, 3000)), **LAYOUTS[layout])
    monkeypatch.setattr("sarship.inference.tiled_inference._TIER_PIXELS", 3000 * 200)

    def run_inference(panel_px):
        monkeypatch.setattr("sarship.inference.tiled_inference._PANEL_PX", panel_px)
        with open_scene(path) as scene:
            return TiledInference(
                scene, ThresholdDetector(), 0.5, TilingConfig(100, overlap)
            ).detect_ships()

    whole, panelled = run_inference(3000), run_inference(700)
    assert len(whole.boxes.xyxy) == len(ships)
    assert np.array_equal(panelled.boxes.xyxy, whole.boxes.xyxy)
    assert np.array_equal(panelled.overview.peak, whole.overview.peak)
    for a, b in zip(panelled.chips, whole.chips, strict=True):
        assert np.array_equal(a.amplitude, b.amplitude)


@pytest.mark.parametrize(
    ("layout", "max_strips"), [("plain", 0.6), ("compressed tiles", 0.6), ("compressed rows", 1.6)]
)
def test_a_wide_image_is_not_held_in_whole_strips_unless_it_must_be(
    tmp_path, monkeypatch, layout, max_strips
):
    monkeypatch.setattr("sarship.inference.tiled_inference._PANEL_PX", 2000)
    monkeypatch.setattr("sarship.inference.tiled_inference.get_thread_count", lambda: 1)
    pixels = np.full((500, 30_000), 40, np.uint16)
    with open_scene(write_raster(tmp_path / "a.tif", pixels, **LAYOUTS[layout])) as scene:
        wide = TiledInference(
            scene, ThresholdDetector(), 0.5, TilingConfig(200), builds_overview=False
        )
        tracemalloc.start()
        wide.detect_ships()
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak_bytes < max_strips * pixels[:200].nbytes


def test_skipped_land_is_not_searched():
    pixels = draw_ships([[50, 50, 60, 60], [400, 50, 410, 60]])
    detected = detect_boxes(
        pixels,
        TilingConfig(160),
        False,
        compute_skip_mask=lambda r, c, *_: np.tile(c > 250, (len(r), 1)),
    )
    assert detected.tolist() == [[50, 50, 60, 60]]


def test_deselected_tiles_are_not_searched_requested_or_read(monkeypatch):
    scene = open_scene(draw_ships([[50, 50, 60, 60], [400, 50, 410, 60], [50, 400, 60, 410]]))
    band, regions, windows = scene.bands[0], [], []
    read_window = band.read_window

    def record_window(rows, columns, out=None):
        windows.append((rows.stop, columns.stop))
        return read_window(rows, columns, out)

    monkeypatch.setattr(band, "read_window", record_window)
    monkeypatch.setattr(band, "set_read_region", regions.append)
    inference = TiledInference(
        scene,
        ThresholdDetector(),
        0.5,
        TilingConfig(160),
        True,
        select_tiles=lambda xyxy: xyxy.max(axis=1) <= 160,
    )
    assert inference.detect_ships().boxes.xyxy.tolist() == [[50, 50, 60, 60]]
    assert [region.bounds[1:] for region in regions] == [(0, 184, 160)]
    assert windows == [(160, 184)]


@pytest.mark.parametrize("pixel_size_m", [0.25, 0.5, 1.0])
def test_fine_pixels_are_downsampled_and_results_return_in_input_pixels(pixel_size_m):
    ship = [604, 1210, 1003, 1297]
    scene = open_scene(draw_ships([ship], (1403, 1205)), pixel_size_m=pixel_size_m)
    detector, factor = ThresholdDetector(), round(3 / pixel_size_m)
    result = TiledInference(scene, detector, 0.5, TilingConfig()).detect_ships()
    assert detector.pixel_count < 1.05 * 1403 * 1205 / factor**2
    np.testing.assert_allclose(result.boxes.xyxy, [ship], atol=factor)
    (chip,) = result.chips
    rows, columns = np.nonzero(chip.amplitude > 1000)
    np.testing.assert_allclose(
        [columns.min() + chip.left, rows.max() + chip.top], [604, 1297], atol=factor
    )
    assert chip.top + len(chip.amplitude) <= 1403
    assert result.overview.mean[1250 // factor, 800 // factor] == pytest.approx(2000)
    assert result.overview.step_px == factor


def test_downsampling_averages_power_and_excludes_no_data():
    amplitude = np.tile(np.array([[1, 7], [7, 1]], np.float32), (100, 100))
    amplitude[:63] = np.nan
    scene = downsample_scene(open_scene(amplitude, units="amplitude"), 2)
    means = scene.bands[0].read_window(slice(0, 100), slice(0, 100))
    np.testing.assert_allclose(means[30:33, 50], [0, 5, 5], rtol=1e-6)
