from dataclasses import replace

import cv2
import numpy as np
import pytest

from fakes import simulate_sea_with_ships
from sarship.core.boxes import BoxSet
from sarship.datasets.dataset import LabelledImage
from sarship.inference.model_loading import load_detector
from sarship.readers.radiometry import CALIBRATED_RADIOMETRY
from sarship.training.hard_examples import load_mining_detector, mine_hard_examples

DETECTED, MISSED, IGNORED, REJECTED, FALSE, WEAK = ([x, 0, x + 8, 8] for x in range(0, 180, 30))


def test_misses_and_false_positives_get_sampling_weights(tmp_path):
    cv2.imwrite(tmp_path / "a.png", np.full((64, 200), 20, np.uint8))
    image = LabelledImage(
        tmp_path / "a.png",
        BoxSet([DETECTED, MISSED]),
        ignored=BoxSet([IGNORED]),
        negatives=BoxSet([REJECTED]),
    )
    predictions = BoxSet([DETECTED, IGNORED, FALSE, WEAK], [1, 0.9, 0.9, 0.02])
    (mined,) = mine_hard_examples(lambda *_: [predictions], [image])
    assert mined.ships.scores.tolist() == pytest.approx([0.35, 1])
    assert mined.negatives.xyxy.tolist() == [REJECTED, FALSE]
    assert mined.negatives.scores.tolist() == [1, 0.5]
    assert mined.candidates.xyxy.tolist() == [DETECTED, IGNORED, FALSE]


def test_mining_gives_the_first_stages_box_with_the_raw_score_of_both_stages():
    amplitude = np.sqrt(simulate_sea_with_ships((96, 96), [(48, 48)]))
    both = replace(load_detector("default"), calibration=())
    detectors = load_mining_detector("default"), replace(both, second_stage=None), both
    mined, first, fused = (each([amplitude], CALIBRATED_RADIOMETRY)[0] for each in detectors)
    assert mined.xyxy[0] == pytest.approx(first.xyxy[0])
    assert mined.xyxy[0] != pytest.approx(fused.xyxy[0])
    assert mined.scores[0] == pytest.approx(fused.scores[0])
