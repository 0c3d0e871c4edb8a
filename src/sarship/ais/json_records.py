"""Reader of JSON, JSON Lines and GeoJSON logs, with any nesting."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import batched, chain
from typing import IO, Any

from sarship.ais.schema import COLUMN_ALIASES, LogTable, UnknownFormatError, map_columns
from sarship.ais.sql import Workspace
from sarship.core.errors import BadInputError

#: A Signal K multiplexed log prefixes each line with a timestamp and a provider.
_LINE_START = r"\s*(\d{13};[^;\n]*;)?"
#: Allows a few lines of a program's other output above the JSON.
JSON_START = re.compile(rf'(?:[^\n]*\n){{0,5}}?{_LINE_START}(?:\{{\s*["}}]|\[\s*[\[{{\]])')
_VALUE_START = re.compile(rf"{_LINE_START}(?=[\[{{])")
MAX_DOCUMENT_MB = 500

_FIELDS = (*COLUMN_ALIASES, "line")
_BATCH_RECORDS = 50_000
_MAX_DEPTH = 32
_MAX_CACHED_MAPPINGS = 4096
_NON_SPACE = re.compile(r"\S")
_HAS_MMSI = re.compile("mmsi|user_?id|ssvid|context", re.I)

#: Scalar values by dotted name.
type Record = dict[str, Any]


def read_json(name: str, open_log: Callable[[], IO[str]], workspace: Workspace) -> LogTable:
    table = LogTable(name, {field: f"c{index}" for index, field in enumerate(_FIELDS)})
    table.remedies = {"line": "write one JSON value on each line"}
    rows = _convert_records(table, open_log)
    if (first_row := next(rows, None)) is None:
        raise UnknownFormatError(name)
    table.batches = (
        workspace.stage_rows("batch", batch, len(_FIELDS))
        for batch in batched(chain([first_row], rows), _BATCH_RECORDS)
    )
    return table


def _convert_records(table: LogTable, open_log: Callable[[], IO[str]]) -> Iterator[list[Any]]:
    """Yield the values of `_FIELDS` for each record with an MMSI, and for each malformed line."""
    keys_by_shape: dict[tuple[str, ...], list[str | None]] = {}
    try:
        for value in _read_values(table, open_log):
            if isinstance(value, json.JSONDecodeError):
                yield [*[None] * len(COLUMN_ALIASES), value.doc.strip()]
                continue
            for record in _extract_records(value, {}, 0):
                if (keys := keys_by_shape.get(shape := tuple(record))) is None:
                    keys = _map_keys(table.name, record)
                    if len(keys_by_shape) < _MAX_CACHED_MAPPINGS:
                        keys_by_shape[shape] = keys
                if keys[0]:
                    yield [record.get(key, key) if key else None for key in keys]
    except RecursionError:
        raise BadInputError(f"{table.name} is JSON nested over {_MAX_DEPTH} levels deep") from None


def _map_keys(log_name: str, record: Record) -> list[str | None]:
    """Return the key of each field, or a constant for a zone that the time's key states."""
    names, values = list(record), list(record.values())
    mapping = map_columns(log_name, names, lambda index: [str(values[index])])
    keys = {field: names[indices[0]] for field, indices in mapping.indices.items()}
    return list(map(({"zone": mapping.header_zone} | keys).get, _FIELDS))


def _read_values(table: LogTable, open_log: Callable[[], IO[str]]) -> Iterator[Any]:
    """Yield the top-level values, and a `JSONDecodeError` for each malformed line of JSON Lines."""
    max_characters = MAX_DOCUMENT_MB * 10**6
    with open_log() as file:
        lines = filter(str.strip, iter(partial(file.readline, max_characters), ""))
        first_line = next(filter(_VALUE_START.match, lines))
        if not isinstance(first_value := _decode_line(first_line), json.JSONDecodeError):
            yield first_value
            for line in lines:
                value = _decode_line(line)
                table.is_truncated = isinstance(value, json.JSONDecodeError) and line[-1] != "\n"
                yield value
            return
        text = first_line + file.read(max_characters - len(first_line))
    if len(text) >= max_characters:
        raise BadInputError(f"{table.name} is over {MAX_DOCUMENT_MB} MB; convert it to JSON Lines")
    decoder, position = json.JSONDecoder(), 0
    while match := _NON_SPACE.search(text, position):
        try:
            value, position = decoder.raw_decode(text, match.start())
        except ValueError as error:
            raise BadInputError(f"{table.name} is truncated or invalid JSON ({error})") from None
        yield value


def _decode_line(line: str) -> Any:
    match = _VALUE_START.match(line)
    try:
        return json.loads(line[match.end() if match else 0 :].rstrip(", \n"))
    except ValueError as error:
        return json.JSONDecodeError(str(error), line, 0)


def _extract_records(value: Any, inherited: Record, depth: int) -> Iterator[Record]:
    """Yield the flattened objects in `value`.

    The objects of a nested array are separate records. They inherit the values of a parent that
    identifies the vessel, as in {"mmsi": 1, "positions": [...]}.
    """
    if depth > _MAX_DEPTH:
        raise RecursionError
    if isinstance(value, dict):
        value = _transpose_columns(value) or value
    if isinstance(value, list):
        for item in value:
            yield from _extract_records(item, inherited, depth + 1)
    elif isinstance(value, dict):
        record: Record = {}
        arrays: list[Any] = []
        _flatten_object(value, "", record, arrays, depth)
        if inherited:
            record |= {key: item for key, item in inherited.items() if key not in record}
        yield record
        if arrays:
            is_vessel = any(map(_HAS_MMSI.search, record))
            yield from _extract_records(arrays, record if is_vessel else {}, depth + 1)


def _transpose_columns(value: dict[str, Any]) -> list[Record] | None:
    """Convert the column-oriented and split layouts of pandas to records."""
    if isinstance(names := value.get("columns"), list) and isinstance(value.get("data"), list):
        rows = (row for row in value["data"] if isinstance(row, list))
        return [dict(zip(map(str, names), row, strict=False)) for row in rows]
    is_columnar = all(isinstance(column, dict | list) for column in value.values())
    if not is_columnar or not any(map(_HAS_MMSI.search, value)):
        return None
    columns = [column.values() if isinstance(column, dict) else column for column in value.values()]
    return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=False)]


def _flatten_object(
    value: dict[str, Any], prefix: str, record: Record, arrays: list[Any], depth: int
) -> None:
    if depth > _MAX_DEPTH:
        raise RecursionError
    if isinstance(coordinates := value.get("coordinates"), list):  # a GeoJSON geometry
        record |= zip((f"{prefix}lon", f"{prefix}lat"), coordinates, strict=False)
        return
    for key, item in value.items():
        if key.isdigit() and isinstance(item, dict | list):  # an object keyed by MMSI or row
            arrays.append({"userid": key, "items": [item]})
        elif isinstance(item, dict):
            _flatten_object(item, f"{prefix}{key}.", record, arrays, depth + 1)
        elif not isinstance(item, list):
            if item is not None and item not in ("", "Feature"):
                record[prefix + key] = item
        elif item and isinstance(item[0], dict) and item[0].keys() == {"path", "value"}:
            # A Signal K update lists the fields of one record.
            fields = {str(x.get("path")): x.get("value") for x in item if isinstance(x, dict)}
            _flatten_object(fields, prefix, record, arrays, depth + 1)
        elif item and isinstance(item[0], dict | list):
            arrays.append(item)
