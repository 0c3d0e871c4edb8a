"""Delimited text as spreadsheets save it: delimiter, title rows, header and column aliases.

Imports only the standard library.
"""

import codecs
import csv
import io
import re
from collections.abc import Callable, Sequence
from typing import IO, NamedTuple

MAX_TITLE_LINES = 50
#: Space-separated aliases for `find_columns`, best first.
LONGITUDE_ALIASES = "longitude lon long lng x"
LATITUDE_ALIASES = "latitude lat y"

_DELIMITERS = ",;\t|"
_UNIT_SUFFIX = (
    "(utc|gmt|z|s|ms|dd|deg|degrees?|wgs84|kn|kts?|knots|m|meters|metres)?((ddmm|mmdd)[ymhs]*)?"
)


class Header(NamedTuple):
    line_index: int
    delimiter: str
    column_names: list[str]


def open_text(open_binary: Callable[[], IO[bytes]]) -> IO[str]:
    """Open a stream as UTF-8, or as UTF-16 if it starts with that byte-order mark."""
    with open_binary() as file:
        is_utf16 = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return io.TextIOWrapper(open_binary(), "utf-16" if is_utf16 else "utf-8-sig", errors="replace")


def split_line(line: str, delimiter: str) -> list[str]:
    line = line[: csv.field_size_limit()]
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def normalise_column_name(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())


def find_columns(column_names: Sequence[str], aliases: str) -> list[int]:
    """Return the indices of the columns that match `aliases`, in the order of the aliases.

    Case, punctuation and a unit suffix such as "(deg)" are ignored.
    """
    names = [normalise_column_name(name) for name in column_names]
    patterns = [re.compile(alias + _UNIT_SUFFIX) for alias in aliases.split()]
    return [i for pattern in patterns for i, name in enumerate(names) if pattern.fullmatch(name)]


def find_header(lines: Sequence[str], *required_aliases: str) -> Header | None:
    """Find the header: the widest line that has a column for each of `required_aliases`.

    The widest is taken because a title row above the table may mention a column too.
    """
    candidates = [
        Header(index, delimiter, cells)
        for index, line in enumerate(lines[:MAX_TITLE_LINES])
        for delimiter in _DELIMITERS
        for cells in [split_line(line, delimiter)]
        if all(find_columns(cells, aliases) for aliases in required_aliases)
    ]
    return max(candidates, key=lambda header: sum(map(bool, header.column_names)), default=None)
