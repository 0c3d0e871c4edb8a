"""The pixels that are retained after a scene's single read: chips and an overview."""

from dataclasses import dataclass

from sarship.core.arrays import Array, Floats


@dataclass(frozen=True)
class Chip:
    """A detection and its surroundings, at full resolution."""

    #: Float32, calibrated if the scene can be, with NaN for no-data.
    amplitude: Floats
    #: The scene coordinates of its first pixel.
    top: int
    left: int


@dataclass(frozen=True)
class Overview:
    """The part of a scene that was read, land included, in square cells of `step_px` pixels.

    Values are proportional to amplitude, but not calibrated. 0 is no-data.
    """

    mean: Array
    #: Each cell's brightest 2 x 2 mean, which preserves the amplitude of point targets.
    peak: Array
    step_px: int
    #: The scene coordinates of its first cell's first pixel.
    top: int
    left: int
