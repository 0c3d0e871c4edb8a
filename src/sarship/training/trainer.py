"""A network in training: its weights, their exponential moving average (EMA), and the optimiser."""

import math
import os
import sys
from collections import deque
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from statistics import fmean

import cv2
import torch
from accelerate import Accelerator
from msgspec.structs import replace
from threadpoolctl import threadpool_limits
from torch.utils.data import DataLoader

from sarship.core.errors import OptionError
from sarship.core.progress import logger
from sarship.networks.assembly import build_network, get_second_stage
from sarship.networks.cbam_resnet import CbamResnet
from sarship.training.batches import Batch, build_batch_source
from sarship.training.checkpoint import Checkpoint, RunState
from sarship.training.data import TrainingData
from sarship.training.losses import compute_detection_losses, compute_second_stage_loss
from sarship.training.optimiser import Optimiser
from sarship.training.proposals import PROPOSALS_PER_CROP, Proposals, extract_rois, sample_proposals
from sarship.training.validation import validate_network

_EMA_DECAY = 0.999


class Trainer:
    def __init__(self, state: RunState, data: TrainingData) -> None:
        self.state, self.data = _enable_foveated_roi(state), data
        state = self.state
        gpu = torch.cuda.is_available() or torch.backends.mps.is_available()
        precision, dtype = ("bf16", torch.bfloat16) if _has_fast_bf16() else ("no", torch.float32)
        self.accelerator = Accelerator(mixed_precision=precision, cpu=not gpu)
        torch.manual_seed(state.recipe.seed)
        self.network = build_network(state.network).to(self.accelerator.device)
        self.network.to(memory_format=torch.channels_last)
        self.ema = deepcopy(self.network).requires_grad_(False)
        if state.recipe.only_second_stage:
            second_stage = get_second_stage(self.network)
            if not second_stage or state.recipe.initial_weights == "none":
                raise OptionError("--only-second-look needs --from, and a second stage")
            self.network.requires_grad_(False).eval()
            second_stage.requires_grad_().train()
        self._prepared = self.accelerator.prepare(self.network)
        # Only now: preparing can copy the weights, and the optimiser holds views of them.
        self.optimiser = Optimiser(self.network, state.recipe, dtype)
        self._losses: deque[float] = deque(maxlen=200)
        self._ema_tensors, self._model_tensors = (
            [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
            for module in (self.ema, self.network)
        )

    def load_initial_weights(self) -> None:
        start = self.state.recipe.initial_weights
        if start == "imagenet":
            if not isinstance(self.network, CbamResnet):
                raise OptionError("only cbam-resnet has ImageNet weights; omit --from imagenet")
            self.network.backbone.load_pretrained_weights()
        elif start != "none":
            trained = Checkpoint.load_run(start)
            architecture = trained.state.network.get_base_architecture()
            if architecture != self.state.network.get_base_architecture():
                raise OptionError(f"{start} has another architecture; omit options that change it")
            weights = trained.tensors["ema"]
            if not self.state.network.second_stage:
                weights = {k: v for k, v in weights.items() if not k.startswith("second_stage.")}
            elif not trained.state.network.second_stage:
                # A new second stage starts from the first stage's backbone.
                weights |= {
                    name: weights.get(name.removeprefix("second_stage."), tensor)
                    for name, tensor in self.network.state_dict().items()
                }
            self.network.load_state_dict(weights)
            self.ema.load_state_dict(self.network.state_dict())
            self.state.min_score = trained.state.min_score
            self.state.calibration = trained.state.calibration

    def restore_checkpoint(self, run: Path) -> None:
        saved = Checkpoint.load_run(run)
        saved_state = _enable_foveated_roi(saved.state)
        recipe = self.state.recipe.copy_fixed_settings(saved_state.recipe)
        requested = replace(self.state, recipe=recipe)
        for part in ("network", "recipe", "data"):
            if getattr(saved_state, part) != getattr(requested, part):
                raise OptionError(
                    f"{run} holds a run with another {part}; repeat its command to resume it, "
                    "choose another directory, or add --overwrite to start again"
                )
        self.state = saved_state
        self.network.load_state_dict(saved.tensors["network"])
        self.ema.load_state_dict(saved.tensors["ema"])
        self.optimiser.restore_state(saved.tensors["optimiser"])

    def iterate_batches(self, workers: int) -> Iterator[Batch]:
        _limit_worker_threads()
        spare_cores = (os.process_cpu_count() or 1) - workers
        torch.set_num_threads(max(min(torch.get_num_threads(), spare_cores), 1))
        steps = range(self.state.step, sys.maxsize)
        rank_and_size = self.accelerator.process_index, self.accelerator.num_processes
        source = build_batch_source(
            self.data,
            self.state.recipe,
            self.state.network.channel_mode,
            *rank_and_size,
            weak_augmentation=self.uses_weak_augmentation,
            has_second_stage=self.state.network.second_stage,
        )
        loader = DataLoader(
            source,
            batch_size=None,
            sampler=steps,
            num_workers=workers,
            worker_init_fn=_limit_worker_threads,
            # Forks start at once and share the decoded images; other systems cannot fork safely.
            multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
            pin_memory=self.accelerator.device.type == "cuda",
        )
        return iter(loader)

    @property
    def uses_weak_augmentation(self) -> bool:
        return self.state.progress > 1 - self.state.recipe.weak_augmentation_fraction

    def train_step(self, batch: Batch) -> float:
        """Update the weights and their EMA. Return the mean loss of recent steps."""
        device, recipe = self.accelerator.device, self.state.recipe
        images = batch.build_inputs(device)
        ships, ignored = batch.ships.to(device), batch.ignored.to(device)
        predictions = self._prepared(images)
        loss = torch.zeros((), device=device)
        if not recipe.only_second_stage:
            losses = compute_detection_losses(predictions, ships, ignored, recipe.presence_weight)
            loss = losses.sum()
        if second_stage := get_second_stage(self.network):
            torch.manual_seed(hash((recipe.seed, self.state.step)))  # so that a run resumes exactly
            count = PROPOSALS_PER_CROP * recipe.batch_size
            proposals = sample_proposals(predictions, ships, ignored, count)
            rois = extract_rois(images, proposals)
            if batch.mined:
                mined_rois = batch.mined.rois.to(rois, memory_format=torch.channels_last)
                rois = torch.cat([rois, mined_rois])
                proposals = Proposals.concatenate_rows([proposals, batch.mined.proposals])
            with self.accelerator.autocast():
                rows = second_stage(rois, proposals.sizes_wh)
            loss = loss + compute_second_stage_loss(rows, proposals, recipe.presence_weight)
        # Read now: later, it would wait for the whole update to finish on a GPU.
        self._losses.append(loss.item())
        if not math.isfinite(self._losses[-1]):
            raise OptionError("training has diverged; start again with a lower --learning-rate")
        self.accelerator.backward(loss)
        self.optimiser.apply_gradients(self.state.step, self.state.progress)
        weight = max(1 - _EMA_DECAY, 10 / (self.state.step + 10))
        torch._foreach_lerp_(self._ema_tensors, self._model_tensors, weight)
        return fmean(self._losses)

    def update_progress(self, crops: int, seconds: float) -> None:
        state, recipe = self.state, self.state.recipe
        state.step += 1
        if self.accelerator.num_processes > 1:  # one count and clock, so that all stop together
            local = torch.tensor([crops, seconds], device=self.accelerator.device)
            total = self.accelerator.reduce(local, "sum").tolist()
            crops, seconds = round(total[0]), total[1] / self.accelerator.num_processes
        state.crop_count += crops
        state.seconds += seconds
        if recipe.minutes:
            spent = state.seconds / (60 * recipe.minutes)
        else:
            epoch = len(self.data.images) if recipe.whole_images else self.data.crops_per_epoch
            spent = state.crop_count / ((recipe.epochs or 1) * epoch)
        state.progress = min(spent, 1.0)

    def run_validation(self) -> None:
        state = self.state
        metrics = {"loss": fmean(self._losses), **validate_network(self.ema, self.data, state)}
        state.history.append({"step": state.step, "seconds": state.seconds, **metrics})
        text = ", ".join(f"{name} {value:.3f}" for name, value in metrics.items())
        logger.info("%3.0f%%, %.1f min: %s", 100 * state.progress, state.seconds / 60, text)

    def build_checkpoint(self) -> Checkpoint:
        weights = {"network": self.network.state_dict(), "ema": self.ema.state_dict()}
        return Checkpoint(self.state, weights | {"optimiser": self.optimiser.get_state()})


def _enable_foveated_roi(state: RunState) -> RunState:
    """Migrate a second stage of format 4, whose weights adapt to the RoI that training samples."""
    network = replace(state.network, foveated_roi=state.network.second_stage)
    return replace(state, network=network)


def _limit_worker_threads(_worker: int = 0) -> None:
    """Crops are too small to parallelise, and idle threads would spin on the network's cores."""
    cv2.setNumThreads(0)
    threadpool_limits(1, "blas")


def _has_fast_bf16() -> bool:
    if torch.cuda.is_available():
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
