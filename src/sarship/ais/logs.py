"""AIS logs, loaded once and matched against any number of scenes."""

import os
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from datetime import UTC, date, datetime
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sarship.ais.geometry import Footprint
from sarship.ais.providers import PROVIDER_URLS, download_daily_log
from sarship.core.arrays import Bools, Floats
from sarship.core.boxes import get_centres_xy
from sarship.core.errors import BadInputError, MissingInputError, OptionError
from sarship.core.records import Detection, UndetectedVessel
from sarship.geo.georeference import Georeference
from sarship.sources.scene_source import compute_path_fingerprint
from sarship.sources.urls import is_url, redact_url

if TYPE_CHECKING:
    from sarship.ais.store import ReportStore

#: A path, a URL, "noaa", "dma", a DataFrame or an Arrow table.
type AisInput = Any


class MatchResult(NamedTuple):
    detections: list[Detection]
    undetected: list[UndetectedVessel]
    #: Whether a provider has not published a day yet, so that a later run may differ.
    is_provisional: bool


def is_table(value: object) -> bool:
    return hasattr(value, "__arrow_c_stream__")


def list_local_files(inputs: Sequence[AisInput]) -> list[Path]:
    return [Path(x) for x in inputs if not (is_table(x) or _is_provider(x) or is_url(x))]


def describe_input(value: AisInput) -> str:
    """Return a name that shows no directory and no credentials."""
    if is_table(value):
        return f"the AIS {type(value).__name__}"
    return redact_url(value) if is_url(value) else Path(value).name


def compute_input_fingerprint(value: AisInput) -> str:
    """Return a text that changes with the input's content. A URL is downloaded or revalidated."""
    if is_table(value):
        from sarship.ais.tables import hash_data_frame

        return hash_data_frame(value, describe_input(value))
    return value if _is_provider(value) else compute_path_fingerprint(_resolve_path(value))


def _is_provider(value: AisInput) -> bool:
    return isinstance(value, str) and value.lower() in PROVIDER_URLS


def _resolve_path(value: AisInput) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise OptionError(f"ais must be a path, a URL or a DataFrame, not {type(value).__name__}")
    if is_url(value):
        from sarship.sources.download import download_to_cache

        return download_to_cache(str(value))
    if not os.path.exists(value):  # noqa: PTH110
        raise MissingInputError(f"the AIS log {value} does not exist; check the path")
    return Path(value)


class AisLogs:
    """Position reports and static data, loaded in a background thread. Methods are thread-safe.

    Raises:
        MissingInputError: If a path or a URL does not exist.
    """

    def __init__(self, inputs: Sequence[AisInput]) -> None:
        self._providers = list(dict.fromkeys(x.lower() for x in inputs if _is_provider(x)))
        tables = [(describe_input(x), x) for x in inputs if is_table(x)]
        files = {
            _resolve_path(x): redact_url(x) if is_url(x) else str(x)
            for x in inputs
            if not (is_table(x) or _is_provider(x))
        }
        sources = [*tables, *((name, path) for path, name in files.items())]
        self._stores: Future[list[ReportStore]] = Future()
        cancelled = threading.Event()
        arguments = sources, bool(self._providers), cancelled, self._stores
        thread = threading.Thread(target=_load_in_background, args=arguments, daemon=True)
        thread.start()
        weakref.finalize(self, _cancel_loading, thread, cancelled)
        # A pass at midnight needs two days.
        self._load_day = lru_cache(2 * len(self._providers))(_load_daily_log)
        self._provider_lock = threading.Lock()

    def wait_until_loaded(self) -> list[ReportStore]:
        """Return the stores of the files and tables.

        Raises:
            BadInputError: If a log is invalid, or no log has a position report.
        """
        return self._stores.result()

    def match_detections(
        self,
        detections: Sequence[Detection],
        georeference: Georeference,
        bounds_xyxy: tuple[int, int, int, int],
        compute_searched_mask: Callable[[Floats], Bools],
        source: str,
    ) -> MatchResult:
        """Set the AIS fields of the detections, and list the undetected vessels.

        Args:
            detections: The detections of one scene.
            georeference: The scene's georeference, which must provide times.
            bounds_xyxy: The part of the scene that was read, in pixels.
            compute_searched_mask: Tests (n, 2) pixel positions within the bounds.
            source: The scene's display name.
        """
        from sarship.ais.coverage import MAX_REPORT_AGE_S
        from sarship.ais.matching import match_scene
        from sarship.ais.traffic import SceneQuery

        footprint = Footprint(georeference, bounds_xyxy)
        times_s = footprint.start_s - MAX_REPORT_AGE_S, footprint.end_s + MAX_REPORT_AGE_S
        days = sorted({datetime.fromtimestamp(time_s, UTC).date() for time_s in times_s})
        with self._provider_lock:
            daily_stores = [self._load_day(name, day) for name in self._providers for day in days]
        stores = [*self.wait_until_loaded(), *filter(None, daily_stores)]
        is_provisional = None in daily_stores
        xy = get_centres_xy(np.reshape([row.xyxy for row in detections], (-1, 4)))
        lonlat = footprint.convert_to_lonlat(xy) if len(xy) else xy
        query = SceneQuery(source, detections, lonlat, footprint, compute_searched_mask, stores)
        return MatchResult(*match_scene(query, is_provisional), is_provisional)


def _load_in_background(
    sources: list[tuple[str, AisInput]],
    has_providers: bool,
    cancelled: threading.Event,
    result: Future[list[ReportStore]],
) -> None:
    try:
        from sarship.ais.store import ReportStore

        store = ReportStore(sources, cancelled.is_set)
        if not store.logs and not has_providers:
            names = ", ".join(name for name, _ in sources)
            raise BadInputError(f"no vessel has a position in {names}; give a log of AIS positions")
        for module in ("pyais", "sarship.ais.matching"):  # while the scene is being read
            import_module(module)
        result.set_result([store])
    except Exception as error:
        result.set_exception(error)


def _cancel_loading(thread: threading.Thread, cancelled: threading.Event) -> None:
    """Stop after the current batch, so that the interpreter does not exit during a query."""
    cancelled.set()
    if thread is not threading.current_thread():
        thread.join()


def _load_daily_log(provider: str, day: date) -> ReportStore | None:
    from sarship.ais.store import ReportStore

    path = download_daily_log(provider, day)
    return ReportStore([(str(path), path)]) if path else None
