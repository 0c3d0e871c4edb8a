import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from sarship.core import boxes
from sarship.core.boxes import BoxSet
from sarship.evaluation.metrics import AREA_RANGES, ImageResult, MatchCounts, RankedPredictions


def generate_crowds(rng):
    corners = rng.uniform(0, 200, (rng.integers(0, 3), 2))
    return BoxSet(np.hstack([corners, corners + 90]))


def generate_result(rng):
    corners = rng.uniform(0, 200, (rng.integers(0, 8), 2))
    annotations = np.hstack([corners, corners + rng.lognormal(3.7, 0.8, (len(corners), 2))])
    near = np.repeat(annotations, rng.integers(0, 3, len(annotations)), axis=0)
    near += np.tile(boxes.get_sizes_wh(near), 2) * rng.normal(0, 0.07, near.shape)
    corners = rng.uniform(0, 200, (rng.choice([0, 3, 120]), 2))
    predictions = rng.permutation(
        np.vstack([near, np.hstack([corners, corners + rng.uniform(9, 120)])])
    )
    return ImageResult(
        BoxSet(annotations),
        BoxSet(predictions, rng.random(len(predictions)).round(2)),
        generate_crowds(rng),
    )


def convert_to_coco(image, xyxy):
    xywh = np.hstack([xyxy[:, :2], boxes.get_sizes_wh(xyxy)]).tolist()
    return [{"image_id": image, "category_id": 1, "bbox": b, "area": b[2] * b[3]} for b in xywh]


@pytest.mark.parametrize("seed", range(3))
def test_average_precision_equals_pycocotools(seed):
    rng = np.random.default_rng(seed)
    results = [generate_result(rng) for _ in range(25)]
    labels = [
        e for n, result in enumerate(results) for e in convert_to_coco(n, result.annotations.xyxy)
    ]
    crowds = [
        e for n, result in enumerate(results) for e in convert_to_coco(n, result.ignored.xyxy)
    ]
    labels += [crowd | {"iscrowd": 1} for crowd in crowds]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": n} for n in range(len(results))],
        "categories": [{"id": 1}],
        "annotations": [{"id": n, "iscrowd": 0, **label} for n, label in enumerate(labels, 1)],
    }
    truth.createIndex()
    predictions = [
        {**entry, "score": score}
        for n, result in enumerate(results)
        for entry, score in zip(
            convert_to_coco(n, result.predictions.xyxy), result.predictions.scores, strict=True
        )
    ]
    reference = COCOeval(truth, truth.loadRes(predictions), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    by_size = [
        RankedPredictions.from_images(results, areas).compute_average_precisions()[1]
        for areas in AREA_RANGES.values()
    ]
    actual = [*RankedPredictions.from_images(results).compute_average_precisions(), *by_size]
    np.testing.assert_allclose(actual, reference.stats[[1, 0, 3, 4, 5]], atol=1e-9)


def test_duplicate_prediction_is_false_positive():
    ships = np.array([[0, 0, 10, 10], [50, 50, 60, 60.0]])
    ranking = RankedPredictions.from_images(
        [ImageResult(BoxSet(ships), BoxSet(ships[[0, 1, 0]], [0.8, 0.1, 0.9]))]
    )
    assert ranking.count_matches(0.5) == MatchCounts(tp=1, fp=1, fn=1)
    assert ranking.count_matches(0.05).f1 == 0.8


def test_rates_match_first_paper_west_coast_scene():
    counts = MatchCounts(tp=75, fp=8, fn=10)
    rates = counts.false_alarm_rate, counts.precision, counts.recall
    assert rates == pytest.approx((0.096, 0.904, 0.882), abs=0.001)


@pytest.mark.parametrize("seed", range(20))
def test_point_matching_is_maximum_at_every_threshold(seed):
    rng = np.random.default_rng(seed)
    ships_xy, predictions_xy = rng.uniform(0, 60, (12, 2)), rng.uniform(0, 60, (20, 2))
    scores = rng.random(20)
    result = ImageResult(BoxSet(np.tile(ships_xy, 2)), BoxSet(np.tile(predictions_xy, 2), scores))
    ranking = RankedPredictions.from_points([result], 12)
    for min_score in (0, 0.3, 0.6):
        is_near = cdist(predictions_xy[scores >= min_score], ships_xy) <= 12
        tp = is_near[linear_sum_assignment(is_near, maximize=True)].sum()
        assert ranking.count_matches(min_score) == MatchCounts(tp, len(is_near) - tp, 12 - tp)


def test_points_in_crowd_regions_are_ignored():
    predictions = BoxSet([[0, 0, 4, 4], [50, 50, 54, 54], [60, 60, 64, 64], [90, 0, 94, 4]])
    result = ImageResult(BoxSet([[1, 1, 9, 9]]), predictions, BoxSet([[0, 0, 70, 70]]))
    assert RankedPredictions.from_points([result], 5).count_matches(0) == MatchCounts(1, 1, 0)
