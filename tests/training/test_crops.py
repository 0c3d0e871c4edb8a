import cv2
import numpy as np
import pytest
import torch

from sarship.core import boxes
from sarship.core.boxes import BoxSet
from sarship.datasets.dataset import LabelledImage
from sarship.readers.radiometry import CALIBRATED_RADIOMETRY
from sarship.training import image_statistics
from sarship.training.batches import Batch, CropBatches, WholeImageBatches
from sarship.training.crop import Crop
from sarship.training.image_statistics import compute_dataset_statistics
from sarship.training.labelled_crops import LabelledCropSource
from sarship.training.recipes import Recipe
from sarship.training.simulated_crops import SimulatedCropSource

VOC_OFFSETS = (-1, -1, 0, 0)


def get_mask_box(mask):
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return np.array([x, y, x + width, y + height], float)


def build_source(images, downscaled_fraction=0, weak_augmentation=False, **settings):
    recipe = Recipe(epochs=1, downscaled_fraction=downscaled_fraction, **settings)
    statistics = compute_dataset_statistics(images)
    return LabelledCropSource(statistics, recipe, weak_augmentation=weak_augmentation)


@pytest.fixture
def image(tmp_path):
    pixels = cv2.ellipse(
        np.full((300, 400), 20, np.uint8), (170, 140), (45, 12), 30, 0, 360, 250, -1
    )
    cv2.imwrite(tmp_path / "a.png", pixels)
    return LabelledImage(tmp_path / "a.png", BoxSet(get_mask_box(pixels > 100)))


def test_labels_follow_the_ship_through_every_augmentation(image):
    source, overlaps = build_source([image], downscaled_fraction=0.2), []
    for seed in range(80):
        crop = source(np.random.default_rng(seed), 256)
        for ship in crop.ships_xyxy[((crop.ships_xyxy > 0) & (crop.ships_xyxy < 256)).all(axis=1)]:
            overlaps.append(
                boxes.compute_iou(
                    ship, get_mask_box(crop.amplitude > 0.45 * np.nanmax(crop.amplitude))
                )
            )
    assert len(overlaps) > 50
    assert np.median(overlaps) > 0.94
    assert min(overlaps) > 0.6


def test_an_8_bit_image_saved_in_sixteen_bits_gives_the_same_crops(image, tmp_path):
    pixels = cv2.imread(image.path, cv2.IMREAD_GRAYSCALE)
    pixels[pixels > 100] = 255
    crops = []
    for name, stored in (("8.png", pixels), ("16.png", pixels.astype(np.uint16) * 257)):
        cv2.imwrite(tmp_path / name, stored)
        source = build_source([LabelledImage(tmp_path / name, image.ships)], 0)
        crops.append(source(np.random.default_rng(0), 160))
    np.testing.assert_allclose(crops[1].amplitude, 257 * crops[0].amplitude, rtol=1e-3)


def test_many_crops_keep_the_pixels_as_sharp_as_they_are(image):
    source = build_source([image], downscaled_fraction=0)
    unique_values = [np.unique(source(np.random.default_rng(n), 160).amplitude) for n in range(50)]
    assert sum(len(values) == 2 for values in unique_values) >= 10


def test_weak_augmentation_resamples_less_often(image):
    def count_sharp_crops(weak_augmentation):
        source = build_source([image], downscaled_fraction=0, weak_augmentation=weak_augmentation)
        crops = (source(np.random.default_rng(n), 160) for n in range(80))
        return sum(len(np.unique(crop.amplitude)) == 2 for crop in crops)

    assert count_sharp_crops(True) > 1.3 * count_sharp_crops(False)


def test_a_constant_label_offset_is_kept_under_flips(tmp_path):
    pixels = np.full((300, 400), 20, np.uint8)
    pixels[130:150, 140:200] = 250
    cv2.imwrite(tmp_path / "a.png", pixels)
    shifted = LabelledImage(tmp_path / "a.png", BoxSet(get_mask_box(pixels > 100) + VOC_OFFSETS))
    source, offsets = build_source([shifted] * 200, downscaled_fraction=0), []
    for seed in range(60):
        crop = source(np.random.default_rng(seed), 256)
        ship = get_mask_box(crop.amplitude > 0.5 * np.nanmax(crop.amplitude))
        if len(np.unique(crop.amplitude)) == 2 and ship.min() > 0 and ship.max() < 256:
            offsets.append(crop.ships_xyxy[0] - ship)
    assert len(offsets) > 10
    np.testing.assert_allclose(offsets, [VOC_OFFSETS] * len(offsets), atol=0.1)


@pytest.mark.parametrize(("tightens", "expected_side_px"), [(True, 10), (False, 24)])
def test_loose_boxes_are_tightened_only_if_the_recipe_asks(tmp_path, tightens, expected_side_px):
    pixels = np.full((128, 128), 20, np.uint8)
    pixels[60:68, 60:68] = 250
    cv2.imwrite(tmp_path / "a.png", pixels)
    images = [LabelledImage(tmp_path / "a.png", BoxSet([[50, 54, 74, 78]]))] * 200
    source = build_source(images, weak_augmentation=True, tightens_loose_boxes=tightens)
    crops = [source(np.random.default_rng(seed), 128) for seed in range(21)]
    sizes_wh = boxes.get_sizes_wh(np.vstack([crop.ships_xyxy for crop in crops]))
    assert np.median(sizes_wh) == expected_side_px
    assert {crop.has_loose_boxes for crop in crops} == {tightens}


def test_crops_favour_unlabelled_targets_and_hard_negatives(tmp_path):
    pixels = np.full((1200, 1200), 20, np.uint8)
    pixels[200:204, 200:204], pixels[900:904, 900:904] = 250, 24
    cv2.imwrite(tmp_path / "a.png", pixels)
    negatives = BoxSet([[900, 900, 904, 904]])
    source = build_source([LabelledImage(tmp_path / "a.png", BoxSet(), negatives=negatives)])
    crops = [source(np.random.default_rng(seed), 96) for seed in range(100)]
    contrasts = np.array([np.nanmax(c.amplitude) / np.nanmedian(c.amplitude) for c in crops])
    # A uniformly random crop would hold either target once in a hundred times.
    assert (contrasts > 4).sum() > 10
    assert ((contrasts > 1.1) & (contrasts < 1.4)).sum() > 30


def test_ignored_regions_follow_the_augmentation(image):
    source = build_source([LabelledImage(image.path, image.ships, ignored=image.ships)])
    crops = [source(np.random.default_rng(seed), 256) for seed in range(20)]
    iou = [
        boxes.compute_iou(c.ships_xyxy[0], c.ignored_xyxy[0]) for c in crops if len(c.ships_xyxy)
    ]
    assert np.median(iou) > 0.99


def test_images_past_the_cache_limit_give_the_same_crops(image, monkeypatch):
    expected = build_source([image])(np.random.default_rng(0), 128)
    monkeypatch.setattr(image_statistics, "_CACHE_BYTES", 0)
    assert compute_dataset_statistics([image])[0].images[0].cached_pixels is None
    actual = build_source([image])(np.random.default_rng(0), 128)
    np.testing.assert_array_equal(actual.amplitude, expected.amplitude)


def test_labels_follow_their_crops_into_a_mosaic():
    crops = []
    for n in range(8):
        amplitude = np.ones((64, 64), np.float32)
        amplitude[n : n + 5, 20 : 30 + n] = 100
        crops.append(Crop(amplitude, 1, CALIBRATED_RADIOMETRY, get_mask_box(amplitude > 1)[None]))
    batch = Batch.from_crops(crops, "grey", mosaic_side=2)
    assert (batch.images.shape, batch.crop_count) == ((2, 1, 128, 128), 8)
    labelled = torch.zeros(2, 128, 128, dtype=torch.bool)
    for index, left, top, right, bottom, _ in batch.ships.int().tolist():
        labelled[index, top:bottom, left:right] = True
    assert torch.equal(labelled, batch.images[:, 0] > 1)


def test_a_mostly_truncated_ship_is_ignored():
    ships = np.array([[-5, 0, 15, 10], [-18, 20, 2, 30], [70, 0, 80, 10.0]])
    crop = Crop(np.ones((64, 64), np.float32), 1, CALIBRATED_RADIOMETRY, ships).clip_labels()
    assert crop.ships_xyxy.tolist() == [[0, 0, 15, 10]]
    assert crop.ignored_xyxy.tolist() == [[0, 20, 2, 30]]


def test_a_batch_depends_on_seed_step_and_process_alone(image):
    def build_batch(seed=0, step=5, process=0):
        recipe = Recipe(
            epochs=1, seed=seed, simulated_fraction=0.5, batch_size=8, crop_sizes_px=(96,)
        )
        return CropBatches(
            build_source([image], 0.2), SimulatedCropSource(), recipe, "br", process
        )[step]

    batch = build_batch()
    assert all(map(torch.equal, batch[:3], build_batch()[:3], strict=True))
    assert batch.images.isfinite().all()
    for other in (build_batch(seed=1), build_batch(step=6), build_batch(process=1)):
        assert not torch.equal(other.images, batch.images)


def test_processes_partition_an_epoch_of_whole_images(image):
    images = [LabelledImage(image.path, BoxSet([[k, 0, 9, 9]])) for k in range(8)]
    recipe = Recipe(epochs=1, whole_images=True, batch_size=2)
    batches = [WholeImageBatches(images, recipe, "grey", p, 2)[s] for p in (0, 1) for s in (0, 1)]
    assert sorted(torch.cat([batch.ships[:, 1] for batch in batches]).tolist()) == list(range(8))
    assert batches[0].build_inputs().shape == (2, 3, 320, 416)


def test_whole_images_of_mixed_sizes_give_few_batch_shapes(tmp_path):
    images = [LabelledImage(tmp_path / f"{k}.png", BoxSet([[1, 2, 9, 9]])) for k in range(16)]
    for index, image in enumerate(images):
        cv2.imwrite(str(image.path), np.full((130 + 8 * index, 250 - 8 * index), 50, np.uint8))
    batches = WholeImageBatches(images, Recipe(epochs=1, whole_images=True, batch_size=2), "grey")
    assert {batches[step].images.shape[2:] for step in range(8)} == {(256, 256)}
    assert batches[0].ships[:, 1:5].tolist() == [[1, 2, 9, 9]] * 2
