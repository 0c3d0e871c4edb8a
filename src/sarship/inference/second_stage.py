"""The second stage: each candidate's region of interest (RoI) is rescored and its box refined."""

from collections.abc import Callable

import cv2
import numpy as np

from sarship.core import boxes
from sarship.core.arrays import Floats, Ints
from sarship.inference.nms import EDGE_PX
from sarship.inference.score_calibration import apply_sigmoid

ROI_SIZE_PX = 64
#: The fraction of the predicted offsets by which a box moves.
OFFSET_WEIGHT = 0.7
_MAX_BATCH_SIZE = 32  # bounds the memory of a crowded window

_ROI_STEPS = (np.arange(ROI_SIZE_PX) + 0.5) / ROI_SIZE_PX * 2 - 1
_FOVEA_FRACTION = 0.7
_PERIPHERY_STEPS = np.sign(_ROI_STEPS) * ((np.abs(_ROI_STEPS) - 0.55).clip(0) / 0.45) ** 2
_MIN_CONTEXT_PX = 112

# Without `foveated_roi`, the centre holds the box, and the border context at 1/5 the resolution.
_CENTRE_PX, _BORDER_PX, _FRAME_PX = 48, 8, 128
_CENTRE_PER_SIDE, _CENTRE_PER_LENGTH, _CENTRE_MARGIN_PX = 1.2, 0.35, 8

#: RoIs (N, 3, 64, 64) and their boxes' sizes (N, 2) to rows (N, 5): four offsets and a logit.
SecondStageForward = Callable[[Floats, Floats], Floats]


def compute_roi_coordinates(xyxy: Floats) -> Floats:
    """Return the x and y, shape (boxes, 2, 64), at which each box's RoI samples the window.

    The spacing is uniform over the box and its margin, and grows outward to take in the context.
    """
    sizes_wh = boxes.get_sizes_wh(xyxy)
    fovea_wh = 1.2 * sizes_wh + 0.3 * sizes_wh.max(axis=1, keepdims=True) + 12
    linear_wh = fovea_wh / _FOVEA_FRACTION
    context_wh = np.maximum(1.3 * linear_wh, _MIN_CONTEXT_PX)
    offsets = linear_wh[..., None] * _ROI_STEPS
    offsets += (context_wh - linear_wh)[..., None] * _PERIPHERY_STEPS
    return (boxes.get_centres_xy(xyxy)[..., None] + offsets / 2).astype(np.float32)


def sample_foveated_roi(channels: Floats, coordinates: Floats) -> Floats:
    """Sample (3, rows, columns) bilinearly at one box's `compute_roi_coordinates`; 0 outside."""
    x, y = np.empty((2, ROI_SIZE_PX, ROI_SIZE_PX), np.float32)
    x[:], y[:] = coordinates[0] - 0.5, coordinates[1, :, None] - 0.5
    planes = channels if channels.strides[0] else channels[:1]  # equal channels are broadcast
    roi = np.array([cv2.remap(plane, x, y, cv2.INTER_LINEAR) for plane in planes])
    return np.broadcast_to(roi, (3, ROI_SIZE_PX, ROI_SIZE_PX))


def extract_roi(amplitude: Floats, xyxy: Floats) -> Floats:
    """Resample the amplitude around a box for a model without `foveated_roi`."""
    size_wh = boxes.get_sizes_wh(xyxy)
    centre_wh = _CENTRE_PER_SIDE * size_wh + _CENTRE_PER_LENGTH * size_wh.max() + _CENTRE_MARGIN_PX
    oversampling = 2 if centre_wh.prod() > (1.9 * _CENTRE_PX) ** 2 else 1  # or speckle would alias
    zoom_xy, side_px = oversampling * _CENTRE_PX / centre_wh, oversampling * _FRAME_PX
    # OpenCV's origin is a pixel centre, and that of boxes a pixel corner.
    offset_xy = (side_px - 1 + zoom_xy) / 2 - boxes.get_centres_xy(xyxy) * zoom_xy
    matrix = np.column_stack([np.diag(zoom_xy), offset_xy])
    roi = cv2.warpAffine(amplitude, matrix, (side_px, side_px), borderValue=np.nan)
    border_px = oversampling * (_FRAME_PX - _CENTRE_PX) // 2
    for _ in range(2):  # rows, then columns
        parts = roi[:border_px], roi[border_px:-border_px], roi[-border_px:]
        resized = [
            cv2.resize(part, (part.shape[1], px), interpolation=cv2.INTER_AREA)
            for part, px in zip(parts, (_BORDER_PX, _CENTRE_PX, _BORDER_PX), strict=True)
        ]
        roi = cv2.transpose(np.vstack(resized))
    return roi


def run_second_stage(
    forward: SecondStageForward, build_roi: Callable[[int], Floats], xyxy: Floats
) -> tuple[Floats, Floats]:
    """Return each box's four offsets and probability. `build_roi` takes an index into `xyxy`."""
    rows, sizes_wh = np.empty((len(xyxy), 5)), boxes.get_sizes_wh(xyxy).astype(np.float32)
    for start in range(0, len(xyxy), _MAX_BATCH_SIZE):
        batch = slice(start, start + _MAX_BATCH_SIZE)
        rois = np.array([build_roi(index) for index in range(len(xyxy))[batch]])
        rows[batch] = forward(rois, sizes_wh[batch])
    return rows[:, :4], apply_sigmoid(rows[:, 4])


def fuse_scores(first: Floats, second: Floats) -> Floats:
    return np.sqrt(first * second)


def refine_boxes(xyxy: Floats, offsets: Floats, heights: Ints, widths: Ints) -> Floats:
    """Apply offsets to boxes in windows of these sizes.

    A truncated side stays on the window's edge, for merging across windows.
    """
    is_free = np.column_stack([xyxy[:, :2], widths - xyxy[:, 2], heights - xyxy[:, 3]]) >= EDGE_PX
    return boxes.clip_boxes(xyxy + is_free * OFFSET_WEIGHT * offsets, heights, widths)
