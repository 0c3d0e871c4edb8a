"""Parsing and validation of one log's rows, in batches, into the `reports` table."""

from collections import Counter
from collections.abc import Iterator
from math import isfinite
from typing import Any

from sarship.ais.parsing import (
    AMBIGUOUS_DATE,
    ZONE_SEPARATOR,
    parse_mmsis,
    parse_timestamps,
)
from sarship.ais.schema import COLUMN_ALIASES, LogTable
from sarship.ais.sql import Workspace
from sarship.ais.truncation import MAX_TAIL_ROWS, RowOrder
from sarship.core.errors import BadInputError
from sarship.core.progress import logger

_MIN_TOLERATED_ROWS = 2
_EXAMPLE_CHARACTERS = 40
#: If every timestamp is a multiple of one of these, they may have been rounded or truncated to it.
_TIME_STEPS_S, _MIN_ROWS_FOR_TIME_STEP = (3600, 1800, 900, 600, 300, 60), 4
#: The label and the default remedy of each field that can be invalid.
_FIELD_ERRORS = {
    "mmsi": ("MMSI", "it needs all nine digits, which a spreadsheet may have rounded away"),
    "time": ("time", "write times like 2024-01-31T17:39:53Z"),
    "lon": ("longitude", "write decimal degrees, like -2.0859"),
    "lat": ("latitude", "write decimal degrees, like 44.8409"),
    "line": ("line", ""),
}

SCHEMA_SQL = r"""
CREATE TABLE reports (
    time_s DOUBLE, mmsi BIGINT, lon FLOAT, lat FLOAT, sog_kn FLOAT, cog_deg FLOAT,
    time_error_s USMALLINT, name_hash UINTEGER
);
CREATE TABLE staged (
    mmsi_text TEXT, iso_time_s DOUBLE, time_text TEXT, lon DOUBLE, lat DOUBLE, sog DOUBLE,
    cog DOUBLE, name TEXT, type TEXT, length_m DOUBLE, is_report BOOL, line TEXT,
    lon_text TEXT, lat_text TEXT
);
CREATE MACRO parse_number(x) AS coalesce(
    try_cast(x AS DOUBLE),
    try_cast(replace(replace(trim(x::TEXT), ',', '.'), chr(8722), '-') AS DOUBLE)
);
CREATE MACRO get_text(x) AS CASE WHEN trim(x::TEXT) NOT IN (
    '', '#N/A', '#NA', 'N/A', 'n/a', 'NA', 'NULL', 'null', 'NaN', 'nan', '-nan', 'None', '\N'
) THEN x::TEXT END;
CREATE MACRO get_coordinate(geometry, axis) AS CASE WHEN geometry::TEXT NOT LIKE '%EMPTY' THEN
    regexp_replace(geometry::TEXT, '(?i).*point[ zm]*[ (]+([^ ]+) +([^ )]+)[^,]*$', '\' || axis)
END;
CREATE MACRO parse_iso_time(x) AS epoch_us(try_cast(x AS TIMESTAMP)) / 1e6;
CREATE MACRO hash_name(name) AS hash(name) >> 32;
"""

# ISO 8601 in UTC is parsed here. Other timestamps, and MMSIs, are parsed in Python, once for each
# distinct value. Longitude 181 and latitude 91 mean "not available", so they are not errors.
# A generic type up to 27 is a message type. Stations that the log marks as no vessel are dropped.
_STAGE_SQL = r"""
INSERT INTO staged
SELECT
    mmsi_cell::TEXT,
    CASE WHEN NOT starts_with(time_cell, '20') THEN NULL
        WHEN strlen(time_cell) = 19 AND time_cell[17] = ':' THEN parse_iso_time(time_cell)
        WHEN regexp_full_match(time_cell, '.{{10}}[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|\+00(:00)?)?')
        THEN parse_iso_time(time_cell) END AS iso_time_s,
    CASE WHEN iso_time_s IS NULL THEN time_cell END,
    parse_number(lon_cell) AS lon, parse_number(lat_cell) AS lat,
    parse_number(sog_cell), parse_number(cog_cell), name_cell::TEXT,
    coalesce(type_cell::TEXT, CASE WHEN coalesce(parse_number(generic_type_cell) > 27, true)
        THEN generic_type_cell::TEXT END),
    coalesce(nullif(parse_number(length_cell), 0),
        parse_number(bow_cell) + parse_number(stern_cell)),
    CASE WHEN isfinite(lon + lat) THEN true
        ELSE get_text(lon_cell) || get_text(lat_cell) IS NOT NULL END,
    line_cell,
    CASE WHEN lon IS NULL OR lon NOT BETWEEN -180 AND 360 THEN lon_cell::TEXT END,
    CASE WHEN lat IS NULL OR lat NOT BETWEEN -91 AND 91 THEN lat_cell::TEXT END
FROM (SELECT {cells} FROM {batch})
WHERE NOT regexp_matches(
    coalesce(station_cell::TEXT, ''),
    '(?i)station|aton|aids? to|airborne|aircraft|transponder|overboard|pirb'
)
"""
_PARSED_SQL = """
CREATE OR REPLACE TABLE mmsis AS SELECT c0 AS mmsi_text, c1::BIGINT AS mmsi FROM {mmsis};
CREATE OR REPLACE TABLE times AS SELECT c0 AS time_text, c1::DOUBLE AS epoch_s, c2::INT AS error_s
FROM {times};
CREATE OR REPLACE VIEW parsed AS
SELECT
    staged.*, staged.rowid AS row_index, mmsi,
    coalesce(iso_time_s, epoch_s) AS time_s, coalesce(error_s, 0) AS time_error_s,
    CASE WHEN line IS NOT NULL THEN 'line'
        WHEN NOT {is_counted} THEN NULL
        WHEN is_report AND time_s IS NULL THEN 'time'
        WHEN mmsi IS NULL THEN 'mmsi'
        WHEN lon_text IS NOT NULL THEN 'lon'
        WHEN lat_text IS NOT NULL THEN 'lat' END AS invalid_field
FROM staged LEFT JOIN mmsis USING (mmsi_text) LEFT JOIN times USING (time_text)
"""
_INVALID_ROWS_SQL = """
SELECT invalid_field, count(*), arg_min_null(CASE invalid_field
    WHEN 'line' THEN line WHEN 'time' THEN time_text WHEN 'mmsi' THEN mmsi_text
    WHEN 'lon' THEN lon_text WHEN 'lat' THEN lat_text END, row_index)
FROM parsed WHERE {is_counted} OR line IS NOT NULL GROUP BY ALL ORDER BY ALL
"""
# A report without a valid MMSI is kept as MMSI -1, and the position in a malformed row is kept,
# since they still explain a detection. NOAA's negative
# courses are 12-bit values read as signed.
_INSERT_SQL = """
INSERT INTO reports
SELECT
    time_s, coalesce(mmsi, -1), if(lon > 180, lon - 360, lon), lat,
    if(line IS NULL AND sog >= 0 AND sog < 1023 AND sog != 102.3, sog, 'NaN'::DOUBLE),
    CASE WHEN cog >= 0 AND cog < 360 THEN cog WHEN cog >= -204.8 AND cog < -49.65 THEN cog + 409.6
        ELSE 'NaN'::DOUBLE END,
    greatest({time_step_s}, time_error_s), hash_name(name)
FROM parsed
WHERE is_report AND time_s IS NOT NULL AND lon BETWEEN -180 AND 360
    AND lon != 181 AND abs(lat) <= 90 AND (lon != 0 OR lat != 0)
"""
_TIME_STATISTICS_SQL = """
SELECT count(*), min(time_s), max(time_s), list(DISTINCT (time_s - time_error_s)::BIGINT % 3600)
FROM parsed WHERE is_report AND time_s IS NOT NULL
"""
_TAIL_SQL = """
FROM (
    SELECT row_index, mmsi, time_s, lon, lat FROM parsed
    WHERE time_s + mmsi IS NOT NULL AND lon != 181 AND abs(lat) <= 90
    ORDER BY row_index DESC LIMIT {row_count}
) ORDER BY row_index
"""
_LOST_VESSEL_SQL = """
SELECT mmsi FROM parsed WHERE mmsi >= 0 GROUP BY mmsi
HAVING count(invalid_field) >= 3 AND count(time_s + lon + lat) = 0
"""
# 1022 m is the maximum that a message can encode.
_STATIC_DATA_SQL = """
SELECT mmsi, get_text(name), get_text(type),
    if(length_m > 0 AND length_m <= 1022, length_m, NULL), hash_name(name)
FROM (
    SELECT mmsi_text, name, type, length_m, min(rowid) AS row_index
    FROM staged WHERE line IS NULL GROUP BY ALL
) JOIN mmsis USING (mmsi_text) ORDER BY row_index
"""


class TableLoader:
    def __init__(self, table: LogTable, workspace: Workspace) -> None:
        self._table, self._workspace = table, workspace
        self._day_first: bool | None = None
        has_positions = table.expressions.keys() & {"lat", "geometry"}
        self._is_counted = "is_report" if has_positions else "(get_text(mmsi_text) IS NOT NULL)"
        #: Rows by invalid field; None counts the valid rows.
        self._row_counts: Counter[str | None] = Counter()
        self._examples: dict[str | None, str | None] = {}
        self._has_invalid_names = self._has_unreadable_track = False
        self.row_order = RowOrder()
        #: Whether the log is known to lack some vessels' reports, once it is loaded.
        self.has_lost_vessels = False
        #: The first and last report time.
        self.time_range_s: tuple[float, float] | None = None

    def load_batches(self) -> Iterator[list[tuple[Any, ...]]]:
        """Insert the position reports, and yield each batch's rows of MMSI and `StaticRow`.

        Raises:
            BadInputError: If too many rows are invalid, or the date order is ambiguous.
        """
        ambiguous_date = None
        for batch in self._table.batches:
            self._workspace.execute_sql(_STAGE_SQL.format(cells=self._format_cells(), batch=batch))
            time_texts = self._select_distinct("time_text")
            # Ambiguous batches stay staged until a later date determines the order.
            if not (ambiguous_date := self._infer_date_order(time_texts)):
                yield self._flush_staged_rows(time_texts)
        if ambiguous_date:
            raise BadInputError(
                f"{self._table.name}: {ambiguous_date!r} may have its day or its month first; "
                'write dates like 2024-01-31, or add "dd/mm" or "mm/dd" to the column name'
            )
        if self._row_counts.keys() - {None}:
            effect = "a vessel has no valid row, so no ship is called dark"
            description = self._describe_invalid_rows()[0]
            logger.warning(
                "%s; %s", description, effect if self._has_unreadable_track else "they are skipped"
            )
        self.has_lost_vessels = self._check_truncation() or self._has_unreadable_track
        if self._has_invalid_names:
            logger.warning(
                "%s has vessel names that are not UTF-8; save it as UTF-8", self._table.name
            )

    def _check_truncation(self) -> bool:
        """Warn of a truncation, and return whether it may have removed whole tracks."""
        name, row_count = self._table.name, self._row_counts.total()
        evidence = self.row_order.find_truncation_evidence(row_count)
        if not (evidence or self._table.is_truncated):
            return False
        if self.row_order.is_chronological:  # matching checks the log's period anyway
            logger.warning("%s seems to be truncated, so its period may end early", name)
            return False
        logger.warning(
            "%s seems to be truncated, so no ship is called dark: %s",
            name,
            "it ends inside a row"
            if self._table.is_truncated
            else f"{evidence}; if it is complete, sort it by time",
        )
        return True

    def _select_distinct(self, column: str) -> list[str]:
        sql = f"SELECT DISTINCT {column} FROM staged WHERE {column} != '' ORDER BY ALL"
        return [text for (text,) in self._workspace.execute_sql(sql)]

    def _format_cells(self) -> str:
        cells = dict.fromkeys([*COLUMN_ALIASES, "line"], "NULL::TEXT") | self._table.expressions
        if "geometry" in self._table.expressions:
            for axis, field in enumerate(("lon", "lat"), 1):
                coordinate = f"get_coordinate({cells['geometry']}, {axis})"
                cells[field] = f"coalesce({cells[field]}::TEXT, {coordinate})"
        cells["time"] += "::TEXT"
        if "date" in self._table.expressions:
            cells["time"] = f"concat_ws(' ', {cells['date']}, {cells['time']})"
        if "zone" in self._table.expressions:
            cells["time"] = f"concat({cells['time']}, '{ZONE_SEPARATOR}' || {cells['zone']})"
        return ", ".join(f"{expression} AS {field}_cell" for field, expression in cells.items())

    def _infer_date_order(self, time_texts: list[str]) -> str | None:
        """Set `_day_first` from the values or else the header. Return a date left ambiguous."""
        if self._day_first is not None:
            return None
        texts = list(filter(AMBIGUOUS_DATE.match, time_texts))
        as_day_first, as_month_first = (
            [epoch_s for epoch_s, _ in parse_timestamps(texts, order)] for order in (True, False)
        )
        lead = sum(map(isfinite, as_day_first)) - sum(map(isfinite, as_month_first))
        self._day_first = lead > 0 if lead else self._table.day_first
        rows = zip(texts, as_day_first, as_month_first, strict=True)
        ambiguous = (text for text, a, b in rows if abs(a - b) > 0)
        return next(ambiguous, None) if self._day_first is None else None

    def _flush_staged_rows(self, time_texts: list[str]) -> list[tuple[Any, ...]]:
        mmsi_texts = self._select_distinct("mmsi_text")
        mmsis = zip(mmsi_texts, parse_mmsis(mmsi_texts), strict=True)
        times = zip(time_texts, parse_timestamps(time_texts, self._day_first), strict=True)
        valid_mmsis = ((text, mmsi) for text, mmsi in mmsis if mmsi is not None)
        valid_times = ((text, *time) for text, time in times if isfinite(time[0]))
        self._workspace.execute_sql(
            _PARSED_SQL.format(
                is_counted=self._is_counted,
                mmsis=self._workspace.stage_rows("mmsis", valid_mmsis, 2),
                times=self._workspace.stage_rows("times", valid_times, 3),
            )
        )
        self._validate_rows()
        self._workspace.execute_sql(_INSERT_SQL.format(time_step_s=self._inspect_times()))
        static_rows = self._workspace.execute_sql(_STATIC_DATA_SQL)
        tail = self._workspace.connection.execute(
            _TAIL_SQL.format(row_count=MAX_TAIL_ROWS)
        ).fetchnumpy()
        self.row_order.append_batch(tail, (row[0] for row in static_rows))
        self._has_invalid_names |= any("\ufffd" in (row[1] or "") for row in static_rows)
        self._workspace.execute_sql("CREATE OR REPLACE TABLE staged AS FROM staged LIMIT 0")
        return static_rows

    def _inspect_times(self) -> int:
        """Update the time range. Return the step of rounded times, or 0."""
        [(count, *range_s, seconds)] = self._workspace.execute_sql(_TIME_STATISTICS_SQL)
        if not count:
            return 0
        range_s += self.time_range_s or ()
        self.time_range_s = min(range_s), max(range_s)
        steps_s = _TIME_STEPS_S if count >= _MIN_ROWS_FOR_TIME_STEP else ()
        return next((step for step in steps_s if not any(s % step for s in seconds)), 0)

    def _validate_rows(self) -> None:
        sql = _INVALID_ROWS_SQL.format(is_counted=self._is_counted)
        for field, count, example in self._workspace.execute_sql(sql):
            self._row_counts[field] += count
            self._examples.setdefault(field, example)
        total, valid = self._row_counts.total(), self._row_counts[None]
        tolerated = max(self._table.max_invalid_fraction * total, _MIN_TOLERATED_ROWS)
        if total - valid > tolerated or (total and not valid):
            raise BadInputError("; ".join(self._describe_invalid_rows()))
        if valid < total:
            self._has_unreadable_track |= bool(self._workspace.execute_sql(_LOST_VESSEL_SQL))

    def _describe_invalid_rows(self) -> tuple[str, str]:
        """Return the description and the remedy."""
        field = next(field for field, _ in self._row_counts.most_common() if field)
        (label, remedy), text = _FIELD_ERRORS[field], self._examples[field]
        example = f"the {label} {text[:_EXAMPLE_CHARACTERS]!r}" if text else f"no {label}"
        total = self._row_counts.total()
        description = (
            f"{self._table.name}: {total - self._row_counts[None]:,} of {total:,} reports read "
            f"are invalid, such as one with {example}"
        )
        return description, self._table.remedies.get(field, remedy)
