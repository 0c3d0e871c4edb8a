"""The training loop: seeded, budgeted, and resumed from its last checkpoint."""

import time
from pathlib import Path

from matplotlib.figure import Figure

from sarship.core.files import check_writable, remove_temporary_files, write_atomically
from sarship.core.progress import Progress, ignore_progress, logger
from sarship.inference.model_config import NetworkConfig
from sarship.inference.model_loading import RUN_MODEL_NAME
from sarship.training.checkpoint import FILE_NAME, RunState
from sarship.training.data import TrainingData
from sarship.training.export import export_run
from sarship.training.recipes import Recipe
from sarship.training.trainer import Trainer

_SAVE_EVERY_S = 15.0
_VALIDATIONS = 10
# Validation and checkpoints are deferred while they would exceed this fraction of the time.
_OVERHEAD_FRACTION = 0.1


def train_network(
    data: TrainingData,
    run: Path,
    *,
    model: str,
    network: NetworkConfig,
    recipe: Recipe,
    workers: int = 0,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> RunState:
    """Train into the directory `run`, resuming from its checkpoint if it has one."""
    check_writable(run / FILE_NAME, overwrite=True)
    trainer = Trainer(RunState(model, network, recipe, data.compute_summary()), data)
    is_main_process = trainer.accelerator.is_main_process
    logger.disabled = not is_main_process
    if (run / FILE_NAME).exists() and not overwrite:
        trainer.restore_checkpoint(run)
        logger.info(
            "Resuming at step %d (%.0f%%)", trainer.state.step, 100 * trainer.state.progress
        )
    else:
        check_writable(run / RUN_MODEL_NAME, overwrite=overwrite)
        trainer.load_initial_weights()
    if trainer.state.progress < 1:
        if is_main_process:
            remove_temporary_files(run)
            (run / RUN_MODEL_NAME).unlink(missing_ok=True)  # it is stale
        _run_steps(trainer, run, workers, progress if is_main_process else ignore_progress)
    if is_main_process and not (run / RUN_MODEL_NAME).exists():
        export_run(run, run / RUN_MODEL_NAME)
    return trainer.state


def _run_steps(trainer: Trainer, run: Path, workers: int, progress: Progress) -> None:
    state = trainer.state
    next_save_s = next_validation_s = 0.0
    batches, was_weak = trainer.iterate_batches(workers), trainer.uses_weak_augmentation
    while state.progress < 1:
        started, stage = time.monotonic(), int(state.progress * _VALIDATIONS)
        if trainer.uses_weak_augmentation != was_weak:
            batches, was_weak = trainer.iterate_batches(workers), trainer.uses_weak_augmentation
        batch = next(batches)
        loss = trainer.train_step(batch)
        trainer.update_progress(batch.crop_count, time.monotonic() - started)
        progress(f"Training, loss {loss:.2f}", state.progress)
        if not trainer.accelerator.is_main_process:
            continue
        done, started = state.progress >= 1, time.monotonic()
        if done or (
            int(state.progress * _VALIDATIONS) > stage and state.seconds > next_validation_s
        ):
            trainer.run_validation()
            plot_history(state.history, run / "curves.png")
            next_validation_s = state.seconds + (time.monotonic() - started) / _OVERHEAD_FRACTION
        if done or state.seconds > next_save_s:
            started = time.monotonic()
            trainer.build_checkpoint().save_file(run / FILE_NAME)
            saving_s = time.monotonic() - started
            next_save_s = state.seconds + max(_SAVE_EVERY_S, saving_s / _OVERHEAD_FRACTION)


def plot_history(history: list[dict[str, float]], path: Path) -> None:
    figure = Figure(figsize=(11, 4), layout="constrained")
    loss_axes, ap_axes = figure.subplots(1, 2)
    minutes = [entry["seconds"] / 60 for entry in history]
    loss_axes.plot(minutes, [entry["loss"] for entry in history], "o-")
    loss_axes.set(xlabel="Minutes", ylabel="Training loss")
    ap_axes.set(xlabel="Minutes", ylabel="AP on validation data", ylim=(0, 1))
    names = [name for name in history[0] if name.endswith((" ap50", " ap"))]
    for index, name in enumerate(names):
        style = f"C{index // 2}o{'--' if index % 2 else '-'}"
        ap_axes.plot(minutes, [entry[name] for entry in history], style, label=name)
    if names:
        for text in ap_axes.legend(loc="lower right", ncols=len(names) // 2, fontsize=8).texts:
            text.set_parse_math(False)
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=100)
