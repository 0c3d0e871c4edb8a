"""Block means and peaks of a tile, computed once for both prescreening and the overview."""

from functools import cached_property

import cv2

from sarship.core.arrays import Array

#: Also the overview's cell size for a whole Sentinel-1 scene.
BLOCK_PX = 8


class Pyramid:
    """Reductions of an image, each computed on first use. A peak is the highest 2 x 2 mean."""

    def __init__(self, brightness: Array, multiple_px: int) -> None:
        self.brightness, self._multiple_px = brightness, multiple_px

    @cached_property
    def halved(self) -> Array:
        """The 2 x 2 means, after padding to a multiple of `multiple_px`."""
        return pool_means(pad_to_multiple(self.brightness, self._multiple_px), 2)

    @cached_property
    def blocks(self) -> tuple[Array, Array]:
        return self.compute_blocks(BLOCK_PX)

    def compute_blocks(self, block_px: int) -> tuple[Array, Array]:
        """Return the means and the peaks of blocks."""
        return pool_means(self.halved, block_px // 2), pool_maxima(self.halved, block_px // 2)


def pad_to_multiple(image: Array, size: int) -> Array:
    bottom, right = -image.shape[0] % size, -image.shape[1] % size
    if not (bottom or right):
        return image
    return cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_REFLECT)


def pool_means(image: Array, size: int) -> Array:
    """`size` is a power of two: OpenCV halves far faster than it divides by anything else."""
    for _ in range(size.bit_length() - 1):
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return image


def pool_maxima(image: Array, size: int) -> Array:
    # Reducing rows, transposed for the second axis, keeps NumPy on long, contiguous runs.
    for _ in range(2):
        image = cv2.transpose(image.reshape(-1, size, image.shape[1]).max(axis=1))
    return image
