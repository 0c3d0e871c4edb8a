"""Processing a batch on this machine, in a thread pool."""

import threading
from collections.abc import Generator, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed

from sarship.core.concurrency import get_thread_count
from sarship.core.errors import SarshipError
from sarship.core.progress import Progress
from sarship.pipeline.resources import Resources
from sarship.pipeline.stages import ImageryRequest, SceneResult, process_source
from sarship.sources.scene_source import SceneSource

#: An input's index, and its result or error.
type Outcome = tuple[int, SceneResult | Exception]


def wrap_error(source: SceneSource, error: Exception) -> SarshipError:
    """Convert any exception, so that even a bug fails only the input that triggered it."""
    if isinstance(error, SarshipError):
        return error
    wrapped = SarshipError(f"{source.name} could not be searched ({type(error).__name__}: {error})")
    wrapped.__cause__ = error
    return wrapped


def process_locally(
    sources: Mapping[int, SceneSource],
    resources: Resources,
    request: ImageryRequest,
    progress: Progress,
) -> Generator[Outcome]:
    """Yield outcomes in completion order. `progress` receives the fraction of one large scene."""
    is_cancelled = threading.Event()  # by Ctrl-C or another input's error

    def report_progress(description: str, fraction: float) -> None:
        if is_cancelled.is_set():
            raise CancelledError
        progress(description, fraction)

    pool = ThreadPoolExecutor(get_thread_count())
    try:
        indices = {
            pool.submit(process_source, source, resources, request, report_progress): index
            for index, source in sources.items()
        }
        for future in as_completed(indices):
            error = future.exception()
            yield indices.pop(future), error if isinstance(error, Exception) else future.result()
    finally:
        is_cancelled.set()
        pool.shutdown(cancel_futures=True)
