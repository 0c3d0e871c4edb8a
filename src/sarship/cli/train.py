"""`sarship train`"""

from pathlib import Path
from typing import Annotated

from msgspec.structs import replace
from typer import Argument, Option

from sarship.cli import training_options as shared
from sarship.cli.options import ByScene
from sarship.cli.terminal import require_train_extra, show_progress
from sarship.core.errors import OptionError
from sarship.core.progress import logger
from sarship.training.recipes import get_recipe

Switch = Annotated[bool | None, Option(help="A module. Unset: as in --model.")]


def run_train(
    datasets: Annotated[list[Path], Argument(help="Dataset directories: VOC, COCO or YOLO.")],
    output: Annotated[Path, Option("-o", "--output", metavar="RUN", help="The run's directory.")],
    model: shared.NetworkName = "default",
    recipe_name: shared.RecipeName = "ours",
    start: Annotated[
        str | None,
        Option("--from", metavar="default|RUN|none", help="Fine-tune this; none: from scratch."),
    ] = None,
    epochs: shared.Epochs = None,
    minutes: shared.Minutes = None,
    seed: Annotated[int, Option(help="Seeds the weights and the crops.")] = 0,
    batch: shared.BatchSize = None,
    learning_rate: Annotated[float | None, Option(help="Unset: the recipe's.")] = None,
    workers: shared.Workers = 0,
    overwrite: Annotated[bool, Option("--overwrite", help="Start again; don't resume.")] = False,
    by_scene: ByScene = False,
    validation: Annotated[
        list[Path] | None,
        Option(metavar="DATASET", help="Validate on this too, without training on it; repeatable."),
    ] = None,
    hard_examples: Annotated[
        str | None, Option(metavar="MODEL", help="Oversample this model's errors on the datasets.")
    ] = None,
    echoes: Annotated[list[Path] | None, Option(help="An OpenSARShip GRD zip; repeatable.")] = None,
    background: Annotated[
        list[Path] | None, Option(help="Unlabelled sea in 8-bit dB; repeatable.")
    ] = None,
    width: shared.Width = None,
    depth: shared.Depth = None,
    strides: shared.Strides = None,
    br: Switch = None,
    ca: Switch = None,
    bot3: Switch = None,
    msfe: Switch = None,
    mefa: Switch = None,
    wavelet: Switch = None,
    pca: Switch = None,
    fem: Switch = None,
    cbam: Switch = None,
    absolute_intensity: Annotated[
        bool | None, Option("--tint/--no-tint", help="Absolute-intensity input channels.")
    ] = None,
    second_stage: Annotated[
        bool | None, Option("--second-look/--no-second-look", help="The second stage.")
    ] = None,
    only_second_stage: Annotated[
        bool, Option("--only-second-look", help="Train only the second stage of --from.")
    ] = False,
) -> None:
    """Train a network. Repeat the command to resume an interrupted run."""
    network, recipe = shared.get_network_config(model), get_recipe(model, recipe_name)
    with require_train_extra():
        from sarship.training import checkpoint, data, loop
    if start in ("none", "imagenet"):
        recipe = replace(recipe, initial_weights=start)
    elif start:
        if Path(start).resolve() == output.resolve():
            raise OptionError("fine-tuning needs its own directory; give another -o")
        trained = checkpoint.Checkpoint.load_run(start).state
        model, network = trained.model, trained.network
        recipe = get_recipe(model, recipe_name).adapt_to_fine_tuning(start)
    if (output / checkpoint.FILE_NAME).exists() and not overwrite:
        resumed = checkpoint.Checkpoint.load_run(output).state
        if resumed.model == model:  # the name may have meant another architecture back then
            network = resumed.network
    if only_second_stage:
        recipe, second_stage = replace(recipe, only_second_stage=True), second_stage is not False
    switches = shared.drop_unset(
        br=br, wavelet=wavelet, pca=pca, tint=absolute_intensity, second_look=second_stage
    )
    switches |= shared.drop_unset(ca=ca, bot3=bot3, msfe=msfe, mefa=mefa, fem=fem, cbam=cbam)
    network = shared.override_architecture(network.apply_switches(switches), width, depth, strides)
    recipe = shared.override_recipe(
        recipe, epochs, minutes, seed=seed, batch_size=batch, learning_rate=learning_rate
    )
    if (echoes or background) and not recipe.simulated_fraction:
        raise OptionError(f"{model} trains on the datasets alone; omit --echoes and --background")
    loaded = data.load_training_data(
        datasets,
        by_scene=by_scene,
        validation_datasets=validation or (),
        mining_model=hard_examples,
        signatures=echoes or (),
        backgrounds=background or (),
    )
    if start and epochs is None and minutes is None:
        recipe = recipe.extend_to_min_steps(loaded.crops_per_epoch)
    with show_progress() as progress:
        loop.train_network(
            loaded,
            output,
            model=model,
            network=network,
            recipe=recipe,
            workers=workers,
            overwrite=overwrite,
            progress=progress,
        )
    logger.info("Trained. Use it with: sarship detect IMAGE --model %s", output)
