"""Reader of NMEA logs. A sentence has no date, so it needs the receiver's timestamp."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import batched
from typing import IO, Any

from sarship.ais.schema import LogTable
from sarship.ais.sql import Workspace

SENTENCE = re.compile(r"![A-Z]{2}VD[MO],[^*!]*\*[0-9A-Fa-f]{2}")

_TAG_BLOCK_TIME = re.compile(r"[\\,]c:(\d+(?:\.\d+)?)")
_GATEHOUSE_TIME = re.compile(r"\$PGHP,1,(\d{4})" + r",(\d{1,3})" * 6)
_TRAILING_EPOCH = re.compile(r"[,;\s](\d{10}(?:\.\d+|\d{3})?)(?![^,;\s\"])")
#: An epoch or ISO 8601 as a whole field, as in a Signal K multiplexed log or a JSON wrapper.
_TIME_FIELD = re.compile(r'(?<![^\s,;":])(1\d{9}(?:\.\d+|\d{3})?|20\d\d-[-\d]{5}T[-+:.\dZ]+)[,;"}]')
_PADDING = ' \t\n,;"[]'
_MAX_LINE_CHARACTERS = 4096
_BATCH_MESSAGES = 50_000
_VESSEL_MESSAGE_TYPES = {1, 2, 3, 5, 18, 19, 24, 27}
_LONG_RANGE_TYPE, _LONG_RANGE_SPEED_UNAVAILABLE = 27, 63
#: The pyais attribute of each field.
_ATTRIBUTES = {
    "mmsi": "mmsi",
    "lon": "lon",
    "lat": "lat",
    "sog": "speed",
    "cog": "course",
    "type": "ship_type",
    "bow": "to_bow",
    "stern": "to_stern",
    "name": "shipname",
}
_FIELDS = (*_ATTRIBUTES, "time", "line")
_MAX_INVALID_FRACTION = 0.5  # corrupt sentences are normal on a radio link
_REMEDIES = {
    "time": "NMEA needs a tag block (\\c:EPOCH), a $PGHP line or a timestamp on each line",
    "line": "the checksums are wrong, so give the log as the receiver wrote it",
}


def read_nmea(name: str, open_log: Callable[[], IO[str]], workspace: Workspace) -> LogTable:
    batches = (
        workspace.stage_rows("batch", rows, len(_FIELDS))
        for rows in batched(_decode_messages(open_log), _BATCH_MESSAGES)
    )
    expressions = {field: f"c{index}" for index, field in enumerate(_FIELDS)}
    return LogTable(name, expressions, batches, None, _MAX_INVALID_FRACTION, _REMEDIES)


def _decode_messages(open_log: Callable[[], IO[str]]) -> Iterator[list[Any]]:
    """Yield the values of `_FIELDS` for each vessel message."""
    from pyais import IterMessages  # slow to import, and only NMEA needs it
    from pyais.exceptions import AISBaseException

    latest_timestamp = None

    def feed_decoder() -> Iterator[bytes]:
        nonlocal latest_timestamp
        for text, timestamp in _read_sentences(open_log):
            latest_timestamp = timestamp
            yield text.encode()

    for sentence in IterMessages(feed_decoder()):
        if sentence.ais_id not in _VESSEL_MESSAGE_TYPES:
            continue
        try:
            message = sentence.decode() if sentence.is_valid else None
        except AISBaseException, ValueError:
            message = None
        values = {field: getattr(message, name, None) for field, name in _ATTRIBUTES.items()}
        if sentence.ais_id == _LONG_RANGE_TYPE and values["sog"] == _LONG_RANGE_SPEED_UNAVAILABLE:
            values["sog"] = None
        values["type"] = values["type"] and int(values["type"])
        yield [*values.values(), latest_timestamp, None if message else sentence.raw.decode()]


def _read_sentences(open_log: Callable[[], IO[str]]) -> Iterator[tuple[str, str | None]]:
    """Yield each sentence with its timestamp, from the same line or else the preceding one."""
    pending_timestamp = None
    with open_log() as file:
        for line in iter(partial(file.readline, _MAX_LINE_CHARACTERS), ""):
            if matches := list(SENTENCE.finditer(line)):  # fragments may share a line
                timestamp = _find_timestamp(line[: matches[0].start()], line[matches[-1].end() :])
                yield from ((match[0], timestamp or pending_timestamp) for match in matches)
                pending_timestamp = None
            elif match := _GATEHOUSE_TIME.search(line):
                template = "{}-{:0>2}-{:0>2}T{:0>2}:{:0>2}:{:0>2}.{:0>3}"
                pending_timestamp = template.format(*match.groups())
            elif match := _TAG_BLOCK_TIME.search(line):
                pending_timestamp = match[1]


def _find_timestamp(prefix: str, suffix: str) -> str | None:
    match = _TAG_BLOCK_TIME.search(prefix) or _TRAILING_EPOCH.search(suffix)
    if match := match or _TIME_FIELD.search(prefix + suffix):
        return match[1]
    return prefix.partition("\\")[0].strip(_PADDING) or suffix.strip(_PADDING) or None
