"""Muon (Jordan et al., 2024) for hidden convolutions and AdamW for the rest, or SGD."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from sarship.networks.assembly import Network
from sarship.networks.blocks import ConvBlock
from sarship.training.recipes import Recipe

_MOMENTUM = 0.95
_ITERATIONS = 5
# Of s, s^3 and s^5: a polynomial that, repeated, brings every singular value near 1.
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.7750, 2.0315
# The size of a typical AdamW update, so that both can rate_factor one learning rate.
_UPDATE_RMS = 0.2


def orthogonalise_matrices(
    matrices: list[Tensor], dtype: torch.dtype = torch.float32
) -> list[Tensor]:
    """Run Newton-Schulz on a zero-padded batch. The matrices' shorter sides must be equal."""
    tall = [matrix if _is_tall(matrix) else matrix.T for matrix in matrices]
    wide = pad_sequence(tall, batch_first=True).mT.to(dtype)  # the smaller Gram matrix is cheaper
    wide = wide / wide.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(_ITERATIONS):
        gram = wide @ wide.mT
        higher = gram.baddbmm(gram, gram, beta=_CUBIC, alpha=_QUINTIC)
        wide = wide.baddbmm(higher, wide, beta=_LINEAR)
    results = (padded[:, : len(unpadded)] for padded, unpadded in zip(wide, tall, strict=True))
    return [r.T if _is_tall(m) else r for r, m in zip(results, matrices, strict=True)]


def _is_tall(matrix: Tensor) -> bool:
    return matrix.shape[0] > matrix.shape[1]


class Muon(torch.optim.Optimizer):
    """PyTorch's always uses bfloat16, which dominates a step on CPUs without such instructions."""

    def __init__(self, groups: list[dict[str, Any]], dtype: torch.dtype) -> None:
        super().__init__(groups, {"lr": 0.0})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            grouped = defaultdict(list)
            for matrix in group["params"]:
                if matrix.grad is not None:
                    # On a GPU the cost is per call, and on a CPU per padded element.
                    grouped[matrix.shape if matrix.is_cpu else min(matrix.shape)].append(matrix)
            for matrices in grouped.values():
                self._update_matrices(matrices, group["lr"], group["weight_decay"])

    def _update_matrices(self, matrices: list[Any], rate: float, decay: float) -> None:
        for matrix in matrices:
            if not self.state[matrix]:
                self.state[matrix]["momentum_buffer"] = torch.zeros_like(matrix)
        momenta = [self.state[matrix]["momentum_buffer"] for matrix in matrices]
        gradients = [matrix.grad for matrix in matrices]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        nesterov_updates = list(torch._foreach_lerp(gradients, momenta, _MOMENTUM))
        torch._foreach_mul_(matrices, 1 - rate * decay)
        for matrix, update in zip(
            matrices, orthogonalise_matrices(nesterov_updates, self.dtype), strict=True
        ):
            matrix.sub_(update, alpha=rate * _UPDATE_RMS * max(matrix.shape) ** 0.5)


_WARM_UP_STEPS, _WARM_UP_FRACTION = 100, 0.1
_SGD_MOMENTUM = 0.937
_FINAL_RATE = 0.02
_MAX_GRADIENT = 10.0


def _view_as_matrix(kernel: Tensor) -> Tensor:
    """Return a 2-D view of a channels-last kernel, since Muon takes only matrices."""
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)


class Optimiser:
    def __init__(
        self, network: Network, recipe: Recipe, dtype: torch.dtype = torch.float32
    ) -> None:
        self.rate, self.parameters = recipe.learning_rate, list(network.parameters())
        blocks = [m for m in network.modules() if isinstance(m, ConvBlock)]
        kernels = [next(block.parameters()) for block in blocks if recipe.optimiser == "muon"]
        # The input layer is excluded.
        self.matrices = {k: _view_as_matrix(k.detach()) for k in kernels if k.shape[1] > 3}
        backbone = set(network.backbone.parameters())

        def build_groups(tensors: dict[nn.Parameter, Tensor]) -> list[dict[str, Any]]:
            """Group by learning rate and weight decay; biases and batch norms have no decay."""
            grouped = defaultdict(list)
            for parameter, tensor in tensors.items():
                rate_factor = recipe.backbone_rate_factor if parameter in backbone else 1.0
                grouped[rate_factor, recipe.weight_decay if tensor.ndim > 1 else 0.0].append(tensor)
            return [
                {"params": p, "rate_factor": s, "weight_decay": d} for (s, d), p in grouped.items()
            ]

        plain = build_groups({p: p for p in self.parameters if p not in self.matrices})
        self.parts: list[torch.optim.Optimizer] = [
            torch.optim.SGD(plain, momentum=_SGD_MOMENTUM)
            if recipe.optimiser == "sgd"
            else torch.optim.AdamW(plain, fused=True)
        ]
        if self.matrices:
            self.parts.append(Muon(build_groups(self.matrices), dtype))

    def apply_gradients(self, step: int, progress: float) -> None:
        """Apply and clear the gradients. The rate warms up, then falls with `progress` (0 to 1)."""
        # A very short run would otherwise never leave its warm-up.
        warm_up_factor = min(max((step + 1) / _WARM_UP_STEPS, progress / _WARM_UP_FRACTION), 1)
        rate = self.rate * warm_up_factor * (1 - (1 - _FINAL_RATE) * progress)
        nn.utils.clip_grad_norm_(self.parameters, _MAX_GRADIENT)
        for kernel, view in self.matrices.items():
            view.grad = None if kernel.grad is None else _view_as_matrix(kernel.grad)
        for part in self.parts:
            for group in part.param_groups:
                group["lr"] = rate * group["rate_factor"]
            part.step()
        for parameter in self.parameters:
            parameter.grad = None

    def get_state(self) -> dict[str, Tensor]:
        return {
            f"{part_index}.{index}.{name}": tensor
            for part_index, part in enumerate(self.parts)
            for index, tensors in part.state_dict()["state"].items()
            for name, tensor in tensors.items()
        }

    def restore_state(self, tensors: dict[str, Tensor]) -> None:
        for part_index, part in enumerate(self.parts):
            parameters = [p for group in part.param_groups for p in group["params"]]
            saved = part.state_dict()
            for key, tensor in tensors.items():
                owner, index, name = key.split(".")
                if int(owner) == part_index:
                    # Fused updates need the state laid out in memory as its parameter is.
                    template = parameters[int(index)] if tensor.ndim else tensor
                    state = saved["state"].setdefault(int(index), {})
                    state[name] = torch.empty_like(template).copy_(tensor)
            part.load_state_dict(saved)
