"""Find ships in radar (SAR) satellite images.

>>> ships = sarship.detect("scene.zip")
>>> ships.write("ships.geojson")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sarship.core.errors import SarshipError
from sarship.core.records import Detection
from sarship.outputs.detections import Detections

if TYPE_CHECKING:
    from sarship.outputs.reading import read_results
    from sarship.pipeline.api import detect
    from sarship.pipeline.config import DetectionConfig
    from sarship.preparation.product import prepare
    from sarship.sources.catalog import search
    from sarship.sources.stac_items import CatalogItem

__all__ = [
    "CatalogItem",
    "Detection",
    "DetectionConfig",
    "Detections",
    "SarshipError",
    "detect",
    "prepare",
    "read_results",
    "search",
]

# Imported on first use: training and `--help` need none of the geospatial libraries.
_LAZY_MODULES = {
    "CatalogItem": "sarship.sources.stac_items",
    "DetectionConfig": "sarship.pipeline.config",
    "detect": "sarship.pipeline.api",
    "prepare": "sarship.preparation.product",
    "read_results": "sarship.outputs.reading",
    "search": "sarship.sources.catalog",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return getattr(import_module(_LAZY_MODULES[name]), name)
    raise AttributeError(f"module 'sarship' has no attribute {name!r}")
