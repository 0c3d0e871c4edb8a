import numpy as np
import pytest

import sarship
from fakes import assert_detections_match, simulate_sea_with_ships
from sarship.inference.cfar import CfarDetector
from sarship.readers.radiometry import CALIBRATED_RADIOMETRY


@pytest.mark.parametrize("looks", [1, 4, 12])
@pytest.mark.parametrize("level", [1e-3, 1e4])
def test_the_false_alarm_rate_is_constant(looks, level):
    intensity = np.random.default_rng(0).gamma(looks, level, (600, 600))
    _, ratio = CfarDetector(false_alarm_rate=1e-3).compute_exceedance(np.sqrt(intensity))
    assert 0.6e-3 < (ratio > 1).mean() < 1.8e-3


def test_guard_cells_prevent_self_masking():
    amplitude = np.sqrt(simulate_sea_with_ships((200, 200), []))
    amplitude[85:115, 90:110] = 4
    assert CfarDetector()([amplitude], CALIBRATED_RADIOMETRY)[0].xyxy.tolist() == [
        [90, 85, 110, 115]
    ]
    assert not (CfarDetector(guard_px=1, outer_px=21).compute_exceedance(amplitude)[1] > 1).any()


def test_threshold_follows_local_clutter_and_censors_bright_neighbours():
    power = simulate_sea_with_ships((300, 500), [(100, 150), (400, 100)], contrast_db=30)
    power[149:152, 139:142] = 25
    power[:, 250:] *= 8
    ships = sarship.detect(power, model="cfar", units="power")
    assert_detections_match(ships, [(100, 150), (140, 150), (400, 100)])


def test_scores_of_two_bands_are_averaged_except_over_no_data():
    strong, weak = (
        np.sqrt(simulate_sea_with_ships((150, 150), [(70, 70)], contrast_db=db)) for db in (25, 12)
    )
    detector = CfarDetector()
    high, low = (box_set.scores[0] for box_set in detector([strong, weak], CALIBRATED_RADIOMETRY))
    fused = detector([weak, weak], CALIBRATED_RADIOMETRY, [strong, weak * np.nan].__getitem__)
    assert high > low + 0.1
    assert [box_set.scores[0] for box_set in fused] == pytest.approx([(high + low) / 2, low])
