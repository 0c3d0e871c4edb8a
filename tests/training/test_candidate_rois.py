from dataclasses import replace

import cv2
import numpy as np
import pytest

from fakes import write_voc
from sarship.core.boxes import BoxSet
from sarship.datasets.dataset import LabelledImage
from sarship.inference.second_stage import compute_roi_coordinates
from sarship.training.batches import build_batch_source
from sarship.training.candidate_rois import CandidateRoiSource
from sarship.training.data import load_training_data
from sarship.training.image_statistics import compute_dataset_statistics
from sarship.training.recipes import Recipe

SHIP, ON_SHIP = [20, 30, 50, 40], [24, 28, 52, 39]
ON_SEA, IGNORED = [150, 100, 160, 110], [100, 60, 140, 100]


@pytest.fixture
def statistics(tmp_path):
    pixels = np.full((128, 200), 20, np.uint8)
    pixels[30:40, 20:50] = 250
    cv2.imwrite(tmp_path / "a.png", pixels)
    image = LabelledImage(
        tmp_path / "a.png",
        BoxSet([SHIP]),
        ignored=BoxSet([IGNORED]),
        candidates=BoxSet([ON_SHIP, ON_SEA, IGNORED], [0.5, 0.5, 0.5]),
    )
    return compute_dataset_statistics([image])


def sample_rois(statistics, count=128):
    source = CandidateRoiSource(statistics, Recipe(epochs=1), "grey")
    return source(np.random.default_rng(0), count)


@pytest.mark.parametrize("offset_xy", [(0, 0), (2, 3)])
def test_labels_stay_on_the_ship_through_flips_and_scaling(statistics, offset_xy):
    (dataset,), offset_xyxy = statistics, np.tile(offset_xy, 2)
    (image,) = dataset.images
    shifted = replace(image, image=replace(image.image, ships=BoxSet([SHIP - offset_xyxy])))
    dataset = replace(dataset, images=[shifted], label_offset_xy=np.array(offset_xy))
    rois, proposals = sample_rois([dataset])
    rows = np.flatnonzero(proposals.is_positive)
    first_xy = proposals.ships_xyxy[rows, :2].sign()
    is_wide = proposals.sizes_wh[rows].diff() < 0
    assert len(np.unique(np.hstack([first_xy, is_wide]), axis=0)) == 8
    for row in rows:
        x, y = compute_roi_coordinates(proposals.xyxy.numpy())[row]
        is_bright = (rois[row, 0] > rois[row, 0].max() / 2).numpy()
        x, y = x[is_bright.any(axis=0)], y[is_bright.any(axis=1)]
        expected_xyxy = proposals.ships_xyxy[row].numpy() + offset_xyxy
        assert [x[0], y[0], x[-1], y[-1]] == pytest.approx(expected_xyxy, abs=1.5)


def test_candidates_on_ignored_regions_are_not_sampled(statistics):
    _, proposals = sample_rois(statistics, 200)
    assert 0.4 < proposals.is_positive.float().mean() < 0.7
    assert proposals.sizes_wh[~proposals.is_positive].max() < 25


def test_mining_adds_reproducible_rois_to_the_batches_of_a_second_stage(tmp_path):
    data = load_training_data([write_voc(tmp_path)], mining_model="default")
    recipe = Recipe(epochs=1, batch_size=2, crop_sizes_px=(96,), backscatter_fraction=0.5)
    assert build_batch_source(data, recipe, "grey")[0].mined is None
    batches = build_batch_source(data, recipe, "grey", has_second_stage=True)
    assert batches[0].mined.rois.shape == (24, 3, 64, 64)
    assert batches[0].mined.rois.equal(batches[0].mined.rois)
    assert not batches[0].mined.rois.equal(batches[1].mined.rois)
