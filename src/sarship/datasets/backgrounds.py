"""Unlabelled 8-bit images of real sea and shore, with possible ships marked as ignored."""

from pathlib import Path

import cv2
import numpy as np

from sarship.core.boxes import BoxSet
from sarship.core.errors import BadInputError
from sarship.datasets.dataset import NO_BOXES, LabelledImage, read_greyscale
from sarship.simulation.fields import convert_db_to_power

_DB_PER_VALUE = np.float32(22 / 255)  # such images span 20 to 25 dB
_MIN_LAND_VALUE = 125
_MIN_TARGET_DB = 8.1  # above the local median
_MAX_TARGET_PX = 90  # a ship with its sidelobes; longer objects are breakwaters and shoals


def read_background(path: Path) -> LabelledImage:
    """Read an 8-bit decibel image. It must have no port: berthed ships are masked as land."""
    pixels = read_greyscale(path)
    if pixels.dtype != np.uint8:
        raise BadInputError(f"{path}: a background must be 8-bit, not {pixels.dtype}")
    median = cv2.medianBlur(pixels, 41)
    is_bright = cv2.blur(pixels, (3, 3)) > _MIN_LAND_VALUE
    components = cv2.connectedComponents(is_bright.view(np.uint8))[1]
    is_land = median > _MIN_LAND_VALUE
    is_land |= is_bright & np.isin(components, np.unique(components[is_land]))
    power = cv2.blur(convert_db_to_power(pixels * _DB_PER_VALUE), (2, 2))
    is_target = power > convert_db_to_power(median * _DB_PER_VALUE + _MIN_TARGET_DB)
    is_target &= cv2.dilate(is_land.view(np.uint8), np.ones((9, 9), np.uint8)) == 0
    dilated = cv2.dilate(is_target.view(np.uint8), np.ones((11, 11), np.uint8))
    xywh = cv2.connectedComponentsWithStats(dilated)[2][1:, :4]
    xywh = xywh[xywh[:, 2:].max(axis=1) <= _MAX_TARGET_PX]
    ignored = BoxSet(np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]))
    return LabelledImage(path, NO_BOXES, ignored=ignored)
