"""Random fields: spatially correlated noise and SAR speckle."""

from functools import cache

import cv2
import numpy as np

from sarship.core.arrays import Floats

_BANK_PX = 1024
_INVERSE_MAP = cv2.WARP_INVERSE_MAP


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def convert_db_to_power(decibels: Floats) -> Floats:
    return np.exp(decibels * np.float32(np.log(10) / 10))


def generate_smooth_noise(
    rng: np.random.Generator, shape: tuple[int, int], scale_px: float, aspect: float = 1.0
) -> Floats:
    """Return noise of variance about 1, correlated over `scale_px`, times `aspect` in y."""
    step_y, step_x = scale_px * aspect, scale_px
    nodes = (int(shape[0] / step_y) + 5, int(shape[1] / step_x) + 5)
    coarse = rng.standard_normal(nodes, np.float32)
    to_nodes = np.array([[1 / step_x, 0, 1 + rng.random()], [0, 1 / step_y, 1 + rng.random()]])
    if scale_px > 12:  # cubic at a quarter of the size, since cubic interpolation is slow
        to_nodes[:, :2] *= 4
        size = (shape[1] // 4 + 1, shape[0] // 4 + 1)
        quarter = cv2.warpAffine(coarse, to_nodes, size, flags=_INVERSE_MAP | cv2.INTER_CUBIC)
        return cv2.resize(quarter, shape[::-1]).astype(np.float32, copy=False)
    flags = _INVERSE_MAP | cv2.INTER_LINEAR
    return 1.4 * cv2.warpAffine(coarse, to_nodes, shape[::-1], flags=flags)


def generate_speckle(
    rng: np.random.Generator, shape: tuple[int, int], looks: int, blur_px: float
) -> Floats:
    """Return unit-mean intensity of `looks` independent looks, each correlated over `blur_px`."""
    if max(shape) > _BANK_PX // 2:
        return _synthesise_speckle(rng, shape, looks, blur_px)
    bank = _get_speckle_bank(looks, blur_px)
    top, left = (rng.integers(_BANK_PX - side) for side in shape)
    window = bank[top : top + shape[0], left : left + shape[1]]
    return window[:: rng.choice((-1, 1)), :: rng.choice((-1, 1))].copy()


@cache
def _get_speckle_bank(looks: int, blur_px: float) -> Floats:
    # Generating speckle for each training crop would dominate the cost of the crop.
    return _synthesise_speckle(np.random.default_rng(looks), (_BANK_PX, _BANK_PX), looks, blur_px)


def _synthesise_speckle(
    rng: np.random.Generator, shape: tuple[int, int], looks: int, blur_px: float
) -> Floats:
    power = np.zeros(shape, np.float32)
    for _ in range(2 * looks):  # the real and imaginary part of each look
        power += cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), blur_px) ** 2
    return power / power.mean()
