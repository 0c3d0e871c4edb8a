"""`sarship detect`"""

import os
import sys
from pathlib import Path
from time import monotonic
from typing import Annotated, Any

from typer import Argument, Context, Exit, Option

from sarship.cli.options import Aoi, Catalog, MinScore, Model, Overwrite, Units
from sarship.cli.terminal import print_error, print_message, show_progress
from sarship.core.errors import SarshipError

_TERMINAL_WIDTH = 100


def run_detect(
    context: Context,
    inputs: Annotated[
        list[str] | None,
        Argument(
            help="Images, Sentinel-1 products (.zip, .SAFE), directories of them, URLs, STAC "
            "items or product names. Without any, --aoi and --start search a catalogue.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        Option(
            "-o",
            "--output",
            metavar="FILE",
            help=".csv .geojson .gpkg .kml or .json. Default: a table.",
        ),
    ] = None,
    aoi: Aoi = None,
    start: Annotated[
        str | None, Option(metavar="DATE", help="Search a catalogue from this date.")
    ] = None,
    end: Annotated[
        str | None, Option(metavar="DATE", help="Last date of the search. Default: now.")
    ] = None,
    catalog: Catalog = None,
    ais: Annotated[
        list[str] | None,
        Option(metavar="FILE|URL|noaa|dma", help="An AIS log to match; repeatable."),
    ] = None,
    status: Annotated[
        list[str] | None,
        Option(metavar="matched|dark|unknown", help="Keep only these rows; repeatable."),
    ] = None,
    zones: Annotated[
        str | None, Option(metavar="FILE", help="Named polygons, for `zone` and --summary.")
    ] = None,
    structures: Annotated[
        str | None, Option(metavar="FILE|URL", help="Known platforms and turbines, as points.")
    ] = None,
    land: Annotated[
        str, Option(metavar="FILE|none", help="Land polygons, instead of the built-in coastline.")
    ] = "osm",
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="A map and a table that work offline.")
    ] = None,
    summary: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Counts and coverage per input and zone.")
    ] = None,
    undetected: Annotated[
        Path | None, Option(metavar="FILE", help="List the AIS vessels that were not detected.")
    ] = None,
    preview: Annotated[
        Path | None, Option(metavar="FILE.png", help="Draw the detections on the image.")
    ] = None,
    chips: Annotated[
        Path | None, Option(metavar="DIRECTORY", help="An image of each detection.")
    ] = None,
    pol: Annotated[
        list[str] | None,
        Option(metavar="VV,VH", help="Polarisations, or a band index. Default: both, if present."),
    ] = None,
    units: Units = None,
    pixel_size: Annotated[
        float | None, Option(metavar="M", help="In metres, for an image with no georeference.")
    ] = None,
    time: Annotated[
        list[str] | None,
        Option(
            metavar="[PATTERN=]TIME", help="Acquisition time of an export, in UTC; one per input."
        ),
    ] = None,
    model: Model = "default",
    min_score: MinScore = None,
    exhaustive: Annotated[
        bool, Option("--exhaustive", help="Run the model on every tile, without prescreening.")
    ] = False,
    slice: Annotated[int, Option(help="Tile size, in pixels.")] = 800,
    overlap: Annotated[float, Option(help="Fraction of a tile that the next one repeats.")] = 0.2,
    device: Annotated[str, Option(metavar="cpu|cuda", help="Where the network runs.")] = "cpu",
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Process the inputs on a Dask cluster.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Find the ships in radar images."""
    start_s = monotonic()
    # Inference already runs one thread per core; nested pools would oversubscribe them.
    for variable in ("OPENCV_FOR_THREADS_NUM", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    from sarship.outputs.table import format_detections_table, format_summary
    from sarship.pipeline.api import detect

    errors = []

    def record_error(error: SarshipError) -> None:
        errors.append(error)
        print_error(error)

    # Each parameter is a keyword of `detect`.
    keywords: dict[str, Any] = context.params | {"inputs": inputs or None}
    with show_progress() as progress:
        ships = detect(
            **keywords, keep_imagery=False, resume=True, progress=progress, on_error=record_error
        )
    if ships.images:
        if not output:
            max_width = _TERMINAL_WIDTH if sys.stdout.isatty() else None
            print(format_detections_table(ships, max_width=max_width))
        input_count = len(ships.images) + len(errors)
        scope = f" in {len(ships.images)} of {input_count} inputs" if input_count > 1 else ""
        scope += f" with status {' or '.join(status)}" if status else ""
        print_message(
            f"{format_summary(ships, scope)} ({monotonic() - start_s:.1f} s)"
            + (f", wrote {output}" if output else "")
        )
    if errors:
        raise Exit(1)
