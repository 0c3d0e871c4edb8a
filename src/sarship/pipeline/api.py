"""`sarship.detect`: resolve the inputs, process them, analyse the results and write them."""

from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from sarship.core.errors import OptionError
from sarship.core.progress import Progress, ignore_progress
from sarship.outputs.detections import Detections
from sarship.pipeline.aggregation import Aggregator
from sarship.pipeline.batch import process_batch
from sarship.pipeline.config import DetectionConfig
from sarship.pipeline.inputs import (
    ErrorCallback,
    Inputs,
    Times,
    assign_times,
    build_query,
    resolve_inputs,
)
from sarship.pipeline.output_files import File, OutputFiles
from sarship.pipeline.resources import Resources
from sarship.pipeline.result_store import ResultStore
from sarship.pipeline.stages import ImageryLevel
from sarship.sources.scene_source import SceneSource


def detect(
    inputs: Inputs | None = None,
    *,
    start: str | date | None = None,
    end: str | date | None = None,
    catalog: str | None = None,
    time: Times | None = None,
    transform: Any = None,
    crs: Any = None,
    structures: File | None = None,
    zones: Any = None,
    status: str | Iterable[str] | None = None,
    output: File | None = None,
    undetected: File | None = None,
    summary: File | None = None,
    report: File | None = None,
    preview: File | None = None,
    chips: File | None = None,
    overwrite: bool = False,
    keep_imagery: bool = True,
    scheduler: str | None = None,
    resume: File | bool | None = None,
    progress: Progress = ignore_progress,
    on_error: ErrorCallback | None = None,
    **options: Any,
) -> Detections:
    """Find the ships in SAR images, or in the scenes that a catalogue has of an area.

    Args:
        inputs: One or several paths, URLs, product names, results of `search`, NumPy arrays,
            xarray objects or open rasterio datasets. None searches a catalogue for `aoi`.
        start: First date or time of the catalogue search.
        end: Last date or time of the catalogue search. None means now.
        catalog: A catalogue's name or URL, for the search or for product names.
        time: Acquisition time of an exported image, in UTC unless it has an offset. For several
            inputs, a sequence in input order, or a mapping from name patterns to times.
        transform: Affine transform of NumPy inputs. Requires `crs`.
        crs: Coordinate reference system of NumPy inputs.
        structures: A vector file or CSV of known platforms and turbines, or its URL.
        zones: Named polygons, as a vector file or an object with `__geo_interface__`.
        status: Keep only the rows with this `ais_status`, or with one of several.
        output: A file for the detections, as `Detections.write` takes it.
        undetected: A file for the AIS vessels that were not detected.
        summary: A .csv file for the counts and coverage per input and zone.
        report: An .html file with a map and a table.
        preview: A .png or .jpg file in which to draw the detections.
        chips: A directory for an image of each detection.
        overwrite: Whether these outputs may replace existing files.
        keep_imagery: Whether to keep chips in the result even if no output needs them.
        scheduler: The address of a Dask scheduler, whose workers then process the inputs.
        resume: A progress file. Inputs that it already holds, unchanged and with the same
            options, are not processed again. True keeps it beside the first output, unless
            the only input is local.
        progress: Called periodically with a description and the completed fraction.
        on_error: Called with each failed input's error, while the others continue. If None,
            the error is raised. Nothing is written if every input fails.
        **options: The fields of `DetectionConfig`: aoi, ais, land, pol, units, pixel_size, model,
            device, min_score, exhaustive, slice and overlap.

    Raises:
        SarshipError: An input, an option or an output path is invalid, or a search is empty.
    """
    config = DetectionConfig.from_options(**options)
    if undetected and not config.ais:
        raise OptionError("--undetected lists vessels from an AIS log; add --ais")
    query = build_query(inputs is not None, config.aoi, start, end, catalog)
    resources = Resources(config)
    aggregator = Aggregator(resources, structures, zones, status)
    paths = {"output": output, "undetected": undetected, "summary": summary}
    files = OutputFiles(paths | {"report": report, "preview": preview, "chips": chips}, overwrite)
    if query:
        sources = query.search_sources()
    else:
        sources = resolve_inputs(inputs, transform, crs, catalog, on_error)
    sources = assign_times(sources, time)
    store = _open_store(resume, files, sources, config)
    if store and query:
        files.allow_updates(store, [query, config.describe_options(), aggregator.settings])
    files.check_paths(sources, [*config.list_files(), *aggregator.files])
    if files.needs_backdrop:
        level = ImageryLevel.BACKDROP
    else:
        level = ImageryLevel.CHIPS if chips or keep_imagery else ImageryLevel.NONE
    results = process_batch(sources, resources, level, store, scheduler, progress, on_error)
    ships = aggregator.aggregate_results(results)
    if results:
        files.write_files(ships)
    return ships


def _open_store(
    resume: File | bool | None,
    files: OutputFiles,
    sources: Sequence[SceneSource],
    config: DetectionConfig,
) -> ResultStore | None:
    if resume is True:
        is_worth_storing = len(sources) > 1 or any(source.is_remote for source in sources)
        resume = files.default_progress_path if is_worth_storing else None
    return ResultStore(Path(resume), config) if resume else None
