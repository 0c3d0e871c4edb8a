"""Geometric augmentation: flipping, rotating and scaling an image and its boxes."""

import cv2
import numpy as np

from sarship.core import boxes
from sarship.core.arrays import Array, Floats
from sarship.readers.radiometry import Radiometry
from sarship.simulation.fields import sample_log_uniform


def _sample_rotation(rng: np.random.Generator, tilt: float) -> Floats:
    """Return a 2 x 2 rotation by a random multiple of 90 degrees plus `tilt` radians."""
    angle = rng.integers(4) * np.pi / 2 + tilt
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def sample_transform(
    rng: np.random.Generator,
    scale: float,
    centre_xy: Floats,
    extent_px: float,
    size_px: int,
    shape: tuple[int, ...],
    tilt_probability: float,
) -> Floats:
    """Return a 2 x 3 matrix from the image to the crop that keeps the target inside it."""
    exact = scale == 1
    tilt = rng.uniform(-0.8, 0.8) if not exact and rng.random() < tilt_probability else 0
    rotation = _sample_rotation(rng, tilt)
    stretch = 1 if exact else sample_log_uniform(rng, 0.88, 1.14)
    linear = rotation @ np.diag([scale * stretch * rng.choice((-1, 1)), scale / stretch])
    room_px = max(size_px - 0.8 * extent_px * scale, 0) / 2
    middle_xy = centre_xy + np.linalg.solve(linear, rng.uniform(-room_px, room_px, 2))
    # Stay inside the image where it is large enough, so that its edges fall on the crop's.
    half_wh = np.array(shape[::-1]) / 2
    slack = np.maximum(half_wh - size_px / 2 / np.array([scale * stretch, scale / stretch]), 0)
    middle_xy = np.clip(middle_xy, half_wh - slack, half_wh + slack)
    matrix = np.column_stack([linear, size_px / 2 - linear @ middle_xy])
    return np.rint(matrix) if exact else matrix


def warp_image(
    pixels: Array, radiometry: Radiometry, matrix: Floats, size_px: int, scale: float
) -> Floats:
    """Return the amplitude of the square that `matrix` maps `pixels` to, with NaN outside them."""
    linear, offset_xy = matrix[:, :2], matrix[:, 2]
    corners_xy = (size_px * np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) - offset_xy) @ np.linalg.inv(
        linear
    ).T
    first_xy = np.clip(corners_xy.min(axis=0) - 3, 0, np.array(pixels.shape[::-1]) - 1).astype(int)
    right, bottom = np.maximum(corners_xy.max(axis=0).astype(int) + 4, first_xy + 1)
    amplitude = radiometry.convert_to_amplitude(pixels[first_xy[1] : bottom, first_xy[0] : right])
    # Strong downscaling supersamples and then averages, as multilooking does.
    factor = max(round(0.8 / scale), 1) if size_px / scale < 1200 else 2
    # OpenCV counts from pixel centres, and boxes from pixel corners.
    centred = factor * np.column_stack([linear, offset_xy + linear @ (first_xy + 0.5)]) - (
        0,
        0,
        0.5,
    )
    method = (
        cv2.INTER_NEAREST if scale == 1 else cv2.INTER_LINEAR if factor > 1 else cv2.INTER_CUBIC
    )
    warped = cv2.warpAffine(
        amplitude, centred, (size_px * factor,) * 2, flags=method, borderValue=np.nan
    )
    return cv2.resize(np.maximum(warped, 0), (size_px, size_px), interpolation=cv2.INTER_AREA)


def transform_boxes(xyxy: Floats, correlations: Floats, matrix: Floats) -> Floats:
    """Model each ship as an ellipse inscribed in its box, so that rotated boxes stay tight."""
    linear = matrix[:, :2]
    centres = boxes.get_centres_xy(xyxy) @ linear.T + matrix[:, 2]
    half_wh = boxes.get_sizes_wh(xyxy) / 2
    cross = 2 * (correlations * half_wh.prod(axis=1))[:, None] * linear.prod(axis=1)
    half_wh = np.maximum(np.sqrt(half_wh**2 @ (linear**2).T + cross), 1.5)
    return np.hstack([centres - half_wh, centres + half_wh])
