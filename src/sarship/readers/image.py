"""A scene from the bands of a file or an array: no-data, scaling, band selection and units."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from sarship.core.arrays import Array, Bools, Floats
from sarship.core.errors import BadInputError
from sarship.geo.georeference import Georeference
from sarship.readers.bands import get_valid_values, is_complex_component, select_bands
from sarship.readers.exports import ExportInfo
from sarship.readers.radiometry import (
    CLIPPED_DECIBEL_RADIOMETRY,
    UINT8_INTENSITY_OFFSET,
    UINT8_RADIOMETRY,
    Radiometry,
    select_sample_windows,
)
from sarship.readers.scene import BandReader, Scene, SceneMetadata, check_dimensions
from sarship.readers.unit_inference import Units, infer_8_bit_decibel_scale
from sarship.sources.file_names import parse_polarisation

_MAX_SATURATED_PX = 128  # a longer run of the no-data value is not a ship
_MAX_SATURATED_EDGE_AREA_PX = 256
_MIN_SATURATED_AREA_PX = 16  # for a region without a bright neighbour
_NO_DATA_KERNEL = np.ones((11, 11), np.uint8)
_DARK_AMPLITUDE = 1e-6
_DISPLAY_RADIOMETRY = Radiometry(intensity_offset=UINT8_INTENSITY_OFFSET * 257)


class ImageBand(BandReader):
    """A band whose radiometry is inferred from its metadata and from samples of its pixels."""

    nodata: float | None = None
    #: Stored values are multiplied by the first and increased by the second.
    scale_and_offset: tuple[float, float] = (1, 0)
    #: How colours became one band, if that needed an assumption.
    assumption: str | None = None
    #: Only every n-th sample window is read, where each costs a download.
    sample_stride = 1

    def __init__(self, shape: tuple[int, int], label: str | None, export: ExportInfo) -> None:
        self.shape, self.label, self.export = shape, label, export

    @abstractmethod
    def read_stored(self, rows: slice, columns: slice, out: Array | None = None) -> Array:
        """Return the stored values. `out` is an optional buffer, which need not be used."""

    def read_no_data_mask(self, rows: slice, columns: slice) -> Bools | None:
        """Return an explicit mask, which takes precedence over `nodata`, or None."""
        return None

    def read_window(self, rows: slice, columns: slice, out: Array | None = None) -> Array:
        scale, offset = self.scale_and_offset
        is_scaled = (scale, offset) != (1, 0)
        samples = stored = self.read_stored(rows, columns, None if is_scaled else out)
        if is_scaled:
            samples = stored * np.float32(scale) + np.float32(offset)
        missing = self.read_no_data_mask(rows, columns)
        has_nodata = self.nodata is not None and not np.isnan(self.nodata)
        if missing is None and has_nodata and (self.nodata or is_scaled):
            missing = stored == self.nodata
            if stored.dtype.kind in "iu" and self.nodata == np.iinfo(stored.dtype).max:
                missing = self._exclude_saturated(missing, rows, columns)
        if missing is not None:
            samples = samples if samples.flags.writeable else samples.copy()
            samples[missing] = 0
        if out is None or samples is out:
            return samples
        out[:] = samples
        return out

    def convert_to_amplitude(self, samples: Array, top: int, left: int) -> Floats:
        """Scattered no-data is sea that noise removal made negative, so it is dark, not absent."""
        amplitude = self.radiometry.convert_to_amplitude(samples)
        if self.radiometry.is_calibrated and (missing := np.isnan(amplitude)).any():
            contiguous = cv2.morphologyEx(missing.view(np.uint8), cv2.MORPH_OPEN, _NO_DATA_KERNEL)
            amplitude[missing & (contiguous == 0)] = _DARK_AMPLITUDE
        return amplitude

    def _exclude_saturated(self, missing: Bools, rows: slice, columns: slice) -> Bools:
        """Where the no-data value is the type's maximum, saturated ships have it too.

        Each connected region is judged whole, so the result does not depend on the window.
        """
        if not missing.any() or (missing.all() and max(missing.shape) > _MAX_SATURATED_PX):
            return missing
        height, width = self.shape
        top, left = (span.start or 0 for span in (rows, columns))
        padded_top, padded_left = (max(start - _MAX_SATURATED_PX, 0) for start in (top, left))
        padded = self.read_stored(
            slice(padded_top, min(top + len(missing) + _MAX_SATURATED_PX, height)),
            slice(padded_left, min(left + missing.shape[1] + _MAX_SATURATED_PX, width)),
        )
        is_maximum = padded == self.nodata
        _, regions, statistics, _ = cv2.connectedComponentsWithStats(is_maximum.view(np.uint8))
        x, y, region_width, region_height, area = statistics.T
        x, y = x + padded_left, y + padded_top
        is_at_edge = (
            (x == 0) | (y == 0) | (x + region_width == width) | (y + region_height == height)
        )
        is_bright = (padded > padded.dtype.type(self.nodata) // 2) & ~is_maximum
        is_saturated = area >= _MIN_SATURATED_AREA_PX
        is_saturated[regions[cv2.dilate(is_bright.view(np.uint8), None).view(bool)]] = True
        is_saturated &= np.maximum(region_width, region_height) <= _MAX_SATURATED_PX
        is_saturated &= ~is_at_edge | (area <= _MAX_SATURATED_EDGE_AREA_PX)
        regions = regions[top - padded_top :, left - padded_left :]
        return missing & ~is_saturated[regions[: len(missing), : missing.shape[1]]]

    @cached_property
    def samples(self) -> list[Array]:
        """Windows spread over the band."""
        windows = select_sample_windows(*self.shape)[:: self.sample_stride]
        if (
            not self.has_random_access
            and self.read_window(slice(0, 1), slice(0, 1)).dtype == np.uint8
        ):
            windows = windows[:4]  # the first rows, since PNG and JPEG would be decoded twice
        return [self.read_window(*window) for window in windows]

    @cached_property
    def sample_values(self) -> Array:
        """Rows of `samples`, end to end."""
        return np.concatenate(
            [window[:: window.size // 2**14 + 1].ravel() for window in self.samples]
        )


class _ComplexBand(ImageBand):
    """Two bands that hold I and Q."""

    def __init__(self, real: ImageBand, imaginary: ImageBand) -> None:
        super().__init__(real.shape, real.label, real.export)
        self._real, self._imaginary = real, imaginary
        self.has_random_access = real.has_random_access

    def read_stored(self, rows: slice, columns: slice, out: Array | None = None) -> Array:
        real, imaginary = (
            band.read_window(rows, columns) for band in (self._real, self._imaginary)
        )
        return real + np.complex64(1j) * imaginary

    def set_read_region(self, region_px: Any) -> None:
        self._real.set_read_region(region_px)


def create_image_scene(
    name: str,
    bands: Sequence[ImageBand],
    georeference: Georeference | None,
    properties: dict[str, str],
    pol: str | None,
    units: Units | None,
) -> Scene:
    """Select the bands to search among `bands`, and infer their radiometry."""
    check_dimensions(name, *bands[0].shape)
    candidates = _merge_complex_components(bands)
    labels = {number: band.label for number, band in candidates.items()}
    numbers = select_bands(name, labels, pol, lambda number: candidates[number].sample_values)
    primary, *others = selected = [candidates[number] for number in numbers]
    radiometry = _infer_radiometry(primary, bands, units)
    primary.radiometry = replace(radiometry, removed_noise=primary.export.removed_noise)
    for band in others:
        band.radiometry = _infer_second_radiometry(band, radiometry, units)
        if band.radiometry.is_calibrated != radiometry.is_calibrated:
            raise BadInputError(f"{name} has bands that differ in data type; select one with --pol")
    band_names = " and ".join(labels[number] or str(number) for number in numbers)
    assumptions = [primary.assumption] if primary.assumption else []
    is_pair = len(selected) == len(candidates) == 2 and all(
        map(parse_polarisation, labels.values())
    )
    if pol is None and len(candidates) > 1 and not is_pair:
        assumptions.append(f"searching band {band_names} of {len(bands)}; --pol selects another")
    is_complex = primary.samples[0].dtype.kind == "c"
    if radiometry.is_calibrated and not is_complex and (units is None or radiometry.step_db != 1):
        assumptions.append(f"values read as {radiometry.describe_values()}; --units overrides")
    metadata = SceneMetadata(
        name,
        *primary.shape,
        primary.radiometry,
        georeference,
        tuple(parse_polarisation(band.label) for band in selected),
        properties=properties
        | {"Band": f"{band_names}, of {len(bands)}", "Values": radiometry.describe_values()},
        assumptions=tuple(assumptions),
    )
    return Scene(metadata, selected)


def _merge_complex_components(bands: Sequence[ImageBand]) -> dict[int, ImageBand]:
    """Return the bands by number, with each pair of I and Q under the number of its I."""
    merged = dict(enumerate(bands, 1))
    for number, band in enumerate(bands[:-1], 1):
        # Only likely positions are tested, since each test reads samples.
        is_likely = number - 1 not in merged or (band.label or "").lower().startswith("i_")
        pair = band, bands[number]
        if (
            is_likely
            and number in merged
            and all(is_complex_component(b.sample_values) for b in pair)
        ):
            merged[number] = _ComplexBand(*pair)
            del merged[number + 1]
    return merged


def _infer_radiometry(
    band: ImageBand, bands: Sequence[ImageBand], units: Units | None
) -> Radiometry:
    dtype, is_browser_decibels = band.samples[0].dtype, band.export.is_clipped_decibels
    if dtype == np.uint16 and units is None and (is_browser_decibels or _is_display_image(bands)):
        return _DISPLAY_RADIOMETRY
    may_be_decibels = dtype == np.uint8 and units in (None, "db")
    if may_be_decibels and (scale := infer_8_bit_decibel_scale(band.samples)):
        return Radiometry(**scale._asdict())
    is_plausible = dtype.kind == "f" and not (band.sample_values < 0).any()
    if is_browser_decibels and is_plausible and units in (None, "db"):
        return CLIPPED_DECIBEL_RADIOMETRY
    return Radiometry.from_samples(band.samples, units, band.export.units)


def _infer_second_radiometry(
    band: ImageBand, primary: Radiometry, units: Units | None
) -> Radiometry:
    """One export encodes its bands alike, and the cross-polarised one is less ambiguous."""
    if band.samples[0].dtype == np.uint8 and not primary.is_clipped:
        return UINT8_RADIOMETRY
    if not primary.is_calibrated or primary.step_db != 1 or primary.offset_db:
        return primary
    if band.export.is_clipped_decibels:
        return _infer_radiometry(band, [band], units)
    radiometry = Radiometry.from_samples(band.samples, units, band.export.units or primary.units)
    return replace(radiometry, removed_noise=band.export.removed_noise)


def _is_display_image(bands: Sequence[ImageBand]) -> bool:
    """Whether 16-bit bands are a greyscale display stretch, as Copernicus Browser's are."""
    if len(bands) < 3 or not bands[0].sample_values.any():
        return False
    values = bands[0].sample_values
    is_grey = all(np.array_equal(values, band.sample_values) for band in bands[1:3])
    return is_grey and bool(np.quantile(get_valid_values(values), 0.9) > 4000)
