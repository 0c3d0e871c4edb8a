import cv2
import numpy as np

from sarship.core import boxes
from sarship.datasets.backgrounds import read_background


def test_read_background_ignores_compact_targets_on_water_only(tmp_path):
    pixels = np.full((200, 300), 20, np.uint8)
    pixels[:, 220:] = 160  # land
    pixels[50:54, 260:264] = 255  # a building
    pixels[170:173, 40:190] = 220  # a breakwater
    pixels[40:44, 50:54], pixels[100:104, 120:124] = 250, 140
    cv2.imwrite(tmp_path / "sea.png", pixels)
    image = read_background(tmp_path / "sea.png")
    assert not image.ships
    np.testing.assert_allclose(
        boxes.get_centres_xy(image.ignored.xyxy), [[52, 42], [122, 102]], atol=1
    )
