"""Labelled images, their splits, and their pixels."""

from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from sarship.core.arrays import Array
from sarship.core.boxes import BoxSet
from sarship.core.errors import BadInputError

NO_BOXES = BoxSet()


@dataclass(frozen=True, eq=False)
class LabelledImage:
    path: Path
    ships: BoxSet
    #: The source acquisition, for datasets whose images are tiles.
    scene: str | None = None
    coco_id: str | None = None
    #: Crowd regions, which count neither as ships nor as background.
    ignored: BoxSet = NO_BOXES
    #: Hard negatives: detections that are known not to be ships.
    negatives: BoxSet = NO_BOXES
    #: The first stage's detections, if the image was mined for hard examples.
    candidates: BoxSet = NO_BOXES


@dataclass(frozen=True)
class Dataset:
    name: str
    train: list[LabelledImage]
    test: list[LabelledImage]
    #: Named subsets, such as "inshore", of the images of any split.
    subsets: dict[str, list[LabelledImage]] = field(default_factory=dict)
    #: Fixed validation images, which `train` may include. If empty, some are held out by hash.
    validation: list[LabelledImage] = field(default_factory=list)
    #: False if the dataset declares no split. `train` then has all its images.
    has_splits: bool = True
    #: Whether each numeric class of the label files is a ship class.
    is_ship_class: dict[int, bool] = field(default_factory=dict)
    #: Known only for published datasets.
    pixel_size_m: float | None = None


def read_greyscale(path: Path) -> Array:
    """Decode one band at its stored bit depth: the luminance of colour, or VH of (VV, VH)."""
    return read_bands(path)[-1]


def read_bands(path: Path) -> Array:
    """Decode an image as (bands, rows, columns). A colour image gives one band, its luminance."""
    is_tiff = path.suffix.lower() in (".tif", ".tiff")
    if is_tiff and find_spec("tifffile") and (bands := _read_two_bands(path)) is not None:
        return bands
    encoded = np.fromfile(path, np.uint8)
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    pixels = cv2.imdecode(encoded, flags) if encoded.size else None
    if pixels is None:
        raise BadInputError(f"{path} is not a readable image; repair or remove it")
    return pixels[None]


def _read_two_bands(path: Path) -> Array | None:
    """Read a two-band TIFF, which OpenCV cannot decode. Return None for any other file."""
    import tifffile  # of the train extra

    try:
        with tifffile.TiffFile(path) as tiff:
            page = tiff.pages.first
            if page.samplesperpixel != 2:
                return None
            return np.moveaxis(page.asarray(), page.axes.index("S"), 0)
    except (ValueError, IndexError) as error:
        raise BadInputError(f"{path} is not a readable image ({error})") from None
