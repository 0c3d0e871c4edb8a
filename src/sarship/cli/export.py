"""`sarship export`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sarship.cli.options import ByScene, Overwrite
from sarship.cli.terminal import print_message, require_train_extra


def run_export(
    run: Annotated[Path, Argument(help="A directory written by `sarship train`, or default.")],
    output: Annotated[
        Path,
        Option("-o", "--output", metavar="FILE.onnx", help="Or .safetensors, for `train --from`."),
    ],
    int8: Annotated[
        list[Path] | None,
        Option(metavar="DATASET", help="Quantise to int8, calibrated on this; repeatable."),
    ] = None,
    by_scene: ByScene = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a run's network as one ONNX file."""
    with require_train_extra():
        from sarship.training.data import load_training_data
        from sarship.training.export import export_run
    data = load_training_data(int8, by_scene=by_scene) if int8 else None
    info = export_run(run, output, int8=data, overwrite=overwrite)
    print_message(
        f"Wrote {output}: {info.parameter_count / 1e6:.2f} M parameters, {info.gflops:.1f} GFLOPs"
    )
