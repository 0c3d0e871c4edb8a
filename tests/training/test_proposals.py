import numpy as np
import torch

from sarship.inference.second_stage import compute_roi_coordinates, sample_foveated_roi
from sarship.networks.head import Predictions
from sarship.training.proposals import Proposals, extract_rois, sample_proposals


def build_predictions(side=1.0):
    """Two images, each with three confident 16 px boxes along the diagonal."""
    anchors_xy = torch.tensor([[20.0, 20], [60, 60], [100, 100]])
    sides = torch.full((2, 3, 4, 1), side)
    return Predictions(torch.ones(2, 3), sides, anchors_xy, torch.full((3, 1), 4.0))


def test_proposals_match_the_ships_of_their_own_image_and_avoid_ignored_regions():
    torch.manual_seed(0)
    ships, ignored = torch.tensor([[[1.0, 12, 12, 28, 28, 0]], [[0, 50, 50, 70, 70, 0]]])
    proposals = sample_proposals(build_predictions(), ships, ignored, 200)
    anchors = (proposals.xyxy.mean(1) // 40).long()
    sampled = zip(proposals.image_indices, anchors, proposals.is_positive, strict=True)
    assert {tuple(map(int, row)) for row in sampled} == {
        (0, 0, 0), (0, 2, 0), (1, 0, 1), (1, 1, 0), (1, 2, 0),
    }  # fmt: skip
    assert 0.45 < proposals.is_positive.float().mean() < 0.65


def test_inverted_predictions_give_valid_proposals():
    no_boxes = torch.zeros(0, 6)
    proposals = sample_proposals(build_predictions(side=-1.0), no_boxes, no_boxes, 10)
    assert proposals.sizes_wh.min() > 1.99
    assert not proposals.is_positive.any()


def test_training_samples_the_same_rois_as_inference():
    torch.manual_seed(0)
    images, image_indices = torch.randn(3, 3, 96, 128), torch.tensor([1, 1, 2])
    xyxy = torch.tensor([[40.0, 30, 60, 45], [0, 80, 9, 95], [10, 0, 120, 60]])
    rois = extract_rois(images, Proposals(image_indices, xyxy, xyxy, None, None))
    coordinates = compute_roi_coordinates(xyxy.numpy())
    for roi, index, xy in zip(rois, image_indices, coordinates, strict=True):
        expected = sample_foveated_roi(images[index].numpy(), xy)
        # They differ only within half a pixel of the top and bottom edges.
        assert np.abs(roi.numpy() - expected).mean() < 0.03 * np.abs(expected).mean()
