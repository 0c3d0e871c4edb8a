"""`sarship.prepare`: a product as calibrated, filtered and geocoded sigma nought."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import shapely

from sarship.core.arrays import Floats
from sarship.core.errors import BadInputError, OptionError
from sarship.core.files import check_writable
from sarship.core.progress import Progress, ignore_progress, logger
from sarship.geo.aoi import AoiSpec, AreaOfInterest
from sarship.preparation.chain import PreparationChain
from sarship.preparation.cog import write_cog
from sarship.preparation.grid import MapGrid
from sarship.preparation.speckle import FILTERS
from sarship.readers import exports
from sarship.readers.bands import parse_pol_option
from sarship.readers.opening import inspect_scene
from sarship.readers.scene import SceneMetadata
from sarship.readers.sentinel1.geocoding import RadarGeoreference
from sarship.readers.sentinel1.measurement import ProductBand
from sarship.readers.unit_inference import Units
from sarship.sources.resolution import resolve_single_source
from sarship.sources.scene_source import SourceLike

_PIXEL_BOUNDS_M = (5, 500)
_FROM_POWER: dict[str, tuple[str, Callable[[Floats], Floats]]] = {
    "db": ("dB", lambda power: 10 * np.log10(power)),
    "power": ("power", lambda power: power),
    "amplitude": ("amplitude", np.sqrt),
}


def prepare(
    product: SourceLike,
    output: str | os.PathLike[str],
    *,
    pol: str | None = None,
    pixel_size: float | None = None,
    filter: str = "lee",
    units: Units = "db",
    keep_noise: bool = False,
    orbit: str | os.PathLike[str] | None = None,
    aoi: AoiSpec | None = None,
    overwrite: bool = False,
    catalog: str | None = None,
    progress: Progress = ignore_progress,
) -> None:
    """Write a Sentinel-1 GRD or SLC as sigma nought on a map grid, in a cloud-optimised GeoTIFF.

    Args:
        product: A zip, a product's directory or its manifest.safe; a URL of one; a STAC item,
            a search result or a product name.
        output: A .tif file.
        pol: VH, VV, HH or HV. None prefers cross-polarisation.
        pixel_size: In metres; the product is multilooked to match. None is about the native size.
        filter: The speckle filter: "lee", "refined-lee" or "none".
        units: "db", "power" or "amplitude".
        keep_noise: Leave the thermal noise in.
        orbit: An .EOF file, or its zip, that replaces the product's state vectors.
        aoi: Only this part: (west, south, east, north) in degrees, or a vector file.
        overwrite: Whether the output may replace a file.
        catalog: The catalogue in which to look up a product name.
        progress: Called periodically with a description and the completed fraction.

    Raises:
        OptionError: If an option is invalid, or `aoi` is outside the product.
        WriteError: If the output cannot be written.
        MissingInputError: If `product` or `orbit` does not exist.
        BadInputError: If `product` is damaged or is not a Sentinel-1 GRD or SLC.
        OutputExistsError: If `output` exists and `overwrite` is false.
    """
    path = Path(output)
    _check_options(path, pixel_size, filter, units)
    check_writable(path, overwrite=overwrite)
    area = None if aoi is None else AreaOfInterest(aoi)
    orbit_path = None if orbit is None else Path(orbit)
    if len(parse_pol_option(pol)) > 1:
        raise OptionError(f"Invalid --pol {pol}: prepare writes one polarisation per file")
    source = resolve_single_source(product, catalog=catalog)
    with inspect_scene(source, pol=pol, orbit_path=orbit_path) as all_bands:
        scene = all_bands.select_band(0)
        metadata, georeference, (band,) = scene.metadata, scene.metadata.georeference, scene.bands
        if not isinstance(band, ProductBand):
            raise BadInputError(f"{source.name} is an image already; give a Sentinel-1 GRD or SLC")
        assert isinstance(georeference, RadarGeoreference) and metadata.pixel_size_m
        scene.open_bands()
        size = metadata.width, metadata.height
        area_px = area.project_to_pixels(georeference, *size) if area else shapely.box(0, 0, *size)
        if area_px.is_empty:
            raise OptionError(
                f"--aoi lies outside {source.name}; `sarship info` shows what it covers"
            )
        native_m = metadata.pixel_size_m
        pixel_m = pixel_size or 5 * max(round(min(native_m) / 5), 1)
        across, down = (max(round(pixel_m / side_m), 1) for side_m in native_m)
        denoises = not keep_noise and _can_denoise(band)
        grid = MapGrid(georeference, area_px, pixel_m)
        chain = PreparationChain(scene, (across, down), filter, denoises)
        unit, convert = _FROM_POWER[units]
        tiles = ((window, convert(power)) for window, power in chain.iterate_tiles(grid, progress))
        steps = {"LOOKS": f"{across} x {down}", "SPECKLE_FILTER": filter, "UNITS": unit}
        steps["THERMAL_NOISE"] = "removed" if denoises or band.is_denoised else "kept"
        steps["ORBIT"] = "the product's" if orbit_path is None else orbit_path.name
        label = f"Sigma0_{metadata.polarisations[0]}_{units}", unit
        write_cog(
            path, grid, tiles, label, lambda: steps | _create_tags(metadata, band, chain), progress
        )


def _check_options(path: Path, pixel_size: float | None, filter: str, units: str) -> None:
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise OptionError(f"cannot write {path}; end its name in .tif")
    if pixel_size is not None and not _PIXEL_BOUNDS_M[0] <= pixel_size <= _PIXEL_BOUNDS_M[1]:
        raise OptionError("--pixel-size must be from {} to {} metres".format(*_PIXEL_BOUNDS_M))
    for option, value, choices in (("filter", filter, FILTERS), ("units", units, _FROM_POWER)):
        if value not in choices:
            raise OptionError(f"--{option} must be one of {', '.join(choices)}, not {value}")


def _can_denoise(band: ProductBand) -> bool:
    if not (band.is_denoised or band.has_noise_table):
        logger.warning(
            "%s has no usable noise table, so its thermal noise stays in", band.product.name
        )
    return not band.is_denoised and band.has_noise_table


def _create_tags(
    metadata: SceneMetadata, band: ProductBand, chain: PreparationChain
) -> dict[str, str]:
    georeference = metadata.georeference
    assert georeference and georeference.acquisition
    start, stop = georeference.compute_times(np.zeros(2), np.array([0.5, metadata.height - 0.5]))
    return {
        "PRODUCT": band.product.identifier,
        "POLARISATION": str(metadata.polarisations[0]),
        "START_TIME": f"{start:%Y-%m-%dT%H:%M:%S.%fZ}",
        "STOP_TIME": f"{stop:%Y-%m-%dT%H:%M:%S.%fZ}",
        exports.VERSION_TAG: str(exports.FORMAT_VERSION),
        exports.ACQUISITION_TAG: georeference.acquisition.to_json(),
        exports.NOISE_TAG: f"{chain.mean_noise:.6g}",
    }
