"""Readers of tabular logs: delimited text, Parquet, GeoPackage and data frames."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import duckdb
import shapely
from pyproj import Transformer

from sarship.ais.schema import (
    COLUMN_ALIASES,
    ColumnSampler,
    LogTable,
    UnknownFormatError,
    map_columns,
    validate_mapping,
)
from sarship.ais.sql import Workspace, format_csv_scan, quote_literal, quote_path
from sarship.core.delimited_text import Header, find_columns, find_header, split_line
from sarship.core.errors import BadInputError

_BLOCK_CHARACTERS, _BLOCKS_PER_BATCH = 2**20, 64
_BATCH_ROWS, _BATCH_FEATURES, _SAMPLE_ROWS = 2**20, 2**18, 100
#: Scanned beyond the header's width, to detect rows with too many cells.
_EXTRA_COLUMNS = 4
_MAX_LINES_PER_ROW = 10
_GEOMETRY_ALIASES = COLUMN_ALIASES["geometry"]
#: Also matches the last segment of a dotted name.
_MMSI_ALIASES = f"{COLUMN_ALIASES['mmsi']} [a-z]*(mmsi|userid)"


def _create_table(
    name: str, column_names: Sequence[str], columns: Sequence[str], sample_column: ColumnSampler
) -> tuple[LogTable, dict[str, list[int]]]:
    """Return a table without batches, given each column's SQL, and each field's column indices."""
    mapping = map_columns(name, column_names, sample_column)
    validate_mapping(name, mapping)
    expressions = {
        field: f"coalesce({', '.join(f'get_text({columns[i]})' for i in indices)})"
        if len(indices) > 1
        else columns[indices[0]]
        for field, indices in mapping.indices.items()
    }
    if mapping.header_zone:
        expressions["zone"] = quote_literal(mapping.header_zone)
    return LogTable(name, expressions, day_first=mapping.day_first), mapping.indices


def read_delimited_text(
    name: str, open_log: Callable[[], IO[str]], first_lines: list[str], workspace: Workspace
) -> LogTable:
    if (header := find_header(first_lines, _MMSI_ALIASES)) is None:
        raise UnknownFormatError(name)
    lines = filter(str.strip, first_lines[header.line_index + 1 :])
    rows = [split_line(line, header.delimiter) for line in islice(lines, _SAMPLE_ROWS)]
    width = len(header.column_names)
    cells = [f"c{index}" for index in range(width + _EXTRA_COLUMNS)]
    table, indices = _create_table(
        name, header.column_names, cells, lambda i: [row[i] if i < len(row) else "" for row in rows]
    )
    # Spreadsheets add and drop empty trailing cells, so only other ragged rows are malformed.
    # A short row that ends in a required cell may be truncated inside that cell.
    last_required = max(indices.get(field, [0])[0] for field in ("mmsi", "time", "lon", "lat"))
    row_start = f"concat_ws({quote_literal(header.delimiter)}, {', '.join(cells[:6])})"
    table.expressions["line"] = (
        f"CASE WHEN c{min(last_required + 1, width - 1)} IS NULL "
        f"OR (c{width} IS NOT NULL AND trim(concat({', '.join(cells[width:])})) != '') THEN "
        f"nullif(trim({row_start}), '') END"
    )
    table.remedies = {"line": f"expected {width} cells in each row, as in the header"}
    table.batches = _stage_text(table, open_log, header, workspace.directory / "batch.csv")
    return table


def _stage_text(
    table: LogTable, open_log: Callable[[], IO[str]], header: Header, path: Path
) -> Iterator[str]:
    """Copy the rows to `path` in batches, as valid UTF-8 with one row per line."""
    # With an unused null string, an empty cell is '' and only a missing cell is NULL.
    options = "null_padding = true, strict_mode = false, nullstr = '\x01'"
    options += f", delim = {quote_literal(header.delimiter)}"
    with open_log() as file:
        *_, header_line = (file.readline() for _ in range(header.line_index + 1))
        blocks = iter(lambda: file.read(_BLOCK_CHARACTERS) + file.readline(_BLOCK_CHARACTERS), "")
        for first_block in blocks:
            with path.open("wb") as batch:
                for block in chain([first_block], islice(blocks, _BLOCKS_PER_BATCH - 1)):
                    block = block.replace(header_line, "")  # concatenated files repeat it
                    if _ends_inside_row(block, header):
                        block, table.is_truncated = block[: block.rfind("\n") + 1], True
                    if '"' in block:
                        block = "\n".join(_balance_quotes(block.split("\n"), header))
                    batch.write(block.encode())
            yield format_csv_scan(path, len(header.column_names) + _EXTRA_COLUMNS, options)


def _ends_inside_row(block: str, header: Header) -> bool:
    """Test for an unterminated last line that is shorter than the rows above, and no footer."""
    if block.endswith("\n"):
        return False
    *rows, last = block.rsplit("\n", _SAMPLE_ROWS)[-_SAMPLE_ROWS:]
    rows = list(filter(str.strip, rows))
    if not rows or not last.strip() or last[0].isdigit() != rows[-1][0].isdigit():
        return False
    widths = [len(header.column_names), *(len(split_line(row, header.delimiter)) for row in rows)]
    return last.count('"') % 2 == 1 or len(split_line(last, header.delimiter)) < min(widths)


def _balance_quotes(lines: list[str], header: Header) -> Iterator[str]:
    """Join multi-line cells, and remove unclosed quotes, which would absorb the following rows."""
    index, delimiter_count = 0, len(header.column_names) - 1
    while index < len(lines):
        line, line_count = lines[index], 1
        if line.count('"') % 2:
            for count in range(2, _MAX_LINES_PER_ROW):
                joined = " ".join(lines[index : index + count])
                if joined.count('"') % 2 == 0:
                    ends = (lines[index], lines[index + count - 1])
                    if not all(end.count(header.delimiter) >= delimiter_count for end in ends):
                        line, line_count = joined, count
                    break
            line = line if line_count > 1 else line.replace('"', "")
        yield line
        index += line_count


def read_parquet(name: str, path: Path, workspace: Workspace) -> list[LogTable]:
    scan = f"read_parquet({quote_path(path)}, hive_partitioning = false)"
    [(row_count,)] = workspace.execute_sql(f"SELECT count(*) FROM {scan}")
    table = _inspect_relation(name, scan, workspace)
    table.batches = (
        f"(FROM {scan} WHERE file_row_number BETWEEN {start} AND {start + _BATCH_ROWS - 1})"
        for start in range(0, row_count, _BATCH_ROWS)
    )
    return [table]


def read_data_frame(frame: Any, name: str, workspace: Workspace) -> LogTable:
    """Read a pandas or GeoPandas DataFrame, or any table with the Arrow C stream interface."""
    _import_data_frame(frame, name, workspace)
    table = _inspect_relation(name, "frame", workspace)
    table.batches = ["frame"]
    return table


def hash_data_frame(frame: Any, name: str) -> str:
    _import_data_frame(frame, name, workspace := Workspace())
    return str(workspace.execute_sql("SELECT count(*), sum(hash(frame)) FROM frame"))


def _import_data_frame(frame: Any, name: str, workspace: Workspace) -> None:
    if hasattr(frame, "to_wkb"):
        frame = (frame.to_crs(4326) if frame.crs else frame).to_wkb()
    if hasattr(frame, "reset_index"):  # trajectory libraries index by time
        frame = frame.reset_index(allow_duplicates=True)
    else:
        frame = frame.__arrow_c_stream__()
    try:
        workspace.connection.register("stream", frame)
        workspace.execute_sql("CREATE OR REPLACE TABLE frame AS FROM stream")
    except duckdb.Error as error:
        raise BadInputError(f"{name} cannot be read ({str(error).splitlines()[0]})") from None


def _inspect_relation(name: str, scan: str, workspace: Workspace) -> LogTable:
    relation = workspace.connection.sql(f"FROM {scan} LIMIT {_SAMPLE_ROWS}")
    columns = {}
    pending: list[tuple[str, str, Any]] = [
        (column_name, f"#{index + 1}", relation.types[index])
        for index, column_name in enumerate(relation.columns)
    ]
    for column_name, column, column_type in pending:
        if column_type.id == "struct":
            pending += [
                (f"{column_name}.{key}", f"struct_extract({column}, {quote_literal(key)})", child)
                for key, child in column_type.children
            ]
        else:
            is_wkb = column_type.id == "blob" and find_columns([column_name], _GEOMETRY_ALIASES)
            columns[column_name] = f"ST_GeomFromWKB({column})" if is_wkb else column
    expressions = list(columns.values())

    def sample_column(index: int) -> list[str]:
        return [text or "" for (text,) in relation.select(f"{expressions[index]}::TEXT").fetchall()]

    return _create_table(name, list(columns), expressions, sample_column)[0]


def read_geopackage(name: str, path: Path, workspace: Workspace) -> list[LogTable]:
    """Return each point or attribute layer that has an MMSI column."""
    from pyogrio import errors, list_layers, raw, read_info  # slow: it loads a second GDAL

    def read_rows(layer: str, start: int, count: int) -> list[tuple[Any, ...]]:
        metadata, _, wkb, fields = raw.read(
            path, layer=layer, skip_features=start, max_features=count, datetime_as_string=True
        )
        if wkb is not None:
            transformer = Transformer.from_crs(metadata["crs"] or 4326, 4326, always_xy=True)
            points = shapely.transform(
                shapely.from_wkb(wkb), transformer.transform, interleaved=False
            )
            fields = [shapely.to_wkt(points, rounding_precision=7), *fields]
        return list(zip(*(column.tolist() for column in fields), strict=True))

    def read_layer(layer: str, info: dict[str, Any]) -> LogTable:
        names = ["geometry"] * bool(info["geometry_type"]) + list(info["fields"])
        rows, columns = read_rows(layer, 0, _SAMPLE_ROWS), [f"c{i}" for i in range(len(names))]
        table, _ = _create_table(name, names, columns, lambda i: [str(row[i]) for row in rows])
        table.batches = (
            workspace.stage_rows("batch", read_rows(layer, start, _BATCH_FEATURES), len(names))
            for start in range(0, info["features"], _BATCH_FEATURES)
        )
        return table

    try:
        infos = {layer: read_info(path, layer=layer) for layer, _ in list_layers(path)}
        tables = [
            read_layer(layer, info)
            for layer, info in infos.items()
            if find_columns(info["fields"], _MMSI_ALIASES)
            and (info["geometry_type"] or "Point").startswith(("Point", "Unknown"))
        ]
    except (errors.DataSourceError, errors.DataLayerError) as error:
        raise OSError(error) from None
    if not tables:
        raise UnknownFormatError(name)
    return tables
