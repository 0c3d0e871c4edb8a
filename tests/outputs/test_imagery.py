import cv2
import msgspec
import numpy as np
import pytest
import shapely
from rasterio import Affine

from sarship.core.errors import OptionError
from sarship.outputs.chips import write_chips
from sarship.outputs.coast import build_coast_rings
from sarship.outputs.imagery import SceneImagery, capture_imagery, stretch_contrast
from sarship.outputs.quicklook import write_quicklook
from sarship.readers.radiometry import CALIBRATED_RADIOMETRY, Radiometry
from sarship.sources.resolution import resolve_sources

DARK_BGR, MATCHED_BGR = (0x00, 0x9F, 0xE6), (0xE9, 0xB4, 0x56)


def test_no_data_is_black_and_8_bit_values_are_unchanged():
    amplitude = np.array([[0, 1, 1, 1, 100]], "f4")
    black, clutter, *_, target = stretch_contrast(amplitude, CALIBRATED_RADIOMETRY)[0]
    assert black == 0 < clutter < 40 < target == 255
    assert not stretch_contrast(amplitude * 0, CALIBRATED_RADIOMETRY).any()
    values = np.full((4, 4), 90 * 257, np.uint16)
    assert (stretch_contrast(values, Radiometry("amplitude", 4 * 257)) == 90).all()


def test_overview_budget_shrinks_with_scene_count(create_scene):
    pixels = create_scene([(100, 100)]).pixels
    assert capture_imagery(pixels, 1, True).overview.decode_pixels().shape == (200, 300)
    assert capture_imagery(pixels, 2000, True).overview.decode_pixels().size <= 10_000
    chips_only = capture_imagery(pixels, 1, False)
    assert (chips_only.overview, list(chips_only.chips)) == (None, [1])


def test_imagery_round_trips_through_json(create_scene):
    scene = create_scene([(100, 100)], land_px=np.array([shapely.box(500, -50, 700, 450)]))
    imagery = capture_imagery(scene.pixels, 1, True)
    assert imagery.coast
    assert msgspec.json.decode(msgspec.json.encode(imagery), type=SceneImagery) == imagery


def test_chips_are_centred_on_their_detections(create_scene, collect_results):
    ships = collect_results(create_scene([(100, 100), (300, 200)]))
    chip = ships.get_chip(1)
    assert chip.shape == (64, 64)
    assert chip[28:36, 28:36].max() > 200 > 60 > np.median(chip)
    assert (ships[1:].get_chip(ships[1]) == chip).all()
    assert (ships.get_chip(0) != chip).any()


def test_write_chips_replaces_only_earlier_chips(create_scene, collect_results, tmp_path):
    scenes = [create_scene([(100, 100), (300, 200)], name) for name in ("x/a:b.tif", "y/a:b.png")]
    ships = collect_results(*scenes)
    write_chips(ships, tmp_path, overwrite=False)
    names = ["a_b-2_1.jpg", "a_b-2_2.jpg", "a_b_1.jpg", "a_b_2.jpg"]
    assert sorted(path.name for path in tmp_path.iterdir()) == names
    assert (cv2.imread(tmp_path / "a_b_2.jpg", cv2.IMREAD_GRAYSCALE) == ships.get_chip(1)).all()
    with pytest.raises(FileExistsError):
        write_chips(ships, tmp_path, overwrite=False)
    write_chips(ships[:1], tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["a_b_1.jpg"]
    (tmp_path / "a_b_9.jpg").write_bytes(b"a photograph")
    with pytest.raises(OptionError, match=r"a_b_9\.jpg"):
        write_chips(ships, tmp_path, overwrite=True)


def test_directory_scan_skips_previews_and_chips(create_scene, collect_results, tmp_path):
    ships = collect_results(create_scene([(100, 100)]))
    write_chips(ships, tmp_path, overwrite=False)
    for name in ("preview.png", "preview.jpg"):
        write_quicklook(ships, tmp_path / name, overwrite=False)
        assert cv2.imread(tmp_path / name) is not None
    cv2.imwrite(tmp_path / "input.png", np.ones((9, 9), np.uint8))
    assert [source.path.name for source in resolve_sources(tmp_path)] == ["input.png"]


@pytest.mark.parametrize(
    "transform",
    [Affine(10, 0, 499_000, 0, -10, 5_120_000), Affine(-8, 6, 501_000, 6, 8, 5_120_000)],
    ids=["north-up", "rotated"],
)
def test_quicklook_is_north_up_and_to_scale(create_scene, collect_results, tmp_path, transform):
    scene = create_scene([(100, 100), (450, 300)], grid={"crs": 32629, "transform": transform})
    scene.update_rows({"ais_status": "dark"}, {"ais_status": "matched"})
    write_quicklook(collect_results(scene), tmp_path / "a.png", overwrite=False)
    image = cv2.imread(tmp_path / "a.png")[:-24]  # without the legend
    centres_xy = []
    for bgr in (DARK_BGR, MATCHED_BGR):
        _, _, boxes, _ = cv2.connectedComponentsWithStats((image == bgr).all(2).astype("u1"))
        x, y, width, height, _ = max(boxes[1:], key=lambda box: box[2])
        centres_xy.append((x + width / 2, y + height / 2))
        assert image[y + 2 : y + height - 2, x + 2 : x + width - 2].max() > 150  # the ship
        assert np.ptp(image[y - 8 : y + 8, x + width + 1 : x + width + 14], axis=2).any()  # its id
    bar_px = (image[-19, : image.shape[1] // 3] == 255).all(1).sum()  # 1 km
    east_m, north_m = np.subtract(transform @ (450, 300), transform @ (100, 100))
    offset_m = np.diff(centres_xy, axis=0)[0] * 1000 / bar_px
    assert offset_m == pytest.approx([east_m, -north_m], abs=50)


def test_only_edges_between_land_and_water_are_coast():
    # A shore along x = 50 in two pieces that run past the scene, with a lake in one.
    north = shapely.box(50, -9, 120, 40) - shapely.box(60, 10, 70, 20)
    rings = build_coast_rings(np.array([north, shapely.box(50, 40, 120, 120)]), 100, 100, 999)
    lengths = [
        np.delete(np.hypot(*np.reshape(r.deltas_px, (-1, 2))[1:].T), r.inland_edges).sum()
        for r in rings
    ]
    assert sum(lengths) == 100 + 40


def test_coast_is_simplified_to_the_vertex_budget():
    angles = np.linspace(0, 2 * np.pi, 4000, endpoint=False)
    radii = 4000 + 4 * (-1) ** np.arange(4000)
    island = shapely.Polygon(5000 + (radii * [np.cos(angles), np.sin(angles)]).T)
    (ring,) = build_coast_rings(np.array([island]), 10_000, 10_000, 300)
    assert len(ring.deltas_px) <= 2 * 300
    assert shapely.Polygon(np.reshape(ring.deltas_px, (-1, 2)).cumsum(0)).area == pytest.approx(
        island.area, rel=0.01
    )
