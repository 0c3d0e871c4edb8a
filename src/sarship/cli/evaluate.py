"""`sarship evaluate`"""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from sarship.cli.options import ByScene, Dataset, Json, Model, Overwrite, Pol
from sarship.cli.terminal import require_train_extra, show_progress
from sarship.core.errors import OptionError
from sarship.core.files import check_writable, write_atomically
from sarship.outputs.table import format_table

if TYPE_CHECKING:
    from sarship.evaluation.evaluator import Evaluation

_FORMAT_VERSION = 1
_METRICS_FILE, _CURVES_FILE, _ERRORS_FILE = "figures.json", "curves.png", "errors.csv"
_SHEET_FILES = {
    None: "mistakes.png",
    "inshore": "mistakes-inshore.png",
    "offshore": "mistakes-offshore.png",
}
_OVERALL_METRICS = ("min_score", "radius_px", "parameters", "gflops", "images_per_second")
_SCENE_METRICS = ("ships", "tp", "fp", "fn", "precision", "recall", "f1", "false_alarm_rate")


def run_evaluate(
    dataset: Dataset,
    model: Model = "default",
    results: Annotated[
        Path | None, Option(metavar="FILE.json", help="Score these COCO results, not a model.")
    ] = None,
    split: Annotated[
        Literal["test", "validation", "train"] | None,
        Option(help="Default: test, or all images of a dataset without splits."),
    ] = None,
    match: Annotated[
        Literal["iou", "distance"], Option(help="Match boxes by IoU, or centres by distance.")
    ] = "iou",
    radius: Annotated[
        float | None, Option(metavar="PIXELS", help="For --match distance. Default: 200 m.")
    ] = None,
    min_score: Annotated[
        float | None,
        Option(metavar="X", help="Threshold of all metrics but the APs. Default: the model's."),
    ] = None,
    pol: Pol = None,
    pixel_size: Annotated[
        float | None, Option(metavar="METRES", help="Of images without a georeference.")
    ] = None,
    exhaustive: Annotated[bool, Option("--exhaustive", help="Skip prescreening.")] = False,
    by_scene: ByScene = False,
    whole_scenes: Annotated[
        bool, Option("--whole-scenes", help="Search LS-SSDD's whole scenes, not its tiles.")
    ] = False,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="DIR", help="For metrics, curves and errors.")
    ] = None,
    as_json: Json = False,
    overwrite: Overwrite = False,
) -> None:
    """Score a model on a dataset's test or validation split."""
    if results and (model != "default" or pol or exhaustive):
        raise OptionError("--results runs no model; leave out --model, --pol and --exhaustive")
    if radius is not None and match != "distance":
        raise OptionError("--radius needs --match distance")
    for flag, value in (("--radius", radius), ("--pixel-size", pixel_size)):
        if value is not None and not 0 < value < math.inf:
            raise OptionError(f"{flag} must be a positive number, not {value:g}")
    if output:
        for name in (_METRICS_FILE, _CURVES_FILE, _ERRORS_FILE, *_SHEET_FILES.values()):
            check_writable(output / name, overwrite=overwrite)
        with require_train_extra():
            import matplotlib  # noqa: F401 (fail before the search)
    from sarship.datasets.layouts import open_dataset
    from sarship.datasets.splits import select_split
    from sarship.evaluation import evaluator

    whole = open_dataset(dataset, by_scene=by_scene, whole_scenes=whole_scenes)
    split_name, selected = select_split(whole, split)
    if match == "distance":
        radius = radius or evaluator.compute_match_radius_px(selected, pixel_size)
    if results:
        evaluation = evaluator.evaluate_results(selected, results, min_score)
    else:
        options = {"pol": pol, "pixel_size": pixel_size, "exhaustive": exhaustive}
        with show_progress() as progress:
            evaluation = evaluator.evaluate_model(selected, model, min_score, progress, **options)
    evaluation = replace(evaluation, radius_px=radius)
    metrics = evaluation.compute_metrics()
    header = {"format_version": _FORMAT_VERSION, "split": split_name, "match": match}
    document = json.dumps(header | metrics, indent=2)
    if as_json:
        print(document)
    else:
        print(_format_metrics(metrics, split_name))
        if metrics["scenes"] and (whole_scenes or radius):
            print(f"\n{_format_scenes(metrics['scenes'])}")
    if output:
        _write_files(evaluation, document, output)


def _write_files(evaluation: Evaluation, document: str, directory: Path) -> None:
    from sarship.evaluation import plots

    with write_atomically(directory / _METRICS_FILE) as temporary_path:
        temporary_path.write_text(document + "\n")
    plots.draw_curves(evaluation, directory / _CURVES_FILE)
    errors = list(evaluation.find_errors())
    plots.write_error_table(errors, directory / _ERRORS_FILE)
    for subset, images in [(None, list(evaluation.results)), *evaluation.subsets.items()]:
        members = set(images)
        selected = [error for error in errors if error.image in members]
        plots.draw_contact_sheet(evaluation, selected, directory / _SHEET_FILES[subset])


def _format_metrics(metrics: dict[str, Any], split_name: str) -> str:
    nested = {name: value for name, value in metrics.items() if isinstance(value, dict)}
    columns = {split_name: metrics} | {name: nested[name] for name in nested if name != "scenes"}
    names = [name for name in metrics if name not in (*_OVERALL_METRICS, *nested)]
    names += [name for name in _OVERALL_METRICS if name in metrics]
    rows = [[name, *(_format_value(c.get(name)) for c in columns.values())] for name in names]
    return format_table(["", *columns], rows)


def _format_scenes(scenes: dict[str, dict[str, Any]]) -> str:
    rows = [
        [scene, *(_format_value(metrics[name]) for name in _SCENE_METRICS)]
        for scene, metrics in scenes.items()
    ]
    return format_table(["scene", *_SCENE_METRICS], rows)


def _format_value(value: object) -> object:
    return f"{value:.3f}" if isinstance(value, float) else value
