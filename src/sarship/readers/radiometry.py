"""The radiometric scale of pixel values, and their conversion to amplitude."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sarship.core.arrays import Array, Floats
from sarship.readers.unit_inference import CLIPPED_DECIBELS, NO_DATA_BELOW, Units, infer_scale

#: Added to the clutter level of 8-bit images, whose stretch can leave the clutter at 0 or 1.
UINT8_INTENSITY_OFFSET = 4.0

_SAMPLE_PX, _SAMPLES_PER_AXIS = 256, 4


@dataclass(frozen=True)
class Radiometry:
    """How stored samples relate to backscatter amplitude."""

    units: Units = "amplitude"
    #: Positive for an image stretched to 256 levels, in which 0 is black rather than no-data.
    intensity_offset: float = 0.0
    #: A stored value of decibels stands for `value * step_db + offset_db`.
    step_db: float = 1.0
    offset_db: float = 0.0
    #: Whether a calibrated 0 is the lower limit of the values rather than no-data.
    is_clipped: bool = False
    #: Mean noise power to add back, since the models are trained on clutter with thermal noise.
    removed_noise: float = 0.0

    @classmethod
    def from_pixels(cls, pixels: Array, units: Units | None = None) -> Radiometry:
        """Infer the radiometry of a (rows, columns) image in memory."""
        windows = select_sample_windows(*pixels.shape)
        return cls.from_samples([pixels[window] for window in windows], units)

    @classmethod
    def from_samples(
        cls, samples: Sequence[Array], units: Units | None = None, hint: Units | None = None
    ) -> Radiometry:
        """Infer the radiometry from windows of an image. `units` overrides the file's `hint`."""
        if samples[0].dtype == np.uint8:  # with any stretch: the models are trained on many
            return cls("amplitude", UINT8_INTENSITY_OFFSET)
        if samples[0].dtype.kind == "c":
            return cls("amplitude")
        if units in (None, "amplitude") and not hint and (step := _find_8_bit_step(samples)):
            return cls("amplitude", UINT8_INTENSITY_OFFSET * step)
        return cls(**infer_scale(samples, units, hint)._asdict())

    @property
    def is_calibrated(self) -> bool:
        """Whether amplitude is proportional to the signal's (sigma nought or digital numbers)."""
        return not self.intensity_offset

    @property
    def saturation_value(self) -> float:
        """The maximum of an uncalibrated image: 255, or its equivalent in another data type."""
        return 255 * self.intensity_offset / UINT8_INTENSITY_OFFSET

    def describe_values(self) -> str:
        if not self.is_calibrated:
            return "8-bit pixel values, of unknown stretch"
        return self.units + (f", in steps of {self.step_db:g}" if self.step_db != 1 else "")

    def convert_to_amplitude(self, samples: Array) -> Floats:
        """Return float32 amplitude, with NaN for no-data."""
        with np.errstate(over="ignore"):  # the lowest float64 is a common no-data value
            values = (np.abs(samples) if samples.dtype.kind == "c" else samples).astype(np.float32)
            if self.step_db != 1:
                values *= self.step_db
        if samples.dtype.kind != "u":
            values[(values == np.inf) | (values < NO_DATA_BELOW)] = np.nan
        if self.is_calibrated and not self.is_clipped:
            values[values == 0] = np.nan
        if self.units == "db":
            values += self.offset_db
            values = np.exp(np.minimum(values, 200) * np.float32(np.log(10) / 20))
        elif samples.dtype.kind != "u":
            values[values < 0] = 1e-12  # thermal noise removal leaves negative values
        if self.removed_noise:
            power = values if self.units == "power" else values**2
            return np.sqrt(power + np.float32(self.removed_noise))
        return np.sqrt(values) if self.units == "power" else values

    def compute_brightness(self, samples: Array) -> Array:
        """Return values proportional to amplitude, with 0 for no-data. No copy for a GRD's."""
        if self.units == "amplitude" and samples.dtype in (np.uint8, np.uint16):
            return samples
        return np.fmax(self.convert_to_amplitude(samples), 0)


CALIBRATED_RADIOMETRY = Radiometry()
CLIPPED_DECIBEL_RADIOMETRY = Radiometry(**CLIPPED_DECIBELS._asdict())
UINT8_RADIOMETRY = Radiometry(intensity_offset=UINT8_INTENSITY_OFFSET)


def select_sample_windows(height: int, width: int) -> list[tuple[slice, slice]]:
    """Return a grid of (rows, columns) windows in row-major order; one for a small image."""

    def select_spans(length: int) -> list[slice]:
        if length <= _SAMPLE_PX * _SAMPLES_PER_AXIS:
            return [slice(0, length)]
        centres = [
            (2 * k + 1) * length // (2 * _SAMPLES_PER_AXIS) for k in range(_SAMPLES_PER_AXIS)
        ]
        return [slice(centre - _SAMPLE_PX // 2, centre + _SAMPLE_PX // 2) for centre in centres]

    return [(rows, columns) for rows in select_spans(height) for columns in select_spans(width)]


def _find_8_bit_step(samples: Sequence[Array]) -> float:
    """Return the quantisation step of an 8-bit image stored in a wider data type, or else 0."""
    values = np.concatenate([sample.ravel() for sample in samples])
    maximum = np.fmax.reduce(values)
    for step in (1, 257, 256, 1 / 255):
        if np.isclose(maximum, 255 * step) and not (values < 0).any():
            levels = np.nan_to_num(values) / np.float64(step)
            return step if np.abs(levels - np.rint(levels)).max() < 1e-3 else 0.0
    return 0.0
