"""A private DuckDB database with a temporary directory for staging files and spilled data."""

import csv
import glob
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import duckdb

from sarship.core.concurrency import get_thread_count

_MAX_THREADS = 4  # each allocates tens of megabytes of buffers
_MEMORY_LIMIT = "512MB"


class Workspace:
    def __init__(self) -> None:
        self._temporary_directory = tempfile.TemporaryDirectory(
            prefix="sarship-ais-", ignore_cleanup_errors=True
        )
        self.directory = Path(self._temporary_directory.name)
        self.connection = duckdb.connect(
            config={
                # DuckDB would otherwise download extensions on demand.
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "memory_limit": _MEMORY_LIMIT,
                "temp_directory": str(self.directory),
                "threads": min(get_thread_count(), _MAX_THREADS),
            }
        )
        self.connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")

    def execute_sql(self, sql: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql).fetchall()

    def stage_rows(self, name: str, rows: Iterable[Sequence[object]], column_count: int) -> str:
        """Write `rows` to a file, and return a table expression of text columns c0, c1, ..."""
        path = self.directory / f"{name}.csv"
        with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
            csv.writer(file).writerows(rows)
        return format_csv_scan(path, column_count, "delim = ',', allow_quoted_nulls = false")


def quote_literal(text: str) -> str:
    return str(duckdb.ConstantExpression(text))


def quote_path(path: Path) -> str:
    return quote_literal(glob.escape(path.absolute().as_posix()))


def format_csv_scan(path: Path, column_count: int, options: str) -> str:
    columns = ", ".join(f"c{index}: 'VARCHAR'" for index in range(column_count))
    return (
        f"read_csv({quote_path(path)}, columns = {{{columns}}}, auto_detect = false, "
        f"""header = false, hive_partitioning = false, quote = '"', escape = '"', {options})"""
    )
