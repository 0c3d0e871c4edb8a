"""Train and score both papers' models, and print the tables of docs/papers.md.

    python tools/reproduce_papers.py DATA_DIRECTORY OUTPUT_DIRECTORY

DATA_DIRECTORY holds ssdd/, hrsid/ and ls-ssdd/. Repeat the command to resume it: finished runs
and their metrics are reused. Each table is also written to OUTPUT_DIRECTORY/PART.md.
"""

import argparse
import hashlib
import json
import os
import platform
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from join_tiles import join_test_scenes

from sarship.core.files import write_atomically

PARTS = ("benchmarks", "scenes", "ablations")
#: By model and dataset: the paper's AP50, and its split.
PAPER_RESULTS = {
    ("br-yolo", "ls-ssdd"): "0.781 (random split)",
    ("br-yolo", "hrsid"): "0.945 (random split)",
    ("cbam-resnet", "ssdd"): "0.981 (random split)",
    ("cbam-resnet", "hrsid"): "0.918 (official split)",
}
_FULL_BR_YOLO = "br+ca+bot3+msfe+mefa"
_CAVEAT = "Figures on a resized or filtered copy of LS-SSDD are not comparable with published ones."


def run_sarship(*arguments: object) -> str:
    command = [sys.executable, "-m", "sarship", *map(str, arguments)]
    print("sarship", *command[3:], file=sys.stderr, flush=True)
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def format_options(**values: object) -> list[str]:
    """Return `--name=value` for each value that is not None."""
    return [f"--{name.replace('_', '-')}={v}" for name, v in values.items() if v is not None]


def format_markdown(header: list[str], rows: list[list[object]]) -> str:
    def format_row(cells: list[Any]) -> str:
        return f"| {' | '.join(f'{c:.3f}' if isinstance(c, float) else str(c) for c in cells)} |"

    return "\n".join([format_row(header), "|---" * len(header) + "|", *map(format_row, rows)])


@dataclass(frozen=True)
class Experiments:
    data_directory: Path
    output_directory: Path
    #: Options of `sarship train` and of `sarship ablate`.
    training_options: list[str]
    ablation_options: list[str]
    ablation_width: float
    all_variants: bool
    cbam_dataset: str
    #: The threshold of `br-yolo` on whole scenes. None takes the one that validation selected.
    scene_min_score: float | None

    def train_model(self, model: str, dataset: str) -> Path:
        run = self.output_directory / f"{model}-{dataset}"
        data = self.data_directory / dataset
        run_sarship("train", data, "--model", model, "-o", run, *self.training_options)
        return run

    def evaluate_model(
        self, data: Path, run: Path | None, name: str, *options: str
    ) -> dict[str, Any]:
        """Score a run, unless its model has been scored already; or else the shipped model."""
        model_bytes = (run / "model.onnx").read_bytes() if run else b""
        digest = hashlib.sha256(model_bytes + " ".join(options).encode()).hexdigest()[:8]
        path = self.output_directory / f"{name}-{digest}.json"
        if not (run and path.exists()):
            model = run or "default"
            metrics = run_sarship(
                "evaluate", data, "--model", model, "--json", "--exhaustive", *options
            )
            with write_atomically(path) as temporary_path:
                temporary_path.write_text(metrics)
        return json.loads(path.read_text())

    def run_benchmarks(self) -> str:
        rows: list[list[object]] = []
        for (model, dataset), paper_ap50 in PAPER_RESULTS.items():
            run = self.train_model(model, dataset)
            metrics = self.evaluate_model(self.data_directory / dataset, run, run.name)
            rows.append([model, dataset, metrics["ap50"], metrics["ap"], paper_ap50])
        header = ["Model", "Official test split", "AP50", "AP50:95", "The paper's AP50"]
        budget = " ".join(self.training_options)
        return f"Trained with `{budget}`. {_CAVEAT}\n\n{format_markdown(header, rows)}"

    def run_scenes(self) -> str:
        joined = self.output_directory / "ls-ssdd-scenes"
        join_test_scenes(self.data_directory / "ls-ssdd", joined)
        rows = []
        for model, run in (("br-yolo", self.train_model("br-yolo", "ls-ssdd")), ("default", None)):
            options = format_options(min_score=self.scene_min_score if run else None)
            metrics = self.evaluate_model(
                joined, run, f"{model}-scenes", "--whole-scenes", *options
            )
            for scene, counts in (metrics["scenes"] | {"All": metrics}).items():
                names = ("tp", "fp", "fn", "recall", "false_alarm_rate")
                rows.append([model, metrics["min_score"], scene, *(counts[name] for name in names)])
        header = ["Model", "Threshold", "Scene", "TP", "FP", "FN"]
        header += ["Detection rate", "False-alarm rate"]
        return f"At IoU 0.5. {_CAVEAT}\n\n{format_markdown(header, rows)}"

    def run_ablations(self) -> str:
        names = () if self.all_variants else ("baseline", "br", _FULL_BR_YOLO)
        variants = [f"--variant={name}" for name in names]
        studies = {
            ("br-yolo", "ls-ssdd"): [
                f"--width={self.ablation_width}",
                "--baseline-seeds=0,1,2",
                *variants,
            ],
            ("cbam-resnet", self.cbam_dataset): [],
        }
        tables = []
        for (model, dataset), options in studies.items():
            directory = self.output_directory / f"ablation-{model}-{dataset}"
            arguments = [self.data_directory / dataset, "--model", model, "-o", directory]
            table = run_sarship("ablate", *arguments, *options, *self.ablation_options)
            tables.append(f"On {dataset}: {table.strip()}")
        return "\n\n".join(tables)


def describe_hardware() -> str:
    import torch

    if torch.cuda.is_available():
        return torch.cuda.get_device_name()
    return f"{os.process_cpu_count()} CPU cores, {platform.machine()}"


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--only", choices=PARTS, action="append", help="repeatable")
    parser.add_argument("--recipe", default="ours", help="paper: as printed, with its own budget")
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--minutes", type=float, help="per run; default: 90, or the paper's budget")
    budget.add_argument("--epochs", type=int, help="per run, in place of --minutes")
    parser.add_argument("--batch", type=int, help="default: the recipe's")
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--ablation-epochs", type=int, default=5)
    parser.add_argument("--ablation-width", type=float, default=0.25)
    parser.add_argument("--ablation-seeds", default="0")
    parser.add_argument("--all-variants", action="store_true", help="also each module alone")
    parser.add_argument("--cbam-dataset", choices=("hrsid", "ssdd"), default="hrsid")
    parser.add_argument("--scene-min-score", type=float, help="of br-yolo; default: the run's own")
    options = parser.parse_args(arguments)
    shared = format_options(recipe=options.recipe, batch=options.batch, workers=options.workers)
    if options.minutes is None and options.epochs is None and options.recipe != "paper":
        options.minutes = 90
    experiments = Experiments(
        options.data_directory,
        options.output_directory,
        shared + format_options(minutes=options.minutes, epochs=options.epochs),
        shared + format_options(epochs=options.ablation_epochs, seeds=options.ablation_seeds),
        options.ablation_width,
        options.all_variants,
        options.cbam_dataset,
        options.scene_min_score,
    )
    options.output_directory.mkdir(parents=True, exist_ok=True)
    for part in options.only or PARTS:
        table = getattr(experiments, f"run_{part}")()
        text = f"## {part.capitalize()}\n\nHardware: {describe_hardware()}. {table}\n"
        (options.output_directory / f"{part}.md").write_text(text, "utf-8")
        print(text, flush=True)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except subprocess.CalledProcessError as error:  # the command has printed its error
        sys.exit(error.returncode)
