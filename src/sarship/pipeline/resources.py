"""`Resources`: the model and the side files that a `DetectionConfig` names, loaded on demand."""

import hashlib
import threading
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from sarship import ais
from sarship.core.arrays import Array
from sarship.geo.aoi import AreaOfInterest
from sarship.geo.vector_files import read_polygons
from sarship.inference.detector import Detector
from sarship.inference.model_loading import load_detector, resolve_model_path
from sarship.maritime.coastline import LandSpec, get_coastline_name
from sarship.pipeline.config import DetectionConfig
from sarship.sources.urls import is_url, redact_url


class Resources:
    """Shared by all inputs of a run, and by all tasks of a Dask worker."""

    def __init__(self, config: DetectionConfig) -> None:
        self.config = config
        self._detector: Detector | None = None
        self._detector_lock = threading.Lock()

    def start_loading(self) -> None:
        """Read the small files, and load the model and AIS while the first scene is opened."""
        _ = self.aoi, self.land_polygons, self.ais_logs
        threading.Thread(target=self._preload_detector).start()

    def load_all(self) -> None:
        """Wait until everything is loaded, and raise the error of anything that is invalid."""
        _ = self.aoi, self.land_polygons, self.detector
        if self.ais_logs:
            self.ais_logs.wait_until_loaded()

    def _preload_detector(self) -> None:
        with suppress(Exception):  # the next access raises it again
            _ = self.detector

    @property
    def detector(self) -> Detector:
        with self._detector_lock:
            if self._detector is None:
                self._detector = load_detector(self.config.model, self.config.device)
            return self._detector

    @cached_property
    def aoi(self) -> AreaOfInterest | None:
        return None if self.config.aoi is None else AreaOfInterest(self.config.aoi)

    @cached_property
    def ais_logs(self) -> ais.AisLogs | None:
        return ais.AisLogs(self.config.ais) if self.config.ais else None

    @cached_property
    def land_polygons(self) -> Array | None:
        """The user's land polygons; None with the built-in coastline or without a mask."""
        return read_polygons(self.config.land_file) if self.config.land_file else None

    @property
    def land(self) -> LandSpec:
        return "osm" if self.config.land == "osm" else self.land_polygons

    @property
    def min_score(self) -> float:
        min_score = self.config.min_score
        return self.detector.default_min_score if min_score is None else min_score

    def describe_settings(self) -> dict[str, str]:
        """Return the settings for the report and the GeoPackage. They name no directory."""
        config = self.config
        land = describe_file(config.land_file) if config.land_file else get_coastline_name()
        settings = {
            "Model": describe_file(config.model),
            "Minimum score": f"{self.min_score:g}",
            "Search": "exhaustive" if config.exhaustive else "prescreened",
            "Tiles": f"{config.slice} px, overlapping by {config.overlap:.0%}",
            "Land": land if config.masks_land else "not masked",
            "AIS": ", ".join(map(ais.describe_input, config.ais)) or "none given",
        }
        if self.aoi:
            bounds = ", ".join(f"{degrees:g}" for degrees in self.aoi.geometry_deg.bounds)
            settings["Area"] = describe_file(self.aoi.file) if self.aoi.file else bounds
        if config.units:
            settings["units"] = config.units
        if config.model != "cfar":
            model_bytes = resolve_model_path(config.model).read_bytes()
            settings["model_sha256"] = hashlib.sha256(model_bytes).hexdigest()
        return settings


def describe_file(file: object) -> str:
    """Return a file's name without its directory, or a URL without its credentials."""
    return redact_url(str(file)) if is_url(file) else Path(str(file)).absolute().name
