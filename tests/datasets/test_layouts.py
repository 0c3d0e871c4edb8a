import json
import logging
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

from fakes import generate_labelled_image, write_coco, write_voc
from sarship.core.errors import SarshipError
from sarship.core.progress import logger
from sarship.datasets.layouts import open_dataset
from sarship.datasets.opensarship import read_signatures
from sarship.datasets.splits import select_split, split_training_validation


@pytest.fixture
def capture_log(caplog, monkeypatch):
    monkeypatch.setattr(logger, "propagate", True)
    caplog.set_level(logging.INFO, "sarship")
    return caplog


def write_yolo(root, pattern):
    for index, split in enumerate(("train", "train", "val")):
        pixels, ships = generate_labelled_image(index)
        images, labels = (root / pattern.format(split, kind) for kind in ("images", "labels"))
        images.mkdir(parents=True, exist_ok=True)
        labels.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(images / f"{index}.png", np.hstack([pixels, pixels * 0]))
        fractions = [
            np.divide([(x + r) / 2, (y + b) / 2, r - x, b - y], (192, 96) * 2)
            for x, y, r, b in ships
        ]
        if index != 1:
            text = "".join("0\t{} {} {} {} \r\n".format(*fraction) for fraction in fractions)
            (labels / f"{index}.txt").write_text(text + "\r\n", "utf-8-sig")
    return root


@pytest.mark.parametrize("nested", ["", "Official-SSDD-OPEN/BBox_SSDD/voc_style"])
def test_open_voc(tmp_path, nested):
    root = write_voc(tmp_path / nested)
    (root / "ImageSets/Main/test_inshore.txt").write_text("000007.jpg \n\n", "utf-8-sig")
    (root / "Annotations/000001.xml").unlink()
    dataset = open_dataset(tmp_path)
    assert [len(image.ships) for image in dataset.train] == [2, 0, 2, 2, 2, 2]
    assert dataset.test[0].ships.xyxy.tolist() == generate_labelled_image(6)[1]
    assert dataset.subsets["inshore"] == dataset.test[1:]


def test_open_coco(tmp_path):
    write_coco(tmp_path)
    shutil.copy(
        tmp_path / "annotations/train2017.json", tmp_path / "annotations/train_test2017.json"
    )
    (tmp_path / "inshore_offshore").mkdir()
    inshore = [{"file_name": f"P0002_{k}_800_0_800.jpg"} for k in (0, 1)]
    (tmp_path / "inshore_offshore/inshore.json").write_text(json.dumps({"images": inshore}))
    dataset = open_dataset(tmp_path)
    assert [image.scene for image in dataset.train] == ["P0000", "P0001", "P0002"]
    assert dataset.test[1].ships.xyxy.tolist() == generate_labelled_image(3)[1]
    assert set(dataset.subsets["inshore"]) == {dataset.train[2], dataset.test[2]}


@pytest.mark.parametrize("pattern", ["{0}/{1}", "{1}/{0}"])
def test_open_yolo(tmp_path, pattern):
    dataset = open_dataset(write_yolo(tmp_path, pattern))
    assert [len(image.ships) for image in dataset.train] == [2, 0]
    np.testing.assert_allclose(dataset.test[0].ships.xyxy, generate_labelled_image(2)[1])


def test_open_ls_ssdd_as_tiles_or_whole_scenes(tmp_path):
    for suffix, stems in (("_sub", ("01_1_1", "11_1_1", "11_1_2")), ("", ("01", "11"))):
        source = write_voc(tmp_path / f"made{suffix}", suffix=suffix)
        for directory, kind in ((f"Annotations{suffix}", "xml"), (f"JPEGImages{suffix}", "jpg")):
            (tmp_path / directory).mkdir()
            for index, stem in enumerate(stems):
                (source / directory / f"{index:06}.{kind}").rename(
                    tmp_path / directory / f"{stem}.{kind}"
                )
    (tmp_path / "train.txt").write_text("01_1_1\n")
    (tmp_path / "test.txt").write_text("11_1_1\n11_1_2\n")
    assert [image.scene for image in open_dataset(tmp_path, by_scene=True).test] == ["11", "11"]
    assert [i.path.name for i in open_dataset(tmp_path, whole_scenes=True).test] == ["11.jpg"]


@pytest.mark.parametrize(
    ("write", "file", "old", "new", "cause"),
    [
        (write_voc, "Annotations/000002.xml", "</annotation>", "", "correct it"),
        (write_voc, "Annotations/000002.xml", "<xmin>", "<xmin>x", "numbers for xmin"),
        (write_voc, "Annotations/000002.xml", "<xmin>", "<xmin>9", "is inverted"),
        (write_coco, "annotations/test2017.json", "bbox", "box", "lacks 'bbox'"),
        (write_coco, "annotations/test2017.json", "P0001", "P0009", "lists P0009"),
        (write_coco, "annotations/test2017.json", '"image_id": 2', '"image_id": 5', "image 5"),
        (
            lambda r: write_yolo(r, "{1}/{0}"),
            "labels/val/2.txt",
            "\t0.",
            "\t9",
            "line 1: coordinates",
        ),
        (lambda r: write_yolo(r, "{1}/{0}"), "labels/val/2.txt", ".", ",", "line 1: expected"),
    ],
)
def test_invalid_label_error_names_file_and_cause(tmp_path, write, file, old, new, cause):
    path = write(tmp_path) / file
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(SarshipError, match=f"{file}.*{cause}"):
        open_dataset(tmp_path)


def test_split_drops_duplicates_of_test_images(tmp_path, capture_log):
    images = write_voc(tmp_path, train=40) / "JPEGImages"
    shutil.copy(images / "000040.jpg", images / "000003.jpg")
    training, validation = split_training_validation(open_dataset(tmp_path))
    assert "1 training images are copies" in capture_log.text
    assert len({*training, *validation}) == len(training) + len(validation) == 39
    assert "000003" not in {image.path.stem for image in training + validation}


def test_split_by_scene_removes_reported_tile_overlap(tmp_path, capture_log):
    open_dataset(write_coco(tmp_path, scenes=60))
    assert "60 of 60 test tiles overlap" in capture_log.text
    capture_log.clear()
    dataset = open_dataset(tmp_path, by_scene=True)
    splits = [
        {image.scene for image in split}
        for split in (*split_training_validation(dataset), dataset.test)
    ]
    assert all(splits)
    assert sum(map(len, splits)) == len(set.union(*splits)) == 60
    assert all("_0_800_0_800" in image.path.name for image in dataset.train)
    assert not capture_log.text


def test_dropped_classes_and_empty_boxes_are_reported(tmp_path, capture_log):
    path = write_voc(tmp_path) / "Annotations/000002.xml"
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>{}</xmax><ymax>5</ymax></bndbox>"
    objects = f"<object>{box.format(1)}</object><object><name>car</name>{box.format(5)}</object>"
    path.write_text(f"<annotation>{objects}</annotation>")
    assert not open_dataset(tmp_path).train[2].ships
    assert "left out: car (1)" in capture_log.text
    assert f"without area: 1, the first in {path}" in capture_log.text


def test_val_split_is_validation_beside_a_test_split(tmp_path):
    (write_voc(tmp_path) / "ImageSets/Main/val.txt").write_text("000001\n000004")
    training, validation = split_training_validation(open_dataset(tmp_path))
    assert [int(image.path.stem) for image in training] == [0, 2, 3, 5]
    assert [int(image.path.stem) for image in validation] == [1, 4]


def test_ls_ssdd_has_fixed_validation_scenes(tmp_path):
    write_voc(tmp_path, train=11, test=0, suffix="_sub")
    for path in list(tmp_path.glob("*_sub/*")):
        path.rename(path.with_stem(f"{int(path.stem) + 1:02}_1_1"))
    (tmp_path / "ImageSets/Main/train.txt").unlink()
    (tmp_path / "ImageSets/Main/test.txt").write_text("11_1_1")
    dataset = open_dataset(tmp_path)
    assert [image.scene for image in select_split(dataset, "validation")[1].test] == ["06", "09"]
    assert len(select_split(dataset, "train")[1].test) == 8
    assert dataset.pixel_size_m == 8000 / 96


def test_dataset_without_splits_is_scored_whole_with_scenes_from_table(tmp_path, capture_log):
    shutil.rmtree(write_voc(tmp_path) / "ImageSets")
    (tmp_path / "scenes.csv").write_text("Scene;Image\r\nA;000000\r\nB;000001.jpg\r\n", "utf-8-sig")
    name, dataset = select_split(open_dataset(tmp_path), None)
    assert (name, [image.scene for image in dataset.test]) == ("all", ["A", "B", *[None] * 6])
    assert "has no splits" in capture_log.text


def test_scenes_with_hard_negatives_are_never_held_out(tmp_path):
    dataset = open_dataset(write_coco(tmp_path, scenes=20))
    assert split_training_validation(dataset)[1]
    corrected = dataset.train + [replace(image, negatives=image.ships) for image in dataset.train]
    assert split_training_validation(replace(dataset, train=corrected)) == (corrected, [])


def test_open_real_datasets(real_data):
    ssdd = open_dataset(real_data / "ssdd")
    splits = (ssdd.train, ssdd.test, ssdd.subsets["inshore"], ssdd.subsets["offshore"])
    assert [len(split) for split in splits] == [928, 232, 46, 186]
    assert sum(len(image.ships) for image in ssdd.train + ssdd.test) == 2587
    hrsid = open_dataset(real_data / "hrsid")
    assert (len(hrsid.train), len(hrsid.test)) == (270, 127)
    tiles = open_dataset(real_data / "ls-ssdd").train
    assert [len(tile.ships) for tile in tiles] == [0, 0, 1]


def test_real_signatures_peak_on_hull(real_data):
    signatures = read_signatures(next(real_data.glob("opensarship/*36F7.zip")))
    assert len(signatures) > 100
    assert all(signature.power[signature.hull_mask].max() == 1 for signature in signatures)
