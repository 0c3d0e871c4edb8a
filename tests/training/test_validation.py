from sarship.core.boxes import BoxSet
from sarship.evaluation.metrics import ImageResult
from sarship.training.validation import ValidationResult, select_threshold

LOOSE_XYXY, TIGHT_XYXY, FALSE_XYXY = [0, 0, 20, 20], [7, 7, 13, 13], [50, 50, 56, 56]


def build_result(set_name, ship_score, false_score):
    predictions = BoxSet([TIGHT_XYXY, FALSE_XYXY], [ship_score, false_score])
    return ValidationResult(set_name, ImageResult(BoxSet([LOOSE_XYXY]), predictions))


def test_the_threshold_is_midway_between_ships_and_false_positives():
    assert select_threshold([build_result("a", 0.6, 0.195)], by_presence=True).min_score == 0.4


def test_a_large_set_does_not_outweigh_a_small_one():
    results = [build_result("large", 0.9, 0.6)] * 20 + [build_result("small", 0.4, 0.2)]
    assert 0.2 < select_threshold(results, by_presence=True).min_score < 0.4


def test_a_paper_model_gets_no_credit_for_a_box_under_half_iou():
    assert select_threshold([build_result("a", 0.9, 0.2)], by_presence=False) is None
