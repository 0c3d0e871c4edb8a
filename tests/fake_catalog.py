"""A SAFE product in the layout of Earth Search and Planetary Computer, and its STAC item."""

import re
import shutil
from datetime import datetime

import rasterio.shutil
import shapely

POLARISATIONS = ("vv", "vh")


def convert_to_archive_layout(safe, directory, tile_px=1024):
    """Copy a product with short file names and tiled, compressed images. Return the copy."""
    product = directory / safe.stem
    for path in filter(lambda path: path.is_file(), safe.rglob("*")):
        target = product / path.relative_to(safe)
        target = target.with_name(re.sub(r"s1\w-(\w+)-grd-(\w\w)-[\w-]+", r"\1-\2", target.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".tiff":
            options = {"blocksize": tile_px, "compress": "deflate", "level": 1, "overviews": "none"}
            rasterio.shutil.copy(path, target, driver="COG", **options)
        else:
            shutil.copy(path, target)
    return product


def create_item(product_name, product_url, bounds_deg):
    """Return an item with the archives' traps: the RFI asset and an invented transform."""
    time = datetime.fromisoformat(product_name.split("_")[4]).isoformat() + "Z"
    paths = {"safe-manifest": "manifest.safe"}
    for pol in POLARISATIONS:
        paths |= {
            pol: f"measurement/iw-{pol}.tiff",
            f"schema-product-{pol}": f"annotation/rfi/rfi-iw-{pol}.xml",
            f"schema-calibration-{pol}": f"annotation/calibration/calibration-iw-{pol}.xml",
            f"schema-noise-{pol}": f"annotation/calibration/noise-iw-{pol}.xml",
        }
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": product_name[:-5],
        "collection": "sentinel-1-grd",
        "bbox": list(bounds_deg),
        "geometry": shapely.box(*bounds_deg).__geo_interface__,
        "properties": {
            "datetime": time,
            "platform": "SENTINEL-1A",
            "sat:orbit_state": "ascending",
            "sar:polarizations": ["VV", "VH"],
            "proj:epsg": 4326,
            "proj:transform": [0.01, 0, bounds_deg[0], 0, -0.01, bounds_deg[3]],
        },
        "assets": {key: {"href": f"{product_url}/{path}"} for key, path in paths.items()},
        "links": [],
    }
