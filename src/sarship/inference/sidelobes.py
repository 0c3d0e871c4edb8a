"""Sidelobe streaks of bright ships along range or azimuth, which resemble faint ships."""

import math

import cv2
import numpy as np

from sarship.core import boxes
from sarship.core.arrays import Bools, Floats
from sarship.core.boxes import BoxSet

_MIN_SCORE = 0.2
_MIN_AMPLITUDE_RATIO = 4.0  # 12 dB
_MIN_ELONGATION = 2.5
_MAX_DISTANCE_PX, _MAX_OFF_AXIS_PX = 60, 4


def find_sidelobes_and_smears(amplitude: Floats, box_set: BoxSet) -> Bools:
    """Flag the boxes that hold a thin streak aligned with a much brighter scatterer nearby.

    Also flag smears: boxes whose brightest pixel is that of a higher-scoring box.
    """
    is_sidelobe = np.zeros(len(box_set), bool)
    if len(indices := np.flatnonzero(box_set.scores >= _MIN_SCORE)) < 2:
        return is_sidelobe
    xyxy = boxes.round_boxes_outward(box_set.xyxy[indices])
    patches = [np.fmax(amplitude[y0:y1, x0:x1], 0) for x0, y0, x1, y1 in xyxy]
    peaks_yx = xyxy[:, 1::-1] + [divmod(patch.argmax(), patch.shape[1]) for patch in patches]
    peaks = np.fmax(amplitude[*peaks_yx.T], 0)
    scores = box_set.scores[indices]
    has_same_peak = (peaks_yx[:, None] == peaks_yx).all(axis=2)
    is_sidelobe[indices] = (has_same_peak & (scores > scores[:, None])).any(axis=1)
    centres_xy = boxes.get_centres_xy(xyxy)
    is_near = np.linalg.norm(centres_xy[:, None] - centres_xy, axis=2) < _MAX_DISTANCE_PX
    for faint, bright in np.argwhere(is_near & (peaks > _MIN_AMPLITUDE_RATIO * peaks[:, None])):
        if line := _fit_line(patches[faint]):
            point_xy, normal = line
            peaks_xy = np.argwhere(patches[bright] > _MIN_AMPLITUDE_RATIO * peaks[faint])[:, ::-1]
            offsets_xy = peaks_xy + xyxy[bright, :2] - xyxy[faint, :2] - point_xy
            is_sidelobe[indices[faint]] |= np.abs(offsets_xy @ normal).min() < _MAX_OFF_AXIS_PX
    return is_sidelobe


def _fit_line(patch: Floats) -> tuple[Floats, Floats] | None:
    """Return a point (x, y) on a streak and its normal, or None if the patch is not elongated."""
    moments = cv2.moments(np.maximum(patch - patch.max() / 2, 0).astype(np.float64))
    if not moments["m00"]:
        return None
    scatter = np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]])
    (minor, major), axes = np.linalg.eigh(scatter / moments["m00"] + np.eye(2) / 12)
    if math.sqrt(major / minor) < _MIN_ELONGATION:
        return None
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"], axes[:, 0]
