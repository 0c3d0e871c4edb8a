"""The collection that `sarship.detect` and `sarship.read_results` return."""

import copy
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from sarship.core.errors import MissingExtraError
from sarship.core.records import Detection, SearchedImage, UndetectedVessel, ZoneSummary
from sarship.outputs.formats import write_detections
from sarship.outputs.layers import build_detections_layer, get_encoded_chip
from sarship.outputs.table import format_html_table

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from sarship.analysis.zones import Zone
    from sarship.core.arrays import Array
    from sarship.outputs.imagery import SceneImagery

_PANDAS_DTYPES = {bool: "boolean", int: "Int64", float: float, datetime: "datetime64[ms, UTC]"}


class Detections(Sequence[Detection]):
    """Detections in input order, and by descending score within each input.

    Attributes:
        images: Every input that was read, with or without ships.
        undetected: The AIS vessels in the searched area that no detection matched.
        summary: Counts and coverage for each input and zone.
        zones: The named polygons of `zones`, or else the AOI.
        settings: The model, its checksum and the options of the search.
        deleted: The rows that were deleted from a GeoPackage after it was written.
        imagery: The encoded chips and overview of each input, by `source`.
    """

    def __init__(
        self,
        rows: Iterable[Detection] = (),
        images: Iterable[SearchedImage] = (),
        undetected: Iterable[UndetectedVessel] = (),
        *,
        summary: Iterable[ZoneSummary] = (),
        zones: Iterable[Zone] = (),
        settings: Mapping[str, str] | None = None,
        deleted: Iterable[Detection] = (),
        imagery: Mapping[str, SceneImagery] | None = None,
    ) -> None:
        self._rows, self.images, self.undetected = tuple(rows), tuple(images), tuple(undetected)
        self.summary, self.zones, self.deleted = tuple(summary), tuple(zones), tuple(deleted)
        self.settings, self.imagery = settings or {}, imagery or {}

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Detection]:
        return iter(self._rows)

    @overload
    def __getitem__(self, index: int) -> Detection: ...
    @overload
    def __getitem__(self, index: slice) -> Detections: ...
    def __getitem__(self, index: int | slice) -> Detection | Detections:
        if not isinstance(index, slice):
            return self._rows[index]
        subset = copy.copy(self)
        subset._rows = self._rows[index]
        return subset

    def __repr__(self) -> str:
        return f"<Detections: {len(self)}>"

    def _repr_html_(self) -> str:
        return format_html_table(self)

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        """A GeoJSON FeatureCollection of points, with null geometries if not georeferenced."""
        return build_detections_layer(self).__geo_interface__

    def get_chip(self, detection: Detection | int) -> Array | None:
        """Return the contrast-stretched pixels around a detection, in the input's orientation.

        Args:
            detection: One of these detections, or its index.

        Returns:
            A (rows, columns) uint8 array, or None if no chip is stored for the detection.
        """
        row = detection if isinstance(detection, Detection) else self[detection]
        chip = get_encoded_chip(self, row.source, row.id)
        return chip.decode_pixels() if chip else None

    def to_geodataframe(self) -> GeoDataFrame:
        """Return one row per detection, with typed columns and WGS 84 points.

        Raises:
            MissingExtraError: GeoPandas is not installed.
        """
        try:
            import geopandas
        except ModuleNotFoundError:
            raise MissingExtraError(
                "to_geodataframe() needs GeoPandas; run `pip install geopandas`"
            ) from None
        layer = build_detections_layer(self)
        frame = geopandas.GeoDataFrame.from_features(layer, columns=[*layer.columns, "geometry"])
        dtypes = {
            name: _PANDAS_DTYPES.get(type_, "string") for name, type_ in layer.columns.items()
        }
        return frame.astype(dtypes).set_crs(4326)

    def write(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the detections to a file, atomically.

        Args:
            path: A .csv, .geojson, .gpkg, .kml or COCO .json file.
            overwrite: Whether an existing file may be replaced. A GeoPackage keeps the layers
                that sarship did not write.

        Raises:
            OptionError: `path` has another suffix, or is not writable.
            OutputExistsError: `path` exists and `overwrite` is false.
        """
        write_detections(self, Path(path), overwrite=overwrite)
