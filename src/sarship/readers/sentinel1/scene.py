"""A Sentinel-1 GRD or SLC product as a scene."""

from pathlib import Path

from sarship.core.errors import BadInputError
from sarship.core.progress import logger
from sarship.geo.georeference import Georeference
from sarship.readers.bands import select_bands
from sarship.readers.scene import Scene, SceneMetadata
from sarship.readers.sentinel1.bursts import RANGE_LOOKS, Mosaic
from sarship.readers.sentinel1.geocoding import GrdGeoreference, SlcGeoreference
from sarship.readers.sentinel1.grd import GrdBand, has_border_noise
from sarship.readers.sentinel1.product import Measurement, Product, get_declared_shape
from sarship.readers.sentinel1.slc import SlcBand


def create_product_scene(product: Product, pol: str | None, orbit_path: Path | None) -> Scene:
    """Read only the annotation, so that a product without pixels can still be described."""
    measurements = _select_measurements(product, pol)
    # The polarisations of a product share their geometry, so only the first one's is parsed.
    annotations = [product.read_xml(measurement.annotation) for measurement in measurements[0]]
    tags = ("missionId", "mode", "productType")
    mission, mode, kind = (annotations[0].get_text(f"adsHeader/{tag}") for tag in tags)
    polarisations = tuple(swaths[0].pol for swaths in measurements)
    version = f", IPF {product.ipf_version:.2f}" if product.ipf_version else ""
    properties = {
        "Product": f"Sentinel-{mission[1:]} {mode} {kind}{version}",
        "Band": f"{' and '.join(polarisations)}, of {', '.join(product.polarisations)}",
        "Values": "digital numbers, calibrated to sigma nought as they are read",
    }
    is_denoised = annotations[0].get_flag(".//thermalNoiseCorrectionPerformed")
    bands: list[SlcBand] | list[GrdBand]
    georeference: Georeference
    if kind == "SLC":
        if mode not in ("IW", "EW"):
            raise BadInputError(f"{product.name} is an SLC of mode {mode}; give an IW SLC or a GRD")
        mosaic = Mosaic(annotations)
        shape, georeference = mosaic.shape, SlcGeoreference(mosaic, annotations, orbit_path)
        bands = [SlcBand(product, swaths, mosaic, is_denoised) for swaths in measurements]
        properties["Image"] = (
            f"{len(annotations)} swaths, debursted and merged; {RANGE_LOOKS} x 1 looks"
        )
        if absent_swaths := bands[0].absent_swaths:
            properties["Left out"] = " and ".join(absent_swaths)
    else:
        shape = get_declared_shape(annotations[0])
        georeference = GrdGeoreference(annotations[0], orbit_path)
        bands = [GrdBand(product, swaths[0], shape, is_denoised) for swaths in measurements]
        if has_border_noise(product):
            properties["Border"] = "noisy, as in all products before IPF 2.90, and masked"
    metadata = SceneMetadata(
        product.name,
        *shape,
        bands[0].radiometry,
        georeference,
        polarisations,
        properties=properties,
    )
    return Scene(metadata, bands)


def _select_measurements(product: Product, pol: str | None) -> list[list[Measurement]]:
    """Return the measurements of each selected polarisation, from near to far range."""
    labels = dict(enumerate(product.polarisations, 1))
    by_swath = sorted(product.measurements, key=lambda measurement: measurement.swath)
    selected = [
        [measurement for measurement in by_swath if measurement.pol == labels[number]]
        for number in select_bands(product.name, labels, pol)
    ]
    # Users often download one polarisation only. If none is complete, opening the first says why.
    available = [swaths for swaths in selected if any(map(product.has_pixels, swaths))] or selected
    if len({tuple(measurement.swath for measurement in swaths) for swaths in available}) > 1:
        available = [max(available, key=len)]
    for swaths in selected:
        if swaths not in available:
            logger.info(
                "%s lacks files of %s, so only %s is used",
                *(product.name, swaths[0].pol, available[0][0].pol),
            )
    return available
