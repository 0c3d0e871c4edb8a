"""XML label files: Pascal VOC with upright or rotated boxes, and CVAT for images."""

import math
import re
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sarship.core.errors import BadInputError, SarshipError
from sarship.core.xml_document import Document
from sarship.datasets.annotations import (
    Annotation,
    Box,
    ImageRecord,
    Labels,
    compute_envelope,
    rotate_box,
)
from sarship.datasets.files import DatasetFile, ImageIndex, parse_split

_SHAPE_TAGS = ("bndbox", "rotated_bndbox", "robndbox", "polygon")
_VERTEX_TAG = re.compile(r"[xy](\d*|_(left|right)_(top|bottom))")


def read_voc_file(path: Path) -> list[Annotation]:
    expected = "every <object> needs a <bndbox> with numbers for xmin, ymin, xmax and ymax"
    with _open_xml(path, "annotation", f"{expected}, or a rotated box") as root:
        return [
            Annotation(item.findtext("name", "").strip(), _parse_voc_shape(item))
            for item in root.iterfind("object")
        ]


def read_cvat_file(file: DatasetFile, index: ImageIndex) -> Labels:
    records = []
    with _open_xml(file.path, "annotations", "every shape must be a <box> or a <polygon>") as root:
        for element in root.iterfind("image"):
            split = parse_split(element.get("subset", ""))
            image = index.get_image(element.get("name", ""), split, file.path)
            annotations = [
                Annotation(shape.get("label", ""), _parse_cvat_shape(shape))
                for shape in element
                if shape.tag != "tag"
            ]
            source = f"{file.path}, image {element.get('name')}"
            records.append(ImageRecord(image, source, annotations, split or image.split))
    return Labels(records)


@contextmanager
def _open_xml(path: Path, root_tag: str, expected: str) -> Iterator[ET.Element]:
    """Yield the root element. A `ValueError` in the block becomes an error with `expected`."""
    root = Document.parse_bytes(path.read_bytes(), str(path), remedy="correct it").element
    if root.tag != root_tag:
        raise BadInputError(f"{path} has the root element <{root.tag}>, expected <{root_tag}>")
    try:
        yield root
    except SarshipError:
        raise
    except ValueError:
        raise BadInputError(f"{path}: {expected}") from None


def _parse_voc_shape(item: ET.Element) -> Box:
    shape = next((found for tag in _SHAPE_TAGS for found in item.iterfind(tag)), ET.Element(""))
    tags = [child.tag for child in shape]

    def parse_numbers(*names: str) -> list[float]:
        return [float(shape.findtext(name, "")) for name in names]

    if "xmin" in tags:
        left, top, right, bottom = parse_numbers("xmin", "ymin", "xmax", "ymax")
        angle_deg = item.findtext("attributes/attribute[name='rotation']/value")  # CVAT's
        return rotate_box((left, top, right, bottom), float(angle_deg or 0))
    if "cx" in tags:
        # roLabelImg's `w` lies along the angle. RSDD-SAR lists `h` first, and means that one.
        sides = ("h", "w") if tags == ["cx", "cy", "h", "w", "angle"] else ("w", "h")
        x, y, along, across, angle_rad = parse_numbers("cx", "cy", *sides, "angle")
        upright = (x - along / 2, y - across / 2, x + along / 2, y + across / 2)
        return rotate_box(upright, math.degrees(angle_rad))
    vertices = [element for element in shape.iter() if _VERTEX_TAG.fullmatch(element.tag)]
    xs, ys = ([float(v.text or "") for v in vertices if v.tag[0] == axis] for axis in "xy")
    return compute_envelope(list(zip(xs, ys, strict=True)))


def _parse_cvat_shape(shape: ET.Element) -> Box:
    if shape.tag == "polygon":
        return compute_envelope(list(map(float, re.split("[,;]", shape.get("points", "")))))
    left, top, right, bottom = (float(shape.get(key, "")) for key in ("xtl", "ytl", "xbr", "ybr"))
    return rotate_box((left, top, right, bottom), float(shape.get("rotation", 0)))
