"""The position reports and static data of some logs, queried by scene."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sarship.ais.geometry import SearchBox
from sarship.ais.loading import SCHEMA_SQL, TableLoader
from sarship.ais.readers import read_tables, translate_errors
from sarship.ais.schema import REPORT_DTYPE
from sarship.ais.sql import Workspace
from sarship.ais.tables import read_data_frame
from sarship.ais.vessels import StaticRow
from sarship.core.arrays import Array
from sarship.core.errors import BadInputError

MAX_REPORTS = 10**9
MAX_REPORTS_PER_SCENE = 5 * 10**6

# Keeps one report per time step. The step is 10 s at the acquisition, and grows with the time from
# it up to 300 s. The key includes a grid cell, or an outlier or a second vessel with the same MMSI
# could displace a position; the cell is 0.001 degrees within 10 minutes and 0.05 degrees beyond.
_SELECT_SQL = """
SELECT DISTINCT ON (mmsi, step, floor(lon * cells), floor(lat * cells))
    * EXCLUDE (age_s, step, cells), 0 AS position_error_m
FROM (
    SELECT *, abs(time_s - $time_s) AS age_s, if(age_s < 600, 1000, 20) AS cells,
        floor(sign(time_s - $time_s) * (12 * ln(1 + least(age_s, 3600) / 120)
            + greatest(age_s - 3600, 0) / 300)) AS step
    FROM reports
    WHERE time_s BETWEEN $start_s AND $end_s AND lat BETWEEN $south AND $north
        AND abs((lon - $lon + 540) % 360 - 180) <= $half_width_deg
)
ORDER BY time_s, mmsi, lon, lat, sog_kn, cog_deg LIMIT $limit
"""


class LogExtent(NamedTuple):
    """The period of one log, and whether whole tracks may be missing from it."""

    first_s: float
    last_s: float
    has_lost_vessels: bool
    #: See `RowOrder.max_silent_fraction`.
    max_silent_fraction: float


class ReportStore:
    """Loads (display name, path or DataFrame) pairs. Queries may run concurrently."""

    def __init__(
        self, sources: Iterable[tuple[str, Any]], is_cancelled: Callable[[], bool] = bool
    ) -> None:
        self._workspace = workspace = Workspace()
        workspace.connection.execute(SCHEMA_SQL)
        #: The distinct static data of each MMSI, as an ordered set.
        self.static_rows: defaultdict[int, dict[StaticRow, None]] = defaultdict(dict)
        #: The logs that have a position report.
        self.logs: list[LogExtent] = []
        for name, source in sources:
            for table in (
                read_tables(source, name, workspace)
                if isinstance(source, Path)
                else [read_data_frame(source, name, workspace)]
            ):
                with translate_errors(table.name):
                    self._load_table(TableLoader(table, workspace), is_cancelled)

    def _load_table(self, loader: TableLoader, is_cancelled: Callable[[], bool]) -> None:
        for static_rows in loader.load_batches():
            for row in static_rows:
                self.static_rows[row[0]][row[1:]] = None
            [(count,)] = self._workspace.execute_sql("SELECT count(*) FROM reports")
            if count > MAX_REPORTS:
                raise BadInputError(
                    f"the AIS logs hold over {MAX_REPORTS:,} reports; give fewer days"
                )
            if is_cancelled():
                raise CancelledError
        if loader.time_range_s:
            fraction = loader.row_order.max_silent_fraction
            self.logs.append(LogExtent(*loader.time_range_s, loader.has_lost_vessels, fraction))

    def query_reports(self, parameters: dict[str, float]) -> Array:
        with self._workspace.connection.cursor() as cursor:
            cursor.execute(_SELECT_SQL, parameters | {"limit": MAX_REPORTS_PER_SCENE + 1})
            return np.asarray(np.rec.fromarrays([*cursor.fetchnumpy().values()], REPORT_DTYPE))


def select_reports(
    stores: Sequence[ReportStore], box: SearchBox, start_s: float, end_s: float, time_s: float
) -> Array:
    """Return the reports in a box and an interval, downsampled with distance from `time_s`."""
    values = box._asdict() | {"start_s": start_s, "end_s": end_s, "time_s": time_s}
    parameters = {name: float(value) for name, value in values.items()}
    reports = np.concatenate([store.query_reports(parameters) for store in stores])
    if len(reports) > MAX_REPORTS_PER_SCENE:
        raise BadInputError(
            f"over {MAX_REPORTS_PER_SCENE:,} distinct AIS reports lie around one scene; "
            "search a part of it with --aoi"
        )
    return reports
