import pytest
import torch

from sarship.training.optimiser import Muon, orthogonalise_matrices


@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_every_singular_value_comes_near_one(shape):
    values = torch.linalg.svdvals(
        orthogonalise_matrices([torch.randn(shape, generator=torch.manual_seed(0))])[0]
    )
    assert values.min() > 0.6
    assert values.max() < 1.25


def test_steps_follow_those_of_pytorch():
    torch.manual_seed(0)
    start = torch.randn(12, 30)
    ours, theirs = start.clone(), start.clone()
    settings = {"lr": 0.01, "weight_decay": 0.05}
    optimisers = (
        Muon([{"params": [ours], **settings}], torch.float32),
        torch.optim.Muon([theirs], adjust_lr_fn="match_rms_adamw", **settings),
    )
    for _ in range(5):
        ours.grad = theirs.grad = torch.randn_like(start)
        for optimiser in optimisers:
            optimiser.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()


def test_matrices_of_unequal_length_come_out_as_they_would_alone():
    torch.manual_seed(0)
    matrices = [torch.randn(shape) for shape in [(8, 30), (20, 8), (8, 8)]]
    for matrix, together in zip(matrices, orthogonalise_matrices(matrices), strict=True):
        torch.testing.assert_close(together, orthogonalise_matrices([matrix])[0], atol=1e-4, rtol=0)
