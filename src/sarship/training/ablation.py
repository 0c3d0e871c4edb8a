"""Ablation: training variants of a network with one recipe, and tabulating their metrics."""

import csv
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace
from scipy.stats import t as student

from sarship.core.files import write_atomically
from sarship.core.progress import Progress, ignore_progress, logger
from sarship.datasets.dataset import Dataset
from sarship.evaluation.evaluator import evaluate_model
from sarship.inference.model_config import NetworkConfig
from sarship.networks.assembly import compute_network_size
from sarship.training.data import TrainingData
from sarship.training.loop import train_network
from sarship.training.recipes import Recipe

BASELINE = "baseline"
_METRICS = {"ap50": "AP50", "ap": "AP50:95", "precision": "Precision", "recall": "Recall"}


def build_variant_config(full: NetworkConfig, variant: str) -> NetworkConfig:
    """Return `full` with only the modules that a name such as "br+ca" lists."""
    bare = full.apply_switches(dict.fromkeys(full.modules, False))
    return (
        bare
        if variant == BASELINE
        else bare.apply_switches(dict.fromkeys(variant.split("+"), True))
    )


def list_standard_variants(full: NetworkConfig) -> list[str]:
    """Return the variants with no module, each alone, and all together."""
    return list(dict.fromkeys([BASELINE, *full.modules, "+".join(full.modules) or BASELINE]))


def summarise_values(values: Sequence[float]) -> tuple[float, float | None, float | None]:
    """Return the mean, the standard deviation, and the half-width of the mean's 95% interval."""
    if len(values) < 2:
        return values[0], None, None
    std = statistics.stdev(values)
    half_width = student.ppf(0.975, len(values) - 1) * std / len(values) ** 0.5
    return statistics.fmean(values), std, float(half_width)


@dataclass(frozen=True)
class Ablation:
    dataset: Dataset
    data: TrainingData
    model: str
    full: NetworkConfig
    recipe: Recipe
    directory: Path

    def run_variants(
        self,
        seeds: Mapping[str, Sequence[int]],
        workers: int = 0,
        progress: Progress = ignore_progress,
    ) -> str:
        """Train each variant on its seeds, skipping what is done. Returns the Markdown table."""
        networks = {variant: build_variant_config(self.full, variant) for variant in seeds}
        results: dict[str, list[dict[str, float]]] = {variant: [] for variant in seeds}
        # Every variant's first seed comes first, so that an unfinished table is comparable.
        jobs = [(n, variant, seed) for variant in seeds for n, seed in enumerate(seeds[variant])]
        for index, (_, variant, seed) in enumerate(sorted(jobs, key=lambda job: job[0]), 1):
            logger.info("Run %d of %d: %s, seed %d", index, len(jobs), variant, seed)
            run = self.directory / variant / f"seed-{seed}"
            state = train_network(
                self.data,
                run,
                model=self.model,
                network=networks[variant],
                recipe=replace(self.recipe, seed=seed),
                workers=workers,
                progress=progress,
            )
            # Prescreening would hide from every variant the ships that only some can detect.
            evaluation = evaluate_model(self.dataset, run, progress=progress, exhaustive=True)
            results[variant].append(evaluation.compute_metrics() | {"minutes": state.seconds / 60})
            rows = [
                _build_row(name, networks[name], runs) for name, runs in results.items() if runs
            ]
            table = self._write_tables(rows)
        return table

    def _write_tables(self, rows: list[dict[str, object]]) -> str:
        with (
            write_atomically(self.directory / "ablation.csv") as temporary_path,
            temporary_path.open("w", newline="") as file,
        ):
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        recipe = self.recipe
        budget = f"{recipe.epochs} epochs" if recipe.epochs else f"{recipe.minutes:g} minutes"
        lines = [
            f"{self.model} at width {self.full.width:g}, {budget} a run, on the test split. "
            "Mean ± standard deviation [95% interval of the mean].",
            "",
            f"| Variant | M parameters | GFLOPs | Seeds | {' | '.join(_METRICS.values())} |",
            "|---" * (4 + len(_METRICS)) + "|",
        ]
        for row in rows:
            cells = [row[name] for name in ("variant", "m_parameters", "gflops", "seeds")]
            cells += [_format_cell(row, metric) for metric in _METRICS]
            lines.append(f"| {' | '.join(map(str, cells))} |")
        with write_atomically(self.directory / "ablation.md") as temporary_path:
            temporary_path.write_text("\n".join(lines) + "\n", "utf-8")
        return "\n".join(lines)


def _build_row(
    variant: str, network: NetworkConfig, runs: list[dict[str, float]]
) -> dict[str, object]:
    parameters, gflops = compute_network_size(network)
    row: dict[str, object] = {
        "variant": variant,
        "m_parameters": round(parameters / 1e6, 2),
        "gflops": gflops,
        "seeds": len(runs),
        "minutes": round(statistics.fmean(run["minutes"] for run in runs), 1),
    }
    for metric in _METRICS:
        mean, std, half_width = summarise_values([run[metric] for run in runs])
        low, high = (None, None) if half_width is None else (mean - half_width, mean + half_width)
        for part, value in (("mean", mean), ("std", std), ("low", low), ("high", high)):
            row[f"{metric}_{part}"] = None if value is None else round(value, 4)
    return row


def _format_cell(row: dict[str, object], metric: str) -> str:
    mean, std, low, high = (row[f"{metric}_{part}"] for part in ("mean", "std", "low", "high"))
    return f"{mean:.3f}" + ("" if std is None else f" ± {std:.3f} [{low:.3f}, {high:.3f}]")
