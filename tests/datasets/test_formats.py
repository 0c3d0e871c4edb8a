"""Each label format, as its tool writes it, for one ship at a known position."""

import json
import math

import cv2
import numpy as np
import pytest
import tifffile

from sarship.core.errors import SarshipError
from sarship.datasets.annotations import select_ship_classes
from sarship.datasets.dataset import read_bands, read_greyscale
from sarship.datasets.layouts import open_dataset

WIDTH, HEIGHT = 200, 100
SHIP_XYXY = [40, 20, 60, 60]
YOLO_LINE = "0 0.25 0.4 0.1 0.4"
BNDBOX = "<bndbox><xmin>40</xmin><ymin>20</ymin><xmax>60</xmax><ymax>60</ymax></bndbox>"
SHIP = {"image_id": 7, "category_id": 3, "bbox": [40, 20, 20, 40]}
IMAGE = object()


def write_files(root, files):
    for index, (name, content) in enumerate(files.items()):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if content is IMAGE:
            cv2.imwrite(root / name, np.full((HEIGHT, WIDTH), 9 * index, np.uint8))
        else:
            text = content if isinstance(content, str) else json.dumps(content)
            (root / name).write_text(text, "utf-8")
    return root


def build_coco(*annotations, file_name="a.png", **overrides):
    categories = [
        {"id": 3, "name": "ship"},
        {"id": 1, "name": "aircraft"},
        {"id": 2, "name": "ghost"},
    ]
    images = [{"id": 7, "file_name": file_name}]
    return {
        "images": images,
        "categories": categories,
        "annotations": annotations or [SHIP],
    } | overrides


def build_voc(shape=BNDBOX, others=""):
    return f"<annotation><object><name>ship</name>{shape}</object>{others}</annotation>"


def format_elements(tag, **values):
    return f"<{tag}>{''.join(f'<{k}>{v}</{k}>' for k, v in values.items())}</{tag}>"


def build_task(value, url="/data/upload/1/0a1b2c3d-a.png"):
    result = {"id": "r", "original_width": WIDTH, "original_height": HEIGHT, "value": value}
    annotations = [{"result": []}, {"result": [result]}, {"result": [], "was_cancelled": True}]
    return {"id": 1, "data": {"image": url}, "annotations": annotations}


def build_coco_files(*annotations, **overrides):
    return {"images/a.png": IMAGE, "annotations/test.json": build_coco(*annotations, **overrides)}


def build_voc_files(*arguments):
    label = build_voc(*arguments)
    return {"JPEGImages/a.png": IMAGE, "Annotations/a.xml": label, "ImageSets/test.txt": "a"}


def build_yolo_files(text=YOLO_LINE):
    return {"images/test/a.png": IMAGE, "labels/test/a.txt": text}


def build_cvat_files(shape):
    text = f'<annotations><image name="a.png" subset="Test">{shape}<tag/></image></annotations>'
    return {"images/Test/a.png": IMAGE, "annotations.xml": text}


RECTANGLE = {"x": 20, "y": 20, "width": 10, "height": 40, "rectanglelabels": ["Ship"]}
LAYOUTS = {
    "coco_other_class": build_coco_files(SHIP, SHIP | {"category_id": 1}),
    "coco_empty_box": build_coco_files(SHIP, SHIP | {"bbox": [5, 5, 9, 0]}),
    "coco_windows_path": build_coco_files(file_name="C:\\data\\images\\a.png"),
    "coco_string_ids": build_coco_files(SHIP | {"image_id": "7", "iscrowd": "0"}),
    "coco_polygon": build_coco_files(
        SHIP | {"bbox": [], "segmentation": [[40, 20, 60, 30, 50, 60]]}
    ),
    "coco_cvat_rotation": build_coco_files(
        SHIP | {"bbox": [30, 30, 40, 20], "attributes": {"rotation": 90}}
    ),
    "coco_combined_file": build_coco_files() | {"annotations/all.json": build_coco()},
    "coco_roboflow": {"test/a.png": IMAGE, "test/_annotations.coco.json": build_coco()},
    "sardet": {
        "JPEGImages/train/a.png": IMAGE,
        "JPEGImages/test/a.png": IMAGE,
        "Annotations/test.json": build_coco(),
    },
    "cvat_coco": {"images/Test/a.png": IMAGE, "annotations/instances_Test.json": build_coco()},
    "cvat_xml": build_cvat_files(
        '<box label="ship" xtl="30" ytl="30" xbr="70" ybr="50" rotation="270"/>'
    ),
    "cvat_polygon": build_cvat_files('<polygon label="ship" points="40,20;60,30;50,60"/>'),
    "cvat_yolo": {
        "obj_Test_data/a.png": IMAGE,
        "obj_Test_data/a.txt": f"{YOLO_LINE}\n1 0.5 0.5 0.1 0.1",
        "obj.names": "ship\nbuoy\n",
        "Test.txt": "data/obj_Test_data/a.png",
    },
    "label_studio_json": {"test/a.png": IMAGE, "project.json": [build_task(RECTANGLE)]},
    "label_studio_rotated": {
        "test/a.png": IMAGE,
        "project.json": [build_task({"x": 30, "y": 20, "width": 20, "height": 20, "rotation": 90})],
    },
    "label_studio_polygon": {
        "test/a b.png": IMAGE,
        "project.json": [
            build_task({"points": [[20, 20], [30, 60]]}, "/data/local-files/?d=test/a%20b.png")
        ],
    },
    "label_studio_min": {
        "test/a.png": IMAGE,
        "project.json": [
            {
                "image": "a.png",
                "annotation_id": 1,
                "label": [RECTANGLE | {"original_width": WIDTH, "original_height": HEIGHT}],
            }
        ],
    },
    "label_studio_coco": {
        "images/0a1b2c3d-a.png": IMAGE,
        "result.json": build_coco(file_name="../../media/upload/1/0a1b2c3d-a.png"),
        "test.txt": "0a1b2c3d-a",
    },
    "voc_other_class": build_voc_files(BNDBOX, f"<object><name>bridge</name>{BNDBOX}</object>"),
    "voc_ssdd_rotated": build_voc_files(
        format_elements(
            "rotated_bndbox", rotated_bbox_cx=1, x1=40, y1=30, x2=50, y2=20, x3=60, y3=60
        )
    ),
    "voc_rolabelimg": build_voc_files(
        format_elements("robndbox", cx=50, cy=40, w=40, h=20, angle=math.pi / 2)
    ),
    "voc_rsdd": build_voc_files(
        format_elements("robndbox", cx=50, cy=40, h=40, w=20, angle=math.pi / 2)
    ),
    "voc_beside_images": {"test/a.png": IMAGE, "test/a.xml": build_voc(), "test/a.png.aux.xml": ""},
    "yolo_obb": build_yolo_files("0 0.2 0.3 0.25 0.2 0.3 0.5 0.25 0.6"),
    "yolo_polygon": build_yolo_files("0 0.2 0.2 0.3 0.3 0.25 0.6"),
    "yolo_empty_box": build_yolo_files(f"{YOLO_LINE}\n0 0.5 0.5 0 0.1"),
    "yolo_double_suffix": {"images/test/a.png": IMAGE, "labels/test/a.png.txt": YOLO_LINE},
    "yolo_class_list": build_yolo_files(f"{YOLO_LINE}\n1 0.5 0.5 0.1 0.1")
    | {"labels/test/classes.txt": "boat\nisland"},
    "yolo_config_lists": {
        "images/a.png": IMAGE,
        "images/b.png": IMAGE,
        "labels/a.txt": f"{YOLO_LINE}\n1 0.5 0.5 0.1 0.1",
        "lists/fold1.txt": "./images/a.png",
        "sar.yaml": "val: /home/me/sar/lists/fold1.txt\nnames: {0: ship, 1: car}",
    },
    "yolo_roboflow": {
        "train/images/b.png": IMAGE,
        "train/labels/b.txt": "",
        "valid/images/a.png": IMAGE,
        "valid/labels/a.txt": YOLO_LINE,
        "data.yaml": "val: ../valid/images\ntest: ../test/images\nnames: ['0']",
    },
    "dota_unlabelled_test": {
        "val/images/a.png": IMAGE,
        "val/labelTxt/a.txt": "imagesource:GF\ngsd:null\n40 30 50 20 60 50 50 60 ship 0\n"
        "1 1 9 1 9 9 1 9 storage-tank 0",
        "test/images/b.png": IMAGE,
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_open_dataset_reads_layout(tmp_path, layout):
    (image,) = open_dataset(write_files(tmp_path, LAYOUTS[layout])).test
    np.testing.assert_allclose(image.ships.xyxy, [SHIP_XYXY], atol=1e-9)
    assert "train" not in image.path.relative_to(tmp_path).parts


INVALID_LAYOUTS = {
    "has no image": build_yolo_files() | {"labels/test/b.txt": YOLO_LINE},
    r"train.a\.txt has no image": build_yolo_files() | {"labels/train/a.txt": YOLO_LINE},
    r"b\.xml has no image": build_voc_files() | {"Annotations/b.xml": build_voc()},
    "no image of its test list": build_voc_files() | {"ImageSets/test.txt": "a 1"},
    r"test.b\.txt has no image": {
        "train/a.png": IMAGE,
        "train/a.txt": "",
        "test/c.png": IMAGE,
        "test/b.txt": "",
    },
    "both label a.png": build_yolo_files() | {"labels/test/a.png.txt": YOLO_LINE},
    "matches both": build_yolo_files() | {"images/test/a.jpg": IMAGE},
    "duplicate annotations": build_coco_files() | {"annotations/test (1).json": build_coco()},
    "two images the id 7": build_coco_files(images=[{"id": 7, "file_name": "a.png"}] * 2),
    "lists a.png, which is not": {
        "images/train/a.png": IMAGE,
        "annotations/test.json": build_coco(),
    },
    "inverted or not finite": build_coco_files(SHIP | {"bbox": [1, 1, math.nan, 5]}),
    "nested too deeply": build_coco_files() | {"annotations/test.json": "[" * 10**6},
    "class 2 is not in": build_yolo_files("2 0.5 0.5 0.1 0.1") | {"data.yaml": "names: [ship]"},
    "not valid YAML": build_yolo_files() | {"data.yaml": "names: [ship"},
    "line 1: expected a class": build_yolo_files(f"{YOLO_LINE} 0.9"),
    "must be a <box> or a <polygon>": build_cvat_files('<ellipse cx="1"/>'),
    "neither a rectangle": {"a.png": IMAGE, "project.json": [build_task({"rle": []})]},
    **{
        f"a.xml.*{cause}": build_voc_files()
        | {"Annotations/a.xml": f'<?xml version="1.0" encoding="{encoding}"?>{build_voc()}'}
        for encoding, cause in (("ANSI-X", "encoding"), ("GBK", "UTF-8"))
    },
}


@pytest.mark.parametrize("cause", INVALID_LAYOUTS)
def test_open_dataset_rejects_invalid_labels(tmp_path_factory, cause):
    root = write_files(tmp_path_factory.mktemp("data"), INVALID_LAYOUTS[cause])
    with pytest.raises(SarshipError, match=cause) as error:
        open_dataset(root)
    assert "\n" not in str(error.value)


def test_crowd_regions_and_non_vessel_rows_are_not_ships(tmp_path):
    crowd = SHIP | {"iscrowd": 1, "bbox": [0, 0, 9, 9]}
    ghost = SHIP | {"category_id": 2, "bbox": [1, 2, 3, 4]}
    (image,) = open_dataset(write_files(tmp_path, build_coco_files(SHIP, crowd, ghost))).test
    actual = [box_set.xyxy.tolist() for box_set in (image.ships, image.ignored, image.negatives)]
    assert actual == [[SHIP_XYXY], [[0, 0, 9, 9]], [[1, 2, 4, 6]]]


@pytest.mark.parametrize(
    ("ships", "others"),
    [
        (["ship"], ["aircraft", "car", "tank", "bridge", "harbor", "unknown"]),
        (["Ships", "oil_tanker", "AircraftCarrier"], ["non-ship", "ship wake", "container-crane"]),
        (["ore-oil", "bulk-cargo", "law-enforce", "other"], ["oil tank", "wind turbine"]),
        (["船只"], ["飞机", "油罐", "桥梁"]),
        (["0", "1"], []),
        ([], ["ghost", "fixed", "rejected"]),
    ],
)
def test_select_ship_classes(ships, others):
    assert select_ship_classes(ships + others, ships + others) == set(ships)


def test_symlink_cycle_is_listed_once(tmp_path):
    (write_files(tmp_path, build_yolo_files()) / "images/test/loop").symlink_to(tmp_path)
    assert len(open_dataset(tmp_path).test) == 1


@pytest.mark.parametrize(("planar", "band_axis"), [("separate", 0), ("contig", 2)])
def test_read_bands_reads_two_band_tiff(tmp_path, planar, band_axis):
    bands = np.random.default_rng(0).random((2, 5, 7), np.float32)
    stored = np.moveaxis(bands, 0, band_axis)
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="minisblack", planarconfig=planar)
    np.testing.assert_array_equal(read_bands(tmp_path / "a.tif"), bands)
    np.testing.assert_array_equal(read_greyscale(tmp_path / "a.tif"), bands[1])
