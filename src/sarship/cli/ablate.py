"""`sarship ablate`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from sarship.cli import training_options as shared
from sarship.cli.options import ByScene, Dataset
from sarship.cli.terminal import require_train_extra, show_progress
from sarship.training.recipes import get_recipe


def run_ablate(
    dataset: Dataset,
    output: Annotated[Path, Option("-o", "--output", metavar="DIR", help="For runs and tables.")],
    model: shared.NetworkName = "br-yolo",
    variant: Annotated[
        list[str] | None,
        Option(help="baseline, or modules such as br+ca; repeatable. Unset: none, each, all."),
    ] = None,
    seeds: Annotated[str, Option(help="Each variant trains once per seed.")] = "0,1,2",
    baseline_seeds: Annotated[str | None, Option(help="Unset: as --seeds.")] = None,
    recipe_name: shared.RecipeName = "ours",
    epochs: shared.Epochs = None,
    minutes: shared.Minutes = None,
    batch: shared.BatchSize = None,
    width: shared.Width = None,
    depth: shared.Depth = None,
    strides: shared.Strides = None,
    workers: shared.Workers = 0,
    by_scene: ByScene = False,
) -> None:
    """Train and evaluate variants of a network at equal width and budget. Repeat it to resume."""
    full = shared.override_architecture(shared.get_network_config(model), width, depth, strides)
    recipe = shared.override_recipe(
        get_recipe(model, recipe_name), epochs, minutes, batch_size=batch
    )
    with require_train_extra():
        from sarship.training import ablation, data
    from sarship.datasets.layouts import open_dataset

    names = [name.lower() for name in variant or ablation.list_standard_variants(full)]
    plan = dict.fromkeys(names, shared.parse_integers(seeds, "--seeds"))
    if baseline_seeds:
        plan[ablation.BASELINE] = shared.parse_integers(baseline_seeds, "--baseline-seeds")
    opened = open_dataset(dataset, by_scene=by_scene)
    experiment = ablation.Ablation(
        opened, data.build_training_data([opened]), model, full, recipe, output
    )
    with show_progress() as progress:
        table = experiment.run_variants(plan, workers, progress)
    print(table)
