"""Metadata in the names and tags of exported images: units, time and polarisation."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import PurePosixPath
from typing import Any, Self

from sarship.core.errors import BadInputError
from sarship.core.serialisation import check_format_version
from sarship.geo.acquisition import Acquisition
from sarship.readers.bands import rank_polarisation
from sarship.readers.unit_inference import Units
from sarship.sources.file_names import (
    BROWSER_LAYER,
    HYP3_NAME,
    IMAGE_SUFFIXES,
    is_auxiliary_file,
    parse_band_file_name,
)

#: Of the tags that `sarship prepare` writes.
FORMAT_VERSION = 1
VERSION_TAG, ACQUISITION_TAG, NOISE_TAG = (
    f"SARSHIP_{name}" for name in ("FORMAT_VERSION", "ACQUISITION", "REMOVED_NOISE")
)

_UNIT_WORDS: dict[Units, str] = {
    "db": "db|decibels?",
    "amplitude": "amplitude",
    "power": "power|intensity",
}
_TIMESTAMPS = r".*?(\d{8}T\d{6})(?:[_-](\d{8}T\d{6}))?"
_TIME_IN_FILE_NAME = re.compile(rf"S1\w?[_-]{_TIMESTAMPS}", re.IGNORECASE)
# Stricter, since the directory of a processing run is often named after the time of the run.
_TIME_IN_DIRECTORY_NAME = re.compile(rf"(?:S1[A-D]_+(?:IW|EW|S[1-6])|RTC-S1)_{_TIMESTAMPS}")
_CF_TIME_UNITS = re.compile(r"(days|hours|minutes|seconds|milliseconds|microseconds) since (.+)")


@dataclass(frozen=True)
class ExportInfo:
    units: Units | None = None
    time: datetime | None = None
    #: Only `sarship prepare` records these two. The noise is a mean sigma nought.
    acquisition: Acquisition | None = None
    removed_noise: float = 0.0
    #: Whether the name is that of a decibel layer of Copernicus Browser.
    is_clipped_decibels: bool = False

    @classmethod
    def from_metadata(
        cls, name: str, path: str, tags: Mapping[str, Any], band_texts: Sequence[str | None]
    ) -> Self:
        """`band_texts` are a band's unit and label. `name` is for error messages."""
        try:
            version, stored = int(tags.get(VERSION_TAG, 0)), tags.get(ACQUISITION_TAG)
            check_format_version(version or FORMAT_VERSION, FORMAT_VERSION, name)
            acquisition = Acquisition.from_json(stored) if stored else None
            noise = float(tags.get(NOISE_TAG, 0))
        except BadInputError:
            raise
        except ValueError, KeyError, TypeError, RecursionError:
            raise BadInputError(f"{name} has damaged sarship tags; prepare it again") from None
        file = PurePosixPath(path.replace("\\", "/"))
        layer = BROWSER_LAYER.search(file.stem)
        is_clipped = bool(layer and layer[1] == "decibel")
        units = _parse_units(band_texts, file.name, tags)
        time = _parse_cf_time(tags) or _parse_time(file, band_texts)
        return cls(units, time, acquisition, noise, is_clipped)


def _parse_units(texts: Iterable[str | None], name: str, tags: Mapping[str, Any]) -> Units | None:
    for text in texts:
        for units, words in _UNIT_WORDS.items():
            if re.search(rf"(?<![a-z])({words})(?![a-z])", text or "", re.IGNORECASE):
                return units
    if hyp3 := HYP3_NAME.search(name):
        return next(units for units in _UNIT_WORDS if units[0] == hyp3[1])
    if "(Raw)" in name or ".rtc." in name:  # Copernicus Browser; Planetary Computer
        return "power"
    return "amplitude" if str(tags.get("TIFFTAG_SOFTWARE")).startswith("Sentinel-1 IPF") else None


def _parse_time(path: PurePosixPath, band_texts: Iterable[str | None]) -> datetime | None:
    """Return the centre, or else the start time, of the product that a band or `path` names."""
    matches = [_TIME_IN_FILE_NAME.search(text or "") for text in (*band_texts, path.name)]
    matches += [_TIME_IN_DIRECTORY_NAME.search(parent.name) for parent in path.parents[:2]]
    match = next(filter(None, matches), None)
    try:
        timestamps = [text.upper() for text in match.groups() if text] if match else []
        times = [datetime.fromisoformat(text).replace(tzinfo=UTC) for text in timestamps]
    except ValueError:
        return None
    # A second timestamp over two minutes later is the processing time.
    if len(times) == 2 and 0 < (times[1] - times[0]).total_seconds() < 120:
        return times[0] + (times[1] - times[0]) / 2
    return times[0] if times else None


def _parse_cf_time(tags: Mapping[str, Any]) -> datetime | None:
    """Return the value of a NetCDF band's time dimension."""
    match = _CF_TIME_UNITS.fullmatch(str(tags.get("time#units")))
    if not match:
        return None
    try:
        value = tags.get("NETCDF_DIM_time") or tags["NETCDF_DIM_time_VALUES"].strip("{}")
        offset = timedelta(**{match[1]: float(value)})
        time = datetime.fromisoformat(match[2].removesuffix(" UTC")) + offset
    except ValueError, KeyError, OverflowError:
        return None
    return validate_time(time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC))


def validate_time(time: datetime) -> datetime | None:
    """Return None for exactly midnight, which stands for a date: AIS cannot be matched to it."""
    return time if time.time() != datetime.min.time() else None


def select_band_files(members: Iterable[str]) -> list[str]:
    """Return one image per polarisation if `members` are one acquisition's, or else none."""
    paths = [path for path in map(PurePosixPath, members) if not path.name.startswith(".")]
    images = sorted(
        (p for p in paths if p.suffix.lower() in IMAGE_SUFFIXES and not is_auxiliary_file(p.name)),
        key=lambda p: (IMAGE_SUFFIXES.index(p.suffix.lower()), "(Raw)" not in p.name, p),
    )
    if len(images) == 1:
        return [str(images[0])]
    bands = {str(path): band for path in images if (band := parse_band_file_name(str(path)))}
    if all(member.endswith(".img") for member in bands):
        # SNAP keeps each step's bands side by side. Complex ones are split over two files.
        bands = {m: band for m, band in bands.items() if not re.search(r"(^|/)[iq]_[^/]*$", m)}
    elif len({key for key, _ in bands.values()}) > 1:
        return []
    ranked = sorted(bands, key=lambda member: rank_polarisation(bands[member][1]))
    selected: dict[str, str] = {}
    for member in ranked:
        if bands[member][0] == bands[ranked[0]][0]:
            selected.setdefault(bands[member][1], member)
    return list(selected.values())
