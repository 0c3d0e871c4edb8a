"""The network's three input channels: band recombination, or the first paper's baselines."""

from collections.abc import Callable

import cv2
import numpy as np

from sarship.core.arrays import Array, Bools, Floats
from sarship.inference.model_config import ChannelMode

_PYRAMID_LEVELS = 3


def compute_laplacian_levels(image: Floats) -> list[Floats]:
    """Return L0, L1 and L2 (equations 1 and 2), each upsampled to the image's size."""
    gaussians: list[Array] = [image]
    for _ in range(_PYRAMID_LEVELS):
        gaussians.append(cv2.pyrDown(gaussians[-1]))
    levels = []
    for k in range(_PYRAMID_LEVELS):
        detail = gaussians[k] - cv2.pyrUp(gaussians[k + 1], dstsize=gaussians[k].shape[::-1])
        for finer in reversed(gaussians[:k]):
            detail = cv2.pyrUp(detail, dstsize=finer.shape[::-1])
        levels.append(detail)
    return levels


def compute_otsu_mask(image: Floats) -> Bools:
    """Flag the pixels above Otsu's threshold; none in a flat image."""
    scaled = cv2.normalize(image, np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    return cv2.threshold(scaled, 0, 1, cv2.THRESH_BINARY | cv2.THRESH_OTSU)[1].view(bool)


def compute_fusion_weights(levels: list[Floats], mask: Bools) -> list[float]:
    """Return each level's fraction of the norm in `mask` (equation 3); equal if it is empty."""
    norms = [cv2.norm(level, cv2.NORM_L2, mask.view(np.uint8)) for level in levels]
    total = sum(norms)
    return [norm / total if total else 1 / len(levels) for norm in norms]


def recombine_bands(image: Floats) -> Floats:
    """Return (G0, L2, D) of equation 4, channels first."""
    levels = compute_laplacian_levels(image)
    weights = compute_fusion_weights(levels, compute_otsu_mask(image))
    detail = cv2.addWeighted(levels[0], weights[0], levels[1], weights[1], 0)
    return np.stack([image, levels[2], cv2.scaleAdd(levels[2], weights[2], detail)])


def repeat_channel(image: Floats) -> Floats:
    return np.broadcast_to(image, (3, *image.shape))


def compute_wavelet_channels(image: Floats) -> Floats:
    """Return the image, and the approximation and detail magnitude of a stationary Haar DWT."""
    low, high = np.array([[0.5, 0.5], [0.5, -0.5]], np.float32)
    smooth, *details = (cv2.sepFilter2D(image, -1, x, y) for y in (low, high) for x in (low, high))
    return np.stack([image, smooth, np.sqrt(np.square(details).sum(axis=0))])


def compute_pca_channels(image: Floats) -> Floats:
    """Return the image, and the first two principal components of its 3 x 3 neighbourhoods."""
    patches = np.lib.stride_tricks.sliding_window_view(np.pad(image, 1, "edge"), (3, 3))
    patches = patches.reshape(-1, 9) - image.mean()
    axes = np.linalg.eigh(patches.T @ patches)[1][:, :-3:-1]
    axes *= np.where(np.arange(1, 10) @ axes < 0, -1, 1)  # an eigenvector's sign is arbitrary
    return np.stack([image, *(patches @ axes / 3).T.reshape(2, *image.shape)])


CHANNEL_BUILDERS: dict[ChannelMode, Callable[[Floats], Floats]] = {
    "grey": repeat_channel,
    "absolute_intensity": repeat_channel,  # for calibrated images, which have no saturation value
    "br": recombine_bands,
    "wavelet": compute_wavelet_channels,
    "pca": compute_pca_channels,
}
