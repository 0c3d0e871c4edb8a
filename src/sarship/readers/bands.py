"""Selection of the one or two bands to search, by label, number or speckle."""

import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from sarship.core.arrays import Array
from sarship.core.errors import BadInputError, OptionError
from sarship.core.progress import logger
from sarship.readers.unit_inference import NO_DATA_BELOW
from sarship.sources.file_names import parse_polarisation

#: An input with more unnamed bands is a time series or another stack, not one acquisition.
MAX_BANDS = 4
#: Sea clutter is lowest in cross-polarisation, which gives ships the highest contrast.
PREFERRED_POLARISATIONS = ("VH", "HV", "HH", "VV")

#: Earth Engine's, ISO 8601, SNAP's, or a NetCDF time step.
_DATE_IN_LABEL = re.compile(
    r"20\d{6}(T\d{4})?|20\d\d[-_.]\d\d[-_.]\d\d|\d\d[A-Z][a-z]{2}20\d\d|time=.+"
)
_INDEX_IN_LABEL = re.compile(r"[\W_]*\d+[\W_]*")


def parse_pol_option(pol: str | None) -> list[str]:
    """Return the distinct polarisations or band numbers of `pol`, in upper case."""
    if pol is None:
        return []
    items = list(dict.fromkeys(re.findall(r"[^,+\s]+", pol.upper())))
    if not 1 <= len(items) <= 2:
        raise OptionError(f"Invalid --pol {pol}: give one band or two, such as VH or VV,VH")
    return items


def check_single_date(name: str, labels: Sequence[str | None], pol: str | None) -> None:
    """Raise `BadInputError` for a time series, unless `pol` selects its bands by number."""
    dates = {match[0] for label in labels if (match := _DATE_IN_LABEL.search(label or ""))}
    named = {label for label in labels if label and parse_polarisation(label)}
    is_numbered = len({_INDEX_IN_LABEL.sub("", label) for label in named}) < len(named)
    is_series = len(dates) > 1 or is_numbered or (not named and len(labels) > MAX_BANDS)
    if is_series and not any(map(str.isdecimal, parse_pol_option(pol))):
        raise BadInputError(
            f"{name} seems to be a time series, of {len(labels)} bands; save one file per date, "
            "or give it alone with the band numbers of one date, as in --pol 1 or --pol 3,4"
        )


def select_bands(
    name: str,
    labels: Mapping[int, str | None],
    pol: str | None,
    read_samples: Callable[[int], Array] | None = None,
) -> list[int]:
    """Return the numbers of the one or two bands to search, the primary one first.

    Args:
        name: The input's display name.
        labels: Each band's name, if it has one, by its 1-based number.
        pol: The `--pol` option. None selects a cross-polarised band and its co-polarised one.
        read_samples: Returns pixels of a band, which decide if no label has a polarisation.

    Raises:
        OptionError: If the input has none of the bands of `pol`.
    """
    polarisations = {number: parse_polarisation(label) for number, label in labels.items()}
    is_named = any(polarisations.values())
    requested = parse_pol_option(pol)
    # Unnamed bands may be of any polarisation.
    if not is_named and set(requested) <= set(PREFERRED_POLARISATIONS):
        if len(requested) != 1 or len(labels) == 1:
            return _select_by_speckle(labels, read_samples)
    elif not requested:
        return _select_by_label(labels, polarisations)
    numbers = {str(number): number for number in labels}
    numbers |= {value: number for number, value in reversed(polarisations.items()) if value}
    missing = [item for item in requested if item not in numbers]
    if missing == requested or not set(missing) <= set(PREFERRED_POLARISATIONS):
        choices = ", ".join(dict.fromkeys(p or str(number) for number, p in polarisations.items()))
        raise OptionError(f"{name} has no band {missing[0]}; give --pol one of: {choices}")
    if missing:
        logger.warning("%s has no band %s, so only the other is searched", name, missing[0])
    selected = {numbers[item]: labels[numbers[item]] for item in requested if item in numbers}
    if len(selected) == 2 and not is_named and read_samples:
        return sorted(selected, key=lambda number: _estimate_level(read_samples(number)))
    return sorted(selected, key=lambda number: rank_polarisation(polarisations[number]))


def rank_polarisation(polarisation: str | None) -> int:
    return (*PREFERRED_POLARISATIONS, None).index(polarisation)


def _select_by_label(
    labels: Mapping[int, str | None], polarisations: Mapping[int, str | None]
) -> list[int]:
    primary = min(labels, key=lambda number: rank_polarisation(polarisations[number]))
    cross = polarisations[primary] or ""
    co = cross[0] * 2
    partners = [number for number in labels if polarisations[number] == co != cross]
    if len(partners) > 1:  # as in a time series, whose labels differ in their dates
        expected = (labels[primary] or "").upper().replace(cross, co)
        partners = [number for number in partners if (labels[number] or "").upper() == expected]
    return [primary, *partners[:1]]


def _select_by_speckle(
    labels: Mapping[int, str | None], read_samples: Callable[[int], Array] | None
) -> list[int]:
    numbers = [number for number, label in labels.items() if "angle" not in (label or "").lower()]
    first = (numbers or list(labels))[:1]
    if not read_samples or not 1 < len(numbers) <= MAX_BANDS:
        return first
    if read_samples(numbers[0]).dtype == np.uint8:
        return first
    # Bands with equal levels are copies, as in a greyscale RGB image.
    by_level = {_estimate_level(read_samples(number)): number for number in reversed(numbers)}
    speckled = [by_level[level] for level in sorted(by_level) if level < np.inf]
    return speckled if len(speckled) == 2 else speckled[:1] or first


def _estimate_level(sample: Array) -> float:
    """Lowest for cross-polarisation; infinite for an angle, a mask or a phase."""
    values = get_valid_values(np.abs(sample) if sample.dtype.kind == "c" else sample)
    if len(values) and values.min() < NO_DATA_BELOW:  # an undeclared no-data value, or scaled dB
        values = values[values > values.min()]
    if len(values) < 2 or is_complex_component(sample):
        return np.inf
    level = float(np.median(values))
    return level if np.median(np.abs(np.diff(values))) > 1e-3 * abs(level) else np.inf


def is_complex_component(sample: Array) -> bool:
    """Whether a band is the I or the Q of complex samples, which are symmetric about 0."""
    values = get_valid_values(sample) if sample.dtype.kind in "fi" else np.zeros(0)
    if len(values) < 100 or not 0.45 < (values < 0).mean() < 0.55:
        return False
    # Power after excessive noise removal is also half negative, but skewed.
    low, high = np.quantile(values, (0.05, 0.95))
    return bool(0.85 < -low / high < 1.18)


def get_valid_values(sample: Array) -> Array:
    return sample[np.isfinite(sample) & (sample != 0)].astype(np.float64)
