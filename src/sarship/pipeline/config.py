"""`DetectionConfig`: the validated options of a detection run, as plain values."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import msgspec

from sarship import ais
from sarship.core.errors import OptionError
from sarship.core.serialisation import convert_to_builtins
from sarship.geo.aoi import AreaOfInterest
from sarship.inference.model_loading import resolve_model_path
from sarship.inference.tiling import TilingConfig
from sarship.readers.unit_inference import check_units


class DetectionConfig(msgspec.Struct, frozen=True, kw_only=True):
    """The options on which one input's rows depend. Each is a keyword of `sarship.detect`.

    A new field reaches `sarship.detect`, Dask workers and the result store's keys by itself.

    Attributes:
        model: "default", "cfar", an exported .onnx file, or a training run's directory.
        device: Where the network runs: "cpu", "cuda" or "cuda:N".
        min_score: Score threshold, from 0 to 1. None uses the model's default.
        exhaustive: Run the model on every tile, without prescreening.
        slice: Tile size, in pixels.
        overlap: Fraction of a tile that the next tile repeats.
        pol: Polarisations such as "VH" or "VV,VH", or a 1-based band index. None uses both
            where an input has two.
        units: Units of a raster's values: "db", "power" or "amplitude". None infers them.
        pixel_size: Pixel spacing in metres, for an image without a georeference.
        aoi: Area of interest: (west, south, east, north) in degrees, a vector file, or an object
            with `__geo_interface__`.
        land: "osm" for the built-in coastline, a vector file of land polygons, or "none".
        ais: One or several AIS logs: paths, URLs, "noaa", "dma", DataFrames or Arrow tables.
    """

    model: str = "default"
    device: str = "cpu"
    min_score: float | None = None
    exhaustive: bool = False
    slice: int = 800
    overlap: float = 0.2
    pol: str | None = None
    units: Any = None
    pixel_size: float | None = None
    aoi: Any = None
    land: str | None = "osm"
    ais: tuple[Any, ...] = ()

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        """Convert and validate keywords as `sarship.detect` takes them.

        Raises:
            TypeError: A keyword is unknown.
            OptionError: A value is invalid.
        """
        if unknown := sorted(options.keys() - set(cls.__struct_fields__)):
            raise TypeError(f"detect() got an unexpected keyword argument {unknown[0]!r}")
        for name, convert in _CONVERTERS.items():
            if options.get(name) is not None:
                options[name] = convert(options[name])
        logs = options.pop("ais", None)  # may be tables, which are not serialisable
        try:
            config = msgspec.convert(convert_to_builtins(options), cls, strict=False)
        except (msgspec.ValidationError, TypeError) as error:
            raise OptionError(f"invalid option: {error}") from None
        check_min_score(config.min_score)
        check_units(config.units)
        TilingConfig(config.slice, config.overlap)  # validates both
        if config.pixel_size is not None and not 0 < config.pixel_size < 10_000:
            raise OptionError(
                f"--pixel-size must be from 0 to 10000 metres, not {config.pixel_size}"
            )
        return msgspec.structs.replace(config, ais=() if logs is None else convert_to_tuple(logs))

    @property
    def tiling(self) -> TilingConfig:
        return TilingConfig(self.slice, self.overlap)

    @property
    def masks_land(self) -> bool:
        return bool(self.land) and str(self.land).lower() != "none"

    @property
    def land_file(self) -> Path | None:
        return Path(str(self.land)) if self.masks_land and self.land != "osm" else None

    def resolve_paths(self) -> Self:
        """Return a copy with absolute paths, which is valid in any working directory."""
        is_built_in = self.model in ("default", "cfar")
        return msgspec.structs.replace(
            self,
            model=self.model if is_built_in else str(resolve_model_path(self.model)),
            aoi=None if self.aoi is None else AreaOfInterest(self.aoi).resolve_spec(),
            land=str(self.land_file.absolute()) if self.land_file else self.land,
            ais=tuple(
                str(Path(log).absolute()) if ais.list_local_files([log]) else log
                for log in self.ais
            ),
        )

    def describe_options(self) -> dict[str, Any]:
        """Return the options as serialisable values, independent of their files' contents."""
        return msgspec.structs.asdict(self) | {"ais": list(map(ais.describe_input, self.ais))}

    def list_files(self) -> list[tuple[str, Path]]:
        """List the local files that the options name, each after its option's name."""
        files = [
            ("model", None if self.model == "cfar" else resolve_model_path(self.model)),
            ("aoi", AreaOfInterest(self.aoi).file if is_file_name(self.aoi) else None),
            ("land", self.land_file),
            *(("ais", path) for path in ais.list_local_files(self.ais)),
        ]
        return [(option, path) for option, path in files if path]


def check_min_score(min_score: float | None) -> None:
    if min_score is not None and not 0 <= min_score <= 1:
        raise OptionError(f"--min-score must be from 0 to 1, not {min_score}")


def convert_to_tuple(value: Any) -> tuple[Any, ...]:
    """Normalise an option that takes one value or several."""
    is_collection = isinstance(value, Collection | Iterator) and not isinstance(value, str)
    return tuple(value) if is_collection and not ais.is_table(value) else (value,)


def is_file_name(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def parse_time(time: str | datetime) -> datetime:
    """Convert ISO 8601 text or a datetime to UTC. A time without an offset is taken as UTC."""
    if isinstance(time, str):
        text = time.strip().upper().removesuffix("UTC").strip()
        try:
            parsed = datetime.fromisoformat(text)
        except ValueError:
            parsed = None
        if parsed is None or not re.search(r"[T ]\d\d:?\d\d", text):
            raise OptionError(
                f"--time needs a date and a time, such as 2024-03-01T06:00:12Z, not {time}"
            )
        time = parsed
    if not isinstance(time, datetime):
        raise OptionError(f"time must be ISO 8601 text or a datetime, not {type(time).__name__}")
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "device": str.lower,
    "units": str.lower,
    "pol": lambda pol: ",".join(map(str, convert_to_tuple(pol))) or None,
    "aoi": lambda aoi: aoi if is_file_name(aoi) else AreaOfInterest(aoi).resolve_spec(),
}
