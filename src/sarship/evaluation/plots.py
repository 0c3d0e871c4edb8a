"""Precision-recall and F1 curves, and the errors as contact sheets and as a table."""

import csv
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure

from sarship.core import boxes
from sarship.core.arrays import Array
from sarship.core.files import write_atomically
from sarship.core.text import escape_control_characters, escape_spreadsheet_formula
from sarship.evaluation.evaluator import DetectionError, Evaluation
from sarship.outputs.imagery import stretch_contrast
from sarship.readers.opening import open_scene

_COLUMN_COUNT, _ROWS_PER_KIND = 10, 4
_CELL_PX, _CAPTION_PX, _TITLE_PX, _GAP_PX = 160, 18, 30, 4
_MIN_CHIP_PX = 80
_ANNOTATION_BGR, _PREDICTION_BGR = (255, 208, 53), (0, 176, 255)
_TITLES = {
    "false_negative": "False negatives, largest first",
    "false_positive": "False positives, highest score first",
}


def draw_curves(evaluation: Evaluation, path: Path) -> None:
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    steps = np.linspace(0, 1, 101)
    for name, images in {"all": list(evaluation.results), **evaluation.subsets}.items():
        ranking = evaluation.rank_predictions(images)
        precision = ranking.compute_precision_curves(evaluation.max_per_image)[0]
        left.plot(steps, precision, label=f"{name}, AP {precision.mean():.3f}")
        right.plot(steps, [ranking.count_matches(step).f1 for step in steps], label=name)
    threshold = evaluation.min_score
    right.axvline(threshold, color="grey", linestyle=":", label=f"threshold {threshold:g}")
    criterion = f"within {evaluation.radius_px:g} px" if evaluation.radius_px else "at IoU 0.5"
    for axes, (x, y) in ((left, ("Recall", "Precision")), (right, ("Minimum score", "F1"))):
        axes.set(xlabel=x, ylabel=f"{y} {criterion}", xlim=(0, 1), ylim=(0, 1.02))
        axes.grid(alpha=0.3)
        axes.legend(loc="lower left")
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=100)


def write_error_table(errors: Sequence[DetectionError], path: Path) -> None:
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(("kind", "image", "x_min", "y_min", "x_max", "y_max", "score"))
        for kind, image, xyxy, score in errors:
            name = escape_spreadsheet_formula(image.path.name)
            writer.writerow((kind, name, *xyxy.round(2).tolist(), score and round(score, 4)))


def draw_contact_sheet(
    evaluation: Evaluation, errors: Sequence[DetectionError], path: Path
) -> None:
    """Draw a chip of each of the most severe errors, with its annotations and predictions."""
    width_px = _COLUMN_COUNT * (_CELL_PX + _GAP_PX)
    strips = []
    for kind, title in _TITLES.items():
        ranked = sorted((e for e in errors if e.kind == kind), key=_get_severity, reverse=True)
        selected = ranked[: _COLUMN_COUNT * _ROWS_PER_KIND]
        text = f"{title}: {len(selected)} of {len(ranked)} (annotations blue, predictions orange)"
        strips.append(_draw_text(text, _TITLE_PX, width_px))
        for row in batched(selected, _COLUMN_COUNT):
            strip = np.hstack([_draw_cell(evaluation, error) for error in row])
            strips.append(_pad_right(strip, width_px))
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(cv2.imencode(".png", np.vstack(strips))[1])


def _get_severity(error: DetectionError) -> float:
    return float(boxes.compute_areas(error.xyxy)) if error.score is None else error.score


def _draw_cell(evaluation: Evaluation, error: DetectionError) -> Array:
    side_px = max(round(1.6 * boxes.get_sizes_wh(error.xyxy).max()), _MIN_CHIP_PX)
    origin = np.tile(np.rint(boxes.get_centres_xy(error.xyxy) - side_px / 2), 2)
    scale = _CELL_PX / side_px
    cell = np.zeros((_CELL_PX, _CELL_PX), np.uint8)
    with open_scene(error.image.path) as scene:
        window = boxes.clip_boxes(
            origin + np.array([0, 0, side_px, side_px]), scene.metadata.height, scene.metadata.width
        )
        left, top, right, bottom = window.astype(int).tolist()
        x0, y0, x1, y1 = np.rint((window - origin) * scale).astype(int).tolist()
        if boxes.compute_areas(window) and x1 > x0 and y1 > y0:
            samples = scene.read_window(slice(top, bottom), slice(left, right))
            amplitude = np.nan_to_num(scene.convert_to_amplitude(samples, top, left)[0])
            chip = stretch_contrast(amplitude, scene.metadata.radiometry)
            cell[y0:y1, x0:x1] = cv2.resize(chip, (x1 - x0, y1 - y0), interpolation=cv2.INTER_AREA)
    cell = cv2.cvtColor(cell, cv2.COLOR_GRAY2BGR)
    predictions = evaluation.results[error.image].predictions
    kept = predictions[predictions.scores >= evaluation.min_score]
    for box_set, colour in ((error.image.ships, _ANNOTATION_BGR), (kept, _PREDICTION_BGR)):
        corners = np.clip((box_set.xyxy - origin) * scale, -2, _CELL_PX + 2).astype(int).tolist()
        for box in corners:
            cv2.rectangle(cell, box[:2], box[2:], colour)
    caption = escape_control_characters(error.image.path.stem)[-18:]
    caption += "" if error.score is None else f", {error.score:.2f}"
    return _pad_right(
        np.vstack([cell, _draw_text(caption, _CAPTION_PX, _CELL_PX)]), _CELL_PX + _GAP_PX
    )


def _draw_text(text: str, height_px: int, width_px: int) -> Array:
    strip = np.full((height_px, width_px, 3), 255, np.uint8)
    origin_xy, scale = (2, round(0.72 * height_px)), height_px / 45
    cv2.putText(strip, text, origin_xy, cv2.FONT_HERSHEY_SIMPLEX, scale, (0, 0, 0), 1, cv2.LINE_AA)
    return strip


def _pad_right(image: Array, width_px: int) -> Array:
    return np.pad(image, ((0, 0), (0, width_px - image.shape[1]), (0, 0)), constant_values=255)
