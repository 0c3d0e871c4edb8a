"""Geometries from delimited text with longitude and latitude columns, or with a WKT column.

GDAL's CSV driver is not used, because it drops invalid rows silently.
"""

import csv
import io
from collections.abc import Iterator

import numpy as np
import shapely

from sarship.core import delimited_text
from sarship.core.arrays import Array
from sarship.core.errors import BadInputError

_POSITION_ALIASES = delimited_text.LONGITUDE_ALIASES, delimited_text.LATITUDE_ALIASES
_WKT_ALIASES = ("wkt geometry geom thegeom",)
_MAX_COLLECTIONS = 8  # GEOS parses nested collections recursively


def read_geometry_table(text: str, name: str) -> tuple[Array, dict[str, list[str | None]]]:
    """Return a geometry per row, and the other columns. Raise `BadInputError` for a bad row."""
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    lines = io.StringIO(text, newline="").readlines()
    aliases = (
        _POSITION_ALIASES if delimited_text.find_header(lines, *_POSITION_ALIASES) else _WKT_ALIASES
    )
    if (header := delimited_text.find_header(lines, *aliases)) is None:
        raise BadInputError(f"{name} has no lon and lat columns, and no WKT column; name them so")
    parse_geometry = _parse_wkt if aliases is _WKT_ALIASES else _parse_point
    column_names = header.column_names
    columns = [delimited_text.find_columns(column_names, names)[0] for names in aliases]

    def parse_row(row: list[str]) -> shapely.Geometry | None:
        cells = [row[index].strip() if index < len(row) else "" for index in columns]
        # Unquoted decimal commas shift the cells, and leave integers in the coordinate columns.
        is_shifted = any(row[len(column_names) :]) and not any("." in cell for cell in cells)
        return None if is_shifted else parse_geometry(*cells)

    geometries, rows = [], []
    for line_number, row, row_lines in _iterate_rows(lines, header):
        location, geometry = f"{name}, line {line_number}", parse_row(row)
        if len(row_lines) > 1:  # a multi-line cell must not hold what would otherwise be rows
            unquoted = [line.replace('"', "").split(header.delimiter) for line in row_lines]
            if sum(parse_row(cells) is not None for cells in unquoted) > (geometry is not None):
                raise BadInputError(f"{location}: a quote is not closed, and hides the next rows")
        if geometry is None:
            expected = "WKT" if len(columns) == 1 else "longitude and latitude in decimal degrees"
            raise BadInputError(
                f"{location}: expected {expected}, got {header.delimiter.join(row)[:60]!r}; "
                "correct or remove the row, and check for swapped columns"
            )
        geometries.append(geometry)
        rows.append(row)
    attributes = {
        column_name: [row[index] if index < len(row) else None for row in rows]
        for index, column_name in enumerate(column_names)
        if index not in columns
    }
    return np.array(geometries, object), attributes


def _iterate_rows(
    lines: list[str], header: delimited_text.Header
) -> Iterator[tuple[int, list[str], list[str]]]:
    """Yield each row's line number, its cells, and the lines that it spans."""
    first = start = header.line_index + 1
    reader = csv.reader(lines[first:], delimiter=header.delimiter, skipinitialspace=True)
    for row in reader:
        end = first + reader.line_num
        if "".join(row).strip():
            yield start + 1, row, lines[start:end]
        start = end


def _parse_point(*cells: str) -> shapely.Geometry | None:
    try:
        lon, lat = (
            float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-").removesuffix("°"))
            for cell in cells
        )
    except ValueError:
        return None
    return shapely.Point(lon, lat) if abs(lon) <= 360 and abs(lat) <= 90 else None


def _parse_wkt(*cells: str) -> shapely.Geometry | None:
    return (
        shapely.from_wkt(cells[0], on_invalid="ignore")
        if cells[0].upper().count("COLLECTION") <= _MAX_COLLECTIONS
        else None
    )
