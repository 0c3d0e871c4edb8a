import cv2
import numpy as np
import pytest

from sarship.core.boxes import BoxSet
from sarship.inference.sidelobes import find_sidelobes_and_smears


@pytest.mark.parametrize(
    ("first_xy", "last_xy", "level", "is_sidelobe"),
    [
        ((50, 65), (50, 85), 5, True),
        ((62, 62), (76, 76), 5, True),  # geocoding rotates the radar axes
        ((50, 65), (50, 85), 40, False),  # a similarly bright ship
        ((40, 75), (60, 75), 5, False),  # a perpendicular streak
        ((62, 40), (62, 60), 5, False),  # a parallel streak, off the axis
        ((50, 75), (50, 76), 5, False),  # a point target
    ],
)
def test_only_a_faint_streak_that_points_at_a_ship_is_its_sidelobe(
    first_xy, last_xy, level, is_sidelobe
):
    amplitude = np.ones((128, 128), np.float32)
    amplitude[47:54, 47:54] = 100
    cv2.line(amplitude, first_xy, last_xy, level, 2)
    xyxy = np.array([[45, 45, 56, 56], np.add([*first_xy, *last_xy], [-3, -3, 4, 4])], float)
    assert find_sidelobes_and_smears(amplitude, BoxSet(xyxy, [0.7, 0.6])).tolist() == [
        False,
        is_sidelobe,
    ]


def test_second_box_on_the_same_brightest_pixel_is_flagged():
    amplitude = np.ones((100, 100), np.float32)
    amplitude[26:60, 48:53], amplitude[20:26, 46:56], amplitude[22, 50] = 5, 40, 90
    amplitude[20:26, 60:70], amplitude[22, 64] = 40, 90  # another ship, equally bright
    ship, with_smear, neighbour = [45, 19, 57, 27], [45, 19, 57, 60], [59, 19, 71, 27]
    box_set = BoxSet(np.array([with_smear, ship, neighbour], float), [0.6, 0.8, 0.7])
    assert find_sidelobes_and_smears(amplitude, box_set).tolist() == [True, False, False]
