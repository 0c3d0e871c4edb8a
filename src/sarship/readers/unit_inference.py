"""Inference of decibels, power or amplitude from magnitude and speckle statistics."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np

from sarship.core.arrays import Array, Floats
from sarship.core.errors import OptionError

Units = Literal["db", "power", "amplitude"]

NO_DATA_BELOW = -90  # -99, -9999 and the like are often not declared
_BLOCK_PX, _MAX_BLOCK_COUNT = 8, 8000
# Minimum coefficient of variation of power, by neighbour correlation: averaged to 40 m and to
# 30 m, at 10 m, resampled, and speckle-filtered. That of amplitude is half as large.
_POWER_VARIATION = {0.05: 0.17, 0.25: 0.21, 0.45: 0.31, 0.68: 0.28, 0.81: 0.125}
_FILTERED_CORRELATION = 0.75
#: The typical standard deviation of speckle is this multiple of the variation above.
_DEVIATION_DB_PER_VARIATION = 6.5
_TYPICAL_SEA_DB, _MAX_CONTRAST_DB = -20, 120
_MAX_CLIPPED_DECIBEL_VALUE = 3.5  # 50 dB
# The skewness of speckle in a linear stretch is above 0.
_DECIBEL_SKEWNESS, _MAX_8_BIT_SKEWNESS = -0.45, -0.2
_MIN_8_BIT_BLOCK_COUNT, _MAX_8_BIT_BLOCK_COUNT = 100, 600
# Clipping the darkest speckle to 0 raises its skewness.
_SKEWNESS_PER_ZERO_FRACTION, _MAX_BIASING_ZERO_FRACTION = 5, 0.12
#: From the sea to white.
_MIN_HEADROOM_DB, _MAX_HEADROOM_DB = 10, 70
_MAX_POWER_OF_DARK_SEA = 0.025  # no sea is darker than -32 dB, which is this amplitude


class ValueScale(NamedTuple):
    """For decibels, a stored value stands for `value * step_db + offset_db`."""

    units: Units
    step_db: float = 1.0
    offset_db: float = 0.0
    is_clipped: bool = False


#: `max(0, dB / 20 + 1)`, the decibel layers of Copernicus Browser.
CLIPPED_DECIBELS = ValueScale("db", 20, -20, is_clipped=True)
#: The usual stretch for display, -25 to 0 dB.
_CLIPPED_8_BIT_DECIBELS = ValueScale("db", 0.1, -25, is_clipped=True)


def check_units(units: str | None) -> None:
    if units not in (None, *get_args(Units)):
        raise OptionError(f"--units must be db, power or amplitude, not {units}")


def infer_scale(samples: Sequence[Array], units: Units | None, hint: Units | None) -> ValueScale:
    """`hint` is the file's declared unit, which holds unless the magnitude contradicts it."""
    if units in ("power", "amplitude"):
        return ValueScale(units)
    blocks = _split_into_blocks(samples)
    clipped = _infer_clipped_scale(blocks) if hint in (None, "db") else None
    if clipped and (units or hint) in (None, clipped.units):
        return clipped
    blocks = _select_valid_blocks(blocks)
    level = float(np.quantile(np.median(blocks[::4], axis=1), 0.25)) if len(blocks) else 0
    if level < -50 and (level < NO_DATA_BELOW or np.median(blocks.std(axis=1)) > 10):
        return ValueScale("db", 10.0 ** -math.ceil(math.log10(level / -50)))
    blocks = blocks[(blocks > NO_DATA_BELOW).all(axis=1)]
    if not len(blocks):  # as where denoising has masked every other pixel of a calm sea
        values = np.concatenate([sample.ravel() for sample in samples])
        values = values[(values > NO_DATA_BELOW) & (values != 0)]
        level = np.median(values) if len(values) else np.inf
        linear: Units = "power" if level < _MAX_POWER_OF_DARK_SEA else "amplitude"
        return ValueScale(units or ("db" if level < -1 else hint or linear))
    means = blocks.mean(axis=1)
    level = float(np.quantile(means, 0.25))
    is_sea = means <= np.quantile(means, 0.5 if len(means) < 400 else 0.2)
    speckle = _SpeckleStatistics.from_blocks(blocks[is_sea])
    peak = max(float(sample[np.isfinite(sample)].max(initial=0)) for sample in samples)
    peak_db = (peak - level) * speckle.step_db
    is_logarithmic = speckle.is_logarithmic and peak_db < _MAX_CONTRAST_DB
    is_subtracted = level >= -1 and (blocks < 0).mean() > 0.001  # by thermal noise removal
    is_power = not is_logarithmic if is_subtracted else level < _MAX_POWER_OF_DARK_SEA
    if not units and level >= -1:
        if hint and (hint != "db" or 2 <= level < 100):
            units = hint
        elif is_power:
            units = "power"
        elif not is_logarithmic:
            units = _infer_linear_units(level, speckle, samples[0].dtype)
    return _infer_decibel_scale(level, speckle) if units in (None, "db") else ValueScale(units)


def _infer_linear_units(level: float, speckle: _SpeckleStatistics, dtype: np.dtype[Any]) -> Units:
    if level < 2:  # calibrated; few seas are brighter than -7 dB, a power of 0.2
        is_power = speckle.is_power and (level < 0.2 or speckle.variation > 0.33)
        return "power" if is_power else "amplitude"
    if level < 100 and dtype.kind == "f" and (speckle.skewness < -0.2 or speckle.variation < 0.06):
        return "db"  # of digital numbers
    # Large values are usually digital numbers, so power needs strong evidence.
    return "power" if level > 40 and speckle.is_certainly_power else "amplitude"


def _infer_decibel_scale(level: float, speckle: _SpeckleStatistics) -> ValueScale:
    """Speckle has a known deviation in decibels, which gives an undeclared scale."""
    step = speckle.step_db
    if level < -8 or 0.3 < step < 3 or (2 <= level < 100 and 0.3 < step < 6):
        step = 1.0
    elif 0 < level < 1 and 14 < step < 28:
        return CLIPPED_DECIBELS
    else:
        power_of_ten = 10.0 ** round(math.log10(step))
        step = power_of_ten if 0.7 < step / power_of_ten < 1.4 else float(f"{step:.2g}")
    is_absolute = step == 1 and level < 100
    return ValueScale("db", step, 0 if is_absolute else round(_TYPICAL_SEA_DB - level * step))


def _infer_clipped_scale(blocks: Floats) -> ValueScale | None:
    """Classify non-negative values with scattered zeros; return None if zeros are contiguous.

    Noise removal leaves such zeros, and so does `max(0, dB / 20 + 1)`. Only amplitude is rarely
    just above 0, and only decibels are large there yet stay small on ships.
    """
    if not len(blocks := blocks[(blocks > 0).any(axis=1)]) or (blocks < 0).any():
        return None
    is_zero = blocks == 0
    # An isolated pixel differs from both neighbours, which the edge of a region does not.
    changes = np.diff(is_zero.reshape(-1, _BLOCK_PX, _BLOCK_PX))
    is_scattered = (changes[..., 1:] & changes[..., :-1]).any(axis=2).sum(axis=1) > 1
    has_decibel_range = np.nanmax(blocks) < _MAX_CLIPPED_DECIBEL_VALUE
    if is_scattered.mean() < 0.1:
        is_sea_clipped = np.median(is_zero.mean(axis=1)) > 0.5
        return (
            CLIPPED_DECIBELS
            if is_sea_clipped and has_decibel_range and np.nanmax(blocks) > 0.7
            else None
        )
    scattered = blocks[is_scattered]
    low, high, median = np.quantile(scattered[scattered > 0], (0.03, 0.15, 0.5))
    # Noise is -30 to -20 dB, which bounds calibrated values beside zeros.
    is_flat = low < 0.35 * high  # 0.2 for a flat density, and its square root for amplitude
    if has_decibel_range and median > (0.015 if is_flat else 0.11):
        return CLIPPED_DECIBELS
    return ValueScale("power" if is_flat or median < 0.008 else "amplitude")


def infer_8_bit_decibel_scale(samples: Sequence[Array]) -> ValueScale | None:
    """Return the scale of an 8-bit image whose speckle shows a decibel stretch, or else None."""
    blocks = _split_into_blocks(samples, _MAX_8_BIT_BLOCK_COUNT)
    counts = np.count_nonzero(blocks, axis=1)
    if _is_sea_clipped(blocks, counts):
        return _CLIPPED_8_BIT_DECIBELS
    blocks = _select_valid_blocks(blocks[(blocks < 255).all(axis=1)])
    if len(blocks) < max(_MIN_8_BIT_BLOCK_COUNT, 0.2 * len(counts)):
        return None
    speckle = _SpeckleStatistics.from_blocks(blocks)
    zero_fraction = float((blocks == 0).mean())
    clipping_bias = _SKEWNESS_PER_ZERO_FRACTION * min(zero_fraction, _MAX_BIASING_ZERO_FRACTION)
    unbiased_skewness = max(speckle.skewness - clipping_bias, _DECIBEL_SKEWNESS)
    speckle = speckle._replace(skewness=min(speckle.skewness, unbiased_skewness))
    step_db = float(f"{speckle.step_db:.2g}")
    level = float(np.median(blocks))
    has_plausible_range = _MIN_HEADROOM_DB < (255 - level) * step_db < _MAX_HEADROOM_DB
    if speckle.skewness > _MAX_8_BIT_SKEWNESS or not has_plausible_range:
        return None
    # Zeros in the speckle are its lower limit. Without them, zeros are a margin of no-data.
    is_clipped = bool((blocks == 0).any(axis=1).mean() > 0.05)
    return ValueScale("db", step_db, round(_TYPICAL_SEA_DB - level * step_db), is_clipped)


def _is_sea_clipped(blocks: Floats, counts: Array) -> bool:
    """Whether a decibel stretch begins above most of the sea. `counts` are of non-zero values.

    Its speckle shows as isolated values, where a linear stretch would leave only 1 and 2.
    """
    sparse = blocks[(counts > 0) & (counts < _BLOCK_PX**2 / 2)]
    is_typical = len(sparse) > max(0.4 * np.count_nonzero(counts), 50)
    return bool(is_typical and 4 < np.median(sparse[sparse > 0]) < 40)


class _SpeckleStatistics(NamedTuple):
    """Medians over blocks of sea."""

    deviation: float
    #: Standard deviation over mean. A GRD's is 0.45 in power and 0.23 in amplitude.
    variation: float
    #: About twice `variation` in power, equal to it in amplitude, and below 0 in decibels.
    skewness: float
    #: Between neighbours: 0.55 at 10 m, and 0.2 once averaged to 30 m.
    correlation: float
    #: The skewness of the square root: above 0 in power, and about 0 or below in amplitude.
    root_skewness: float
    block_count: int

    @classmethod
    def from_blocks(cls, blocks: Floats) -> Self:
        deviation, z = blocks.std(axis=1), _standardise_blocks(blocks)
        root = _standardise_blocks(np.sqrt(np.abs(blocks)))
        return cls(
            float(np.median(deviation)),
            float(np.median(deviation / np.maximum(np.abs(blocks.mean(axis=1)), 1e-30))),
            float(np.median((z * z * z).mean(axis=(1, 2)))),
            float(np.median((z[..., 1:] * z[..., :-1]).mean(axis=(1, 2)))),
            float(np.median((root * root * root).mean(axis=(1, 2)))),
            len(blocks),
        )

    @property
    def min_power_variation(self) -> float:
        return float(np.interp(self.correlation, [*_POWER_VARIATION], [*_POWER_VARIATION.values()]))

    @property
    def is_power(self) -> bool:
        is_skewed = self.skewness > max(1.15 * self.variation, 0.38)
        # The amplitude of few looks varies as much as the power of many.
        is_skewed &= self.root_skewness > (0.16 if self.correlation < 0.3 else 0.03)
        is_filtered = self.correlation > _FILTERED_CORRELATION
        return self.variation > self.min_power_variation and (is_skewed or is_filtered)

    @property
    def is_certainly_power(self) -> bool:
        return self.is_power and self.variation > 0.22 and self.correlation < 0.68

    @property
    def is_logarithmic(self) -> bool:
        """Whether the skewness is significantly negative, or the variation too low for speckle."""
        max_variation = 0.04 if self.correlation > 0.7 else 0.055
        max_skewness = -0.05 - 1.2 / math.sqrt(self.block_count)
        return self.skewness < max_skewness or self.variation < max_variation

    @property
    def step_db(self) -> float:
        """Decibels per stored unit, from the deviation that the correlation or skewness implies."""
        by_correlation = _DEVIATION_DB_PER_VARIATION * self.min_power_variation
        return max(by_correlation, min(-6.5 * self.skewness, 5.6)) / self.deviation


def _standardise_blocks(blocks: Floats) -> Floats:
    centred = blocks - blocks.mean(axis=1, keepdims=True)
    deviation = np.maximum(centred.std(axis=1, keepdims=True), 1e-300)
    return (centred / deviation).reshape(-1, _BLOCK_PX, _BLOCK_PX)


def _select_valid_blocks(blocks: Floats) -> Floats:
    # Clipped or denoised data has scattered zeros, whereas no-data is contiguous.
    lowest = blocks.min(axis=1, keepdims=True, initial=np.inf)
    is_missing = (blocks == 0) | ((blocks == lowest) & (lowest < NO_DATA_BELOW))
    is_valid = (np.abs(blocks) < 1e30).all(axis=1) & (is_missing.mean(axis=1) < 0.25)
    blocks = blocks[is_valid]
    return blocks[np.ptp(blocks, axis=1) > 0]


def _split_into_blocks(samples: Sequence[Array], max_count: int = _MAX_BLOCK_COUNT) -> Floats:
    """Return one row per block, thinned evenly to at most `max_count`."""
    parts = []
    for sample in samples:
        rows, columns = (side // _BLOCK_PX for side in sample.shape)
        grid = sample[: rows * _BLOCK_PX, : columns * _BLOCK_PX]
        grid = grid.reshape(rows, _BLOCK_PX, columns, _BLOCK_PX).swapaxes(1, 2)
        parts.append(grid.reshape(-1, _BLOCK_PX**2))
    blocks = np.vstack(parts)
    return blocks[:: len(blocks) // max_count + 1].astype(np.float64)
