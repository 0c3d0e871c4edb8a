"""Processing a batch: stored results first, then the other inputs on an executor."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing

from sarship.core.progress import Progress, logger
from sarship.pipeline.dask_executor import process_on_cluster
from sarship.pipeline.inputs import ErrorCallback
from sarship.pipeline.local_executor import process_locally, wrap_error
from sarship.pipeline.resources import Resources
from sarship.pipeline.result_store import ResultStore
from sarship.pipeline.stages import ImageryLevel, ImageryRequest, SceneResult
from sarship.sources.scene_source import SceneSource

_MAX_ASSUMPTION_REPEATS = 3


def process_batch(
    sources: Sequence[SceneSource],
    resources: Resources,
    level: ImageryLevel,
    store: ResultStore | None,
    scheduler: str | None,
    progress: Progress,
    on_error: ErrorCallback | None,
) -> list[SceneResult]:
    """Return the results in input order, without those of failed inputs."""
    keys = [store.compute_key(source) if store else None for source in sources]
    results = _load_stored_results(store, keys, level) if store else {}
    pending = {index: source for index, source in enumerate(sources) if index not in results}
    if not pending:
        return list(results.values())
    finished_count = len(results)

    def report_progress(description: str, fraction: float) -> None:
        progress(description, min((finished_count + fraction) / len(sources), 1))

    request = ImageryRequest(level, len(sources), is_stored=store is not None)
    if scheduler:
        resources.load_all()
        outcomes = process_on_cluster(pending, resources.config, request, scheduler)
    else:
        resources.start_loading()
        outcomes = process_locally(pending, resources, request, report_progress)
    assumption_counts = Counter[str]()
    with closing(outcomes):
        for index, outcome in outcomes:
            resources.load_all()  # an invalid model or AIS log ends the run, not just one input
            if isinstance(outcome, SceneResult):
                _log_assumptions(outcome, assumption_counts)
                if store and not outcome.is_provisional:
                    store.save_result(keys[index], outcome)
                results[index] = outcome.limit_imagery(level)
            elif on_error:
                on_error(wrap_error(sources[index], outcome))
            else:
                raise outcome
            finished_count += 1
            report_progress("Searching", 0)
    if store:
        store.compact_file(keys)
    for assumption, count in assumption_counts.items():
        if count > _MAX_ASSUMPTION_REPEATS:
            logger.info("%d inputs in all: %s", count, assumption)
    return [results[index] for index in sorted(results)]


def _log_assumptions(result: SceneResult, counts: Counter[str]) -> None:
    counts.update(result.assumptions)
    for assumption in result.assumptions:
        if counts[assumption] <= _MAX_ASSUMPTION_REPEATS:
            logger.info("%s: %s", result.image.source, assumption)


def _load_stored_results(
    store: ResultStore, keys: Sequence[str | None], level: ImageryLevel
) -> dict[int, SceneResult]:
    results = {
        index: result for index, key in enumerate(keys) if (result := store.load_result(key, level))
    }
    if results:
        logger.info("Skipping %d of %d inputs, found in %s", len(results), len(keys), store.path)
    return results
