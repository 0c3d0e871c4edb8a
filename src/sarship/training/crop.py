"""One training example, before normalisation."""

from dataclasses import dataclass, field, replace

import numpy as np

from sarship.core import boxes
from sarship.core.arrays import Bools, Floats
from sarship.datasets.dataset import LabelledImage, read_greyscale
from sarship.inference.preprocessing import estimate_clutter_level
from sarship.readers.radiometry import Radiometry

_MIN_VISIBLE_FRACTION = 0.35


@dataclass(frozen=True)
class Crop:
    amplitude: Floats
    clutter_level: float
    radiometry: Radiometry
    ships_xyxy: Floats
    #: Regions that count neither as ship nor as background.
    ignored_xyxy: Floats = field(default_factory=boxes.create_empty_boxes)
    #: Whether `ships_xyxy` is reliable in position only, and not in size.
    has_loose_boxes: bool = False

    @classmethod
    def from_image(cls, image: LabelledImage) -> Crop:
        pixels = read_greyscale(image.path)
        radiometry = Radiometry.from_pixels(pixels)
        amplitude = radiometry.convert_to_amplitude(pixels)
        return cls(
            amplitude,
            estimate_clutter_level(amplitude),
            radiometry,
            image.ships.xyxy,
            image.ignored.xyxy,
        )

    def perturb_clutter_level(self, rng: np.random.Generator) -> Crop:
        """A large window's clutter level can differ by several dB from that around a ship."""
        offset = self.radiometry.intensity_offset
        level = (self.clutter_level + offset) * rng.lognormal(-0.05, 0.2) - offset
        return replace(self, clutter_level=level)

    def ignore_ships(self, is_ignored: Bools) -> Crop:
        ignored_xyxy = np.vstack([self.ignored_xyxy, self.ships_xyxy[is_ignored]])
        return replace(self, ships_xyxy=self.ships_xyxy[~is_ignored], ignored_xyxy=ignored_xyxy)

    def clip_labels(self) -> Crop:
        """Clip the boxes to the crop, and ignore the ships that lie mostly outside it."""
        shape = self.amplitude.shape
        ships_xyxy, ignored_xyxy = (
            boxes.clip_boxes(xyxy, *shape) for xyxy in (self.ships_xyxy, self.ignored_xyxy)
        )
        fractions = boxes.compute_areas(ships_xyxy) / boxes.compute_areas(self.ships_xyxy)
        is_ignored = fractions < _MIN_VISIBLE_FRACTION
        is_ignored |= (boxes.get_sizes_wh(ships_xyxy) < 2).any(axis=1)
        ignored_xyxy = np.vstack([ignored_xyxy, ships_xyxy[is_ignored]])
        return replace(
            self,
            ships_xyxy=ships_xyxy[~is_ignored],
            ignored_xyxy=ignored_xyxy[boxes.compute_areas(ignored_xyxy) > 0],
        )
