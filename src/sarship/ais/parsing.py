"""Numbers and timestamps as programs and spreadsheets write them. Unparsable text gives NaN."""

import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from math import isfinite, nan
from zoneinfo import ZoneInfo

#: A date whose format does not show whether the day or the month comes first.
AMBIGUOUS_DATE = re.compile(r"\s*\d\d?[-/]\d\d?[-/]\d")
_MIN_EPOCH_S, _MAX_EPOCH_S = 946_684_800, 4_102_444_800  # the years 2000 and 2100

#: Separates a timestamp from the value of its row's zone column.
ZONE_SEPARATOR = "@"

_ZONE_SUFFIX = re.compile(r"(z|utc|gmt|:\d\d(\.\d+)? ?[-+]\d\d(:?\d\d)?|^\d{10}(\d{3})*(\.\d+)?)$")
_CLOCK_OFFSET = re.compile(r"([-+]?)(\d\d?(?=:)|(?<=[-+])[01]\d):?([034][05])(?::00)?")
_MAX_OFFSET_H = 14
_SIGNAL_K_PREFIX = re.compile(r".*\bmmsi:")
_DIGIT_GROUPS = re.compile(r"^(\d{1,3})[,.'\s](\d{3})[,.'\s](\d{3})([.,]0*)?$")
_SCIENTIFIC, _FULL_MANTISSA = re.compile(r"\d[eE]"), re.compile(r"[.,]\d{7,}[eE]")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_COMPACT_TIMESTAMP = re.compile(r"^(20\d{6})(\d{6})$")
_TIMESTAMP = re.compile(
    r"(?P<a>\d{4}|\d\d?|[a-z]{3})[a-z]*(?P<separator>[-/. ]?)(?P<b>\d\d?|[a-z]{3})[a-z]*"
    r"(?:[-/. ]|, )?(?P<c>\d{4}|\d\d?)(?:[t_]|,? +)(?P<hour>\d\d?)[:.]?(?P<minute>\d\d)"
    r"(?:[:.]?(?P<second>\d\d(?:[.,]\d+)?))?\s*(?P<meridiem>[ap]m)? *(?:z|utc|gmt)? *"
    r"(?:(?P<sign>[-+])(?P<offset_h>\d\d?):?(?P<offset_min>\d\d)?(?: utc)?)?"
)
_DAY_S = 86_400
_SPREADSHEET_EPOCH_DAYS = 25_569


def parse_number(text: str) -> float:
    try:
        return float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return nan


def parse_long_numbers(texts: Sequence[str]) -> list[float]:
    """Parse MMSIs or epochs, rejecting those that a spreadsheet has rounded to 3.68E+08.

    A short mantissa is accepted if another value in `texts` has full precision.
    """
    is_precise = any(map(_FULL_MANTISSA.search, texts))
    return [
        parse_number(_DIGIT_GROUPS.sub(r"\1\2\3", text.strip()))
        if is_precise or not _SCIENTIFIC.search(text)
        else nan
        for text in texts
    ]


def parse_mmsis(texts: Sequence[str]) -> list[int | None]:
    """Return a negative hash for an identifier that is not a number, and None for a rounded one."""
    texts = [_SIGNAL_K_PREFIX.sub("", text).strip(" '") for text in texts]
    mmsis: list[int | None] = []
    for text, number in zip(texts, parse_long_numbers(texts), strict=True):
        if 0 <= number < 2**53 and number.is_integer():
            mmsis.append(int(number))
        else:
            is_rounded = _SCIENTIFIC.search(text) and 0 < parse_number(text) < 2**53
            mmsis.append(None if is_rounded else -2 - zlib.crc32(text.encode()))
    return mmsis


def has_time_zone(text: str) -> bool:
    """Test whether a timestamp is an epoch or states its zone."""
    return bool(_ZONE_SUFFIX.search(text.strip().lower()))


@lru_cache(1024)
def parse_time_zone(text: str) -> tzinfo | None:
    """Parse an IANA name, or an offset as +05:30 or in hours, minutes or seconds."""
    offset_text = re.sub("(?i)^(utc|gmt|z$) *", "", text.strip()) or "0"
    if match := _CLOCK_OFFSET.fullmatch(offset_text):
        offset_text = f"{match[1]}{int(match[2]) + int(match[3]) / 60}"
    if isfinite(number := parse_number(offset_text)):
        offsets_h = (number / divisor for divisor in (1, 60, 3600))
        hours = next((hours for hours in offsets_h if abs(hours) <= _MAX_OFFSET_H), nan)
        return timezone(timedelta(hours=hours)) if hours % 0.25 == 0 else None
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(text.strip())
    return None


def parse_timestamps(
    texts: Sequence[str], day_first: bool | None = None
) -> list[tuple[float, int]]:
    """Return (epoch seconds, maximum error in seconds) for each text. The default zone is UTC.

    If `day_first` is None, a date that is valid in both orders is not parsed.
    """
    timestamps, parts = [], [text.partition(ZONE_SEPARATOR) for text in texts]
    numbers = parse_long_numbers([text for text, _, _ in parts])
    for (text, separator, zone), number in zip(parts, numbers, strict=True):
        match = _TIMESTAMP.fullmatch(_COMPACT_TIMESTAMP.sub(r"\1t\2", text.strip().lower()))
        epoch_s, error_s = _parse_match(match, day_first) if match else (_scale_epoch(number), 0)
        if not _MIN_EPOCH_S < epoch_s < _MAX_EPOCH_S:
            epoch_s = nan
        elif separator and not has_time_zone(text):
            epoch_s = _convert_local_time(epoch_s, zone)
        timestamps.append((epoch_s, error_s))
    return timestamps


def _convert_local_time(local_s: float, zone_text: str) -> float:
    zone = parse_time_zone(zone_text) if zone_text.strip() else None
    return datetime.fromtimestamp(local_s, UTC).replace(tzinfo=zone).timestamp() if zone else nan


def _scale_epoch(number: float) -> float:
    """Convert epoch seconds to nanoseconds, or spreadsheet serial days; the ranges are disjoint."""
    if number < _MIN_EPOCH_S:
        return round((number - _SPREADSHEET_EPOCH_DAYS) * _DAY_S, 3) if number % 1 else nan
    scaled = (number / 1000**power for power in range(4))
    return next((epoch_s for epoch_s in scaled if epoch_s < _MAX_EPOCH_S), nan)


def _parse_match(match: re.Match[str], day_first: bool | None) -> tuple[float, int]:
    hour, minute = int(match["hour"]), int(match["minute"])
    # Without seconds, the middle of the minute has the least error.
    second, error_s = (parse_number(match["second"]), 0) if match["second"] else (30, 30)
    if match["meridiem"]:
        hour = hour % 12 + 12 * (match["meridiem"] == "pm")
    if hour > 23 or minute > 59 or second > 61:
        return nan, 0
    offset_min = int(match["offset_h"] or 0) * 60 + int(match["offset_min"] or 0)
    minute += offset_min if match["sign"] == "-" else -offset_min
    date_s = _parse_date(*match.group("a", "b", "c", "separator"), day_first)
    return date_s + hour * 3600 + minute * 60 + second, error_s


@lru_cache(1024)
def _parse_date(a: str, b: str, c: str, separator: str, day_first: bool | None) -> float:
    year = c if len(c) == 4 else f"20{c:0>2}"
    as_day_first, as_month_first = (year, b, a), (year, a, b)
    if len(a) == 4:
        orders = [(a, b, c)]
    elif a.isalpha():
        orders = [as_month_first]
    elif b.isalpha() or separator == ".":
        orders = [as_day_first]
    elif separator != "/" and (separator != "-" or len(c) < 4):
        return nan  # 21-08-09 may also start with the year
    elif day_first is None:
        orders = [as_day_first, as_month_first]
    else:
        orders = [as_day_first if day_first else as_month_first]
    dates_s = set()
    for year, month, day in orders:
        with suppress(ValueError):
            month_number = _MONTHS.index(month) + 1 if month.isalpha() else int(month)
            dates_s.add(datetime(int(year), month_number, int(day), tzinfo=UTC).timestamp())
    return dates_s.pop() if len(dates_s) == 1 else nan
