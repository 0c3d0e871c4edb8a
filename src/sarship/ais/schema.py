"""The fields of an AIS log, and the mapping from a table's columns to them."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sarship.ais.parsing import has_time_zone, parse_time_zone, parse_timestamps
from sarship.core.arrays import Floats
from sarship.core.delimited_text import (
    LATITUDE_ALIASES,
    LONGITUDE_ALIASES,
    find_columns,
    normalise_column_name,
)
from sarship.core.errors import BadInputError

#: A position report. Speed and course are NaN if unavailable; float32 resolves about 1 m.
#: `mmsi` is negative for an identifier that is not a number.
REPORT_DTYPE = np.dtype(
    [
        ("time_s", "f8"),
        ("mmsi", "i8"),
        ("lon", "f4"),
        ("lat", "f4"),
        ("sog_kn", "f4"),
        ("cog_deg", "f4"),
        ("time_error_s", "u2"),
        ("name_hash", "u4"),
        ("position_error_m", "f4"),
    ]
)
KNOT_M_S = 1852 / 3600

#: Column aliases of each field, best first, in lower case and without punctuation.
COLUMN_ALIASES = {
    "mmsi": "mmsi mmsinumber mmsino sourcemmsi userid ssvid context",
    "time": "basedatetime dtpos positiontimestamp positionupdatedat positiontime timeoffix "
    "timestamp datetime datetimestamp msgtime tstamp time epoch unixtime timestampexternal "
    "lastposition ts t receivedat rxtime rxuxtime date",
    "date": "date day",
    "zone": "utcoffset gmtoffset tzoffset timezoneoffset timeoffset timezone tz offset "
    "(utc|gmt|tz)?offset(h|hrs?|hours|min|minutes|seconds)",
    "lon": LONGITUDE_ALIASES,
    "lat": LATITUDE_ALIASES,
    "geometry": "geometry geom thegeom wkt geometrywkt wktgeom position location point",
    "sog": "sog speedoverground speed",
    "cog": "cog courseoverground course",
    "station": "typeofmobile messagetype",
    "name": "vesselname shipname name",
    "type": "vesseltype shiptype shipandcargotype vesseltypecode typeofship",
    # A ship type in some logs, and a message type in others.
    "generic_type": "type",
    "length": "length vessellength shiplength lengthoverall loa",
    "bow": "tobow dimbow dimensiontobow dima dimensiona sizea referencepointa refa a",
    "stern": "tostern dimstern dimensiontostern dimb dimensionb sizeb referencepointb refb b",
}
_STATIC_FIELDS = ("name", "type", "generic_type", "length", "bow", "stern")
#: Nested objects whose name, position and time are not the vessel's.
_UNRELATED_PARENT = re.compile(
    r"(?<![a-z])(dest\w*|(\w+_|last|next)?port|eta|origin|owner|receiver|station|source)\.", re.I
)
_HEADER_OFFSET = re.compile(r"(?:utc|gmt) ?([-+]\d\d?(?::?\d\d)?)", re.I)
_UTC_MARK, _LOCAL_MARK = re.compile("utc|gmt", re.I), re.compile("local", re.I)
_ZONE_STEP_S, _ZONE_TOLERANCE_S = 900, 60

#: Returns the first values of the column with the given index.
type ColumnSampler = Callable[[int], list[str]]


class UnknownFormatError(BadInputError):
    """The file is not an AIS log. A zip may contain such files beside its logs."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} is not an AIS log: it has neither an MMSI column nor NMEA sentences; "
            "give a CSV, JSON, Parquet, GeoPackage or NMEA file"
        )


@dataclass
class LogTable:
    """One log as SQL, whatever its format."""

    name: str
    #: The SQL expression of each field. That of "line" is the text of a malformed row, or NULL.
    expressions: dict[str, str]
    #: SQL table expressions, each valid until the next one is requested.
    batches: Iterable[str] = ()
    #: The date order, if the header states it.
    day_first: bool | None = None
    max_invalid_fraction: float = 0.02
    #: Format-specific remedies for error messages, by field.
    remedies: Mapping[str, str] = field(default_factory=dict)
    #: Set by the reader, with the last batch, if the file ends inside a row.
    is_truncated: bool = False


class ColumnMapping(NamedTuple):
    #: By field, the columns whose first non-empty value is used.
    indices: dict[str, list[int]]
    day_first: bool | None = None
    #: The UTC offset that the time column's name states.
    header_zone: str | None = None


def map_columns(
    log_name: str, column_names: Sequence[str], sample_column: ColumnSampler
) -> ColumnMapping:
    """Find the columns of each field that is present.

    Raises:
        BadInputError: If the times are marked as local, and nothing states their offset.
    """
    indices = {}
    for key, aliases in COLUMN_ALIASES.items():
        if key not in ("time", "date") and (found := _find_nested_columns(column_names, aliases)):
            # A flattened log has one column per message type, such as PositionReport.Sog.
            indices[key] = found[:1] + [i for i in found[1:] if "." in column_names[i]]
    if {"lon", "lat"} <= indices.keys():
        indices.pop("geometry", None)
    zone_indices = indices.pop("zone", [])[:1]
    position_parent = column_names[indices["lat"][0]].rpartition(".")[0] if "lat" in indices else ""
    time_indices = _select_time_columns(column_names, sample_column, position_parent)
    if not time_indices:
        return ColumnMapping(indices)
    indices |= {key: [index] for key, index in time_indices.items()}
    time_name = " ".join(column_names[index] for index in time_indices.values())
    day_first = _get_date_order(time_name)
    if match := _HEADER_OFFSET.search(time_name):
        return ColumnMapping(indices, day_first, match[1])
    if not _is_absolute_time(time_name, sample_column(time_indices["time"])):
        zones = {text for index in zone_indices for text in sample_column(index) if text.strip()}
        if zones and all(map(parse_time_zone, zones)):
            indices["zone"] = zone_indices
        elif _LOCAL_MARK.search(time_name):
            raise BadInputError(
                f"{log_name}: the column {time_name!r} is in local time; add a column in UTC, "
                'or put the offset in its name, as in "Time (UTC+1)"'
            )
    return ColumnMapping(indices, day_first)


def validate_mapping(log_name: str, mapping: ColumnMapping) -> None:
    """Require position reports, or else static data only."""
    fields = mapping.indices.keys()
    if "mmsi" not in fields:
        raise UnknownFormatError(log_name)
    if {"lon", "lat"} <= fields or "geometry" in fields:
        if "time" not in fields:
            raise BadInputError(f"{log_name} has no time column; add one in UTC, named Timestamp")
    elif fields & {"lon", "lat", "sog", "cog"} or not fields & _STATIC_FIELDS:
        raise BadInputError(f"{log_name} lacks a position column; name them LON and LAT")


def _find_nested_columns(column_names: Sequence[str], aliases: str) -> list[int]:
    """Match whole names, and the last one or two segments of dotted names."""
    paths = ["" if _UNRELATED_PARENT.search(name) else name for name in column_names]
    suffixes = ["".join(path.split(".")[start:]) for start in (0, -2, -1) for path in paths]
    return list(dict.fromkeys(index % len(paths) for index in find_columns(suffixes, aliases)))


def _select_time_columns(
    column_names: Sequence[str], sample_column: ColumnSampler, position_parent: str
) -> dict[str, int]:
    """Select by value, since decoders also name the second of the minute "timestamp"."""
    names = [_strip_zone_marks(name) for name in column_names]
    times, dates = (_find_nested_columns(names, COLUMN_ALIASES[key]) for key in ("time", "date"))
    if position_parent:  # nested static data has its own time
        times.sort(key=lambda index: not column_names[index].startswith(f"{position_parent}."))
    times.sort(key=lambda index: bool(_LOCAL_MARK.search(column_names[index])))
    choices = [{"time": time} for time in times]
    for time in times:
        # The date must be in the same zone as the time of day.
        is_utc = bool(_UTC_MARK.search(column_names[time]))
        dates.sort(key=lambda index: bool(_UTC_MARK.search(column_names[index])) != is_utc)
        choices += [{"date": date, "time": time} for date in dates[:1]]
    valid = [(c, s) for c in choices if np.isfinite(s := _sample_epochs_s(c, sample_column)).any()]
    if not valid:
        return choices[0] if choices else {}
    best, best_s = valid[0]
    for choice, epochs_s in valid:
        # Prefer a UTC column that differs by a zone offset. Any other difference means that it
        # is another event, such as the time of reception.
        differences_s = np.abs(epochs_s - best_s) + _ZONE_TOLERANCE_S
        is_offset = differences_s[np.isfinite(differences_s)] % _ZONE_STEP_S < 2 * _ZONE_TOLERANCE_S
        name, texts = column_names[choice["time"]], sample_column(choice["time"])
        if is_offset.sum() > len(is_offset) / 2 and _is_absolute_time(name, texts):
            return choice
    return best


def _strip_zone_marks(name: str) -> str:
    stripped = _LOCAL_MARK.sub("", _UTC_MARK.sub("", _HEADER_OFFSET.sub("", name)))
    return stripped if normalise_column_name(stripped) or stripped == name else "time"


def _sample_epochs_s(choice: dict[str, int], sample_column: ColumnSampler) -> Floats:
    """Return the first times, shaped (date orders, rows)."""
    texts = [" ".join(row) for row in zip(*map(sample_column, choice.values()), strict=True)]
    return np.array([[t for t, _ in parse_timestamps(texts, order)] for order in (True, False)])


def _is_absolute_time(column_name: str, texts: list[str]) -> bool:
    is_zoned = [has_time_zone(text) for text in texts if text.strip()]
    return bool(_UTC_MARK.search(column_name)) or (any(is_zoned) and all(is_zoned))


def _get_date_order(column_name: str) -> bool | None:
    name = normalise_column_name(column_name)
    if "mmdd" in name:
        return False
    # "# Timestamp" is the Danish Maritime Authority's header.
    return True if "ddmm" in name or column_name.strip() == "# Timestamp" else None
