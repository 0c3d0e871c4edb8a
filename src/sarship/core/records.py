"""Result records, which have the same fields in every output format."""

from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal

_DECIMALS = {"score": 4, "lon": 6, "lat": 6, "coverage": 4}
AIS_STATUSES = ("matched", "dark", "unknown")


class _Row:
    __slots__ = ()

    def as_dict(self: Any) -> dict[str, Any]:
        """Return the fields as they are written: rounded numbers and ISO 8601 times."""
        row = {field.name: getattr(self, field.name) for field in fields(self)}
        for name, value in row.items():
            if isinstance(value, float):
                row[name] = round(value, _DECIMALS.get(name, 2))
            elif isinstance(value, datetime):
                row[name] = value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        return row


@dataclass(frozen=True, kw_only=True, slots=True)
class Detection(_Row):
    """One detection. None means unknown. Boxes are in input pixels; pixel (0, 0) spans 0 to 1."""

    source: str
    id: int
    label: Literal["ship", "ghost", "fixed", "rejected"] = "ship"
    score: float
    x_min: float
    y_min: float
    x_max: float
    y_max: float
    lon: float | None = None
    lat: float | None = None
    time: datetime | None = None
    length_m: float | None = None
    width_m: float | None = None
    heading_deg: float | None = None
    shore_distance_m: float | None = None
    ais_status: Literal["matched", "dark", "unknown"] | None = None
    mmsi: int | None = None
    ais_name: str | None = None
    ais_type: str | None = None
    #: Distance to the matched vessel's predicted position in the image.
    ais_distance_m: float | None = None
    #: Peak intensity over the surrounding clutter.
    contrast_db: float | None = None
    #: The polarisations that were searched, such as "VV,VH".
    polarisations: str | None = None
    zone: str | None = None
    #: Why `ais_status` is "unknown".
    ais_reason: str | None = None
    #: Shared by the rows of one vessel or structure, over all dates.
    track_id: int | None = None
    first_seen: datetime | None = None
    last_seen: datetime | None = None
    ais_speed_kn: float | None = None
    ais_course_deg: float | None = None
    #: The length declared in AIS.
    ais_length_m: float | None = None
    ais_flag: str | None = None
    #: Whether `length_m` and `ais_length_m` differ by more than the measurement error.
    length_mismatch: bool | None = None
    nearest_ship_m: float | None = None

    @property
    def xyxy(self) -> tuple[float, float, float, float]:
        return self.x_min, self.y_min, self.x_max, self.y_max


@dataclass(frozen=True, kw_only=True, slots=True)
class UndetectedVessel(_Row):
    """An AIS vessel inside the searched area at acquisition time that matched no detection."""

    source: str
    mmsi: int
    ais_name: str | None = None
    ais_type: str | None = None
    #: The length declared in AIS.
    length_m: float | None = None
    lon: float
    lat: float
    time: datetime


@dataclass(frozen=True, slots=True)
class SearchedImage:
    """One processed input, with or without detections."""

    source: str
    width_px: int
    height_px: int
    #: Acquisition time at the scene centre.
    time: datetime | None = None
    #: The valid pixels within the AOI, as a lon/lat geometry; empty if the input is outside the
    #: AOI, and None without a georeference.
    footprint_wkb: bytes | None = field(default=None, repr=False)
    #: Absolute path or URL from which the input can be reopened.
    uri: str | None = None
    polarisations: str | None = None
    #: The searched fraction of the AOI's water; None without an AOI.
    coverage: float | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class ZoneSummary(_Row):
    """One input's counts in one zone. A count is None if the zone was not imaged."""

    source: str
    time: datetime | None
    zone: str
    #: The searched fraction of the zone's water.
    coverage: float | None
    ships: int | None
    #: This and the next two are None without AIS.
    matched: int | None
    dark: int | None
    unknown: int | None
    fixed: int | None


FIELDS = tuple(field.name for field in fields(Detection))
