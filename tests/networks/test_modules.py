"""Each module against a direct implementation of its equations."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

from sarship.inference.channels import compute_pca_channels, compute_wavelet_channels
from sarship.networks.attention import CBAM, BoT3, CoordinateAttention, SelfAttention
from sarship.networks.cbam_resnet import Fusion
from sarship.networks.head import decode_boxes
from sarship.networks.multiscale import FEM, MEFA, MSFE


@pytest.fixture(autouse=True)
def _seed_and_disable_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def randomise_norms(module):
    """Return `module` in inference mode, with random running statistics."""
    for norm in module.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.running_mean.normal_()
            norm.running_var.uniform_(0.5, 2)
    return module.eval()


def apply_cb(block, x, dilation=1):
    """The paper's CB: a block's convolution and batch norm, without its activation."""
    return block[1](functional.conv2d(x, block[0].weight, padding="same", dilation=dilation))


def test_coordinate_attention_matches_equations():
    module, x = randomise_norms(CoordinateAttention(32)), torch.randn(2, 32, 5, 7)
    z_h, z_w = x.sum(3, keepdim=True) / 7, x.sum(2, keepdim=True) / 5
    x_h, x_w = (functional.hardswish(apply_cb(module.mix, z)) for z in (z_h, z_w))
    assert_close(
        module(x),
        apply_cb(module.row_gate, x_h).sigmoid() * apply_cb(module.col_gate, x_w).sigmoid() * x,
    )


def test_self_attention_matches_equations():
    module, x = SelfAttention(16), torch.randn(1, 16, 20, 20)
    module.row_table.normal_()
    r = (module.row_table[:, :, None] + module.col_table[:, None, :]).flatten(1).T
    q, k, v = (conv(x)[0].flatten(1).T for conv in (module.query, module.key, module.value))
    heads = []
    for head in (slice(2 * n, 2 * n + 2) for n in range(8)):
        energy = q[:, head] @ r[:, head].T + q[:, head] @ k[:, head].T
        heads.append(v[:, head].T @ energy.softmax(1).T)
    assert_close(module(x), torch.cat(heads).reshape(x.shape))


def test_bot3_resizes_position_tables():
    module, x = randomise_norms(BoT3(32, 1, nn.SiLU)), torch.randn(2, 32, 3, 31)
    x1, x2 = (functional.silu(apply_cb(block, x)) for block in (module.through, module.around))
    projected = functional.silu(apply_cb(module.transformers[0].project, x1))
    x_m = projected + module.transformers[0].attend(projected)
    assert_close(module(x), functional.silu(apply_cb(module.join, torch.cat([x_m, x2], 1))))


def test_fem_matches_equations():
    module, x = randomise_norms(FEM(16)), torch.randn(2, 16, 14, 13)
    kernels = [[block[0].kernel_size for block in branch] for branch in module.branches]
    assert kernels[1:] == [[(1, 1), (1, 3), (3, 1), (3, 3)], [(1, 1), (3, 1), (1, 3), (3, 3)]]
    c = []
    for branch, dilations in zip(module.branches, [(1, 1), *[(1, 1, 1, 5)] * 2], strict=True):
        c.append(x)
        for block, dilation in zip(branch, dilations, strict=True):
            c[-1] = apply_cb(block, c[-1], dilation).relu()
    assert_close(module(x), apply_cb(module.join, torch.cat(c, 1)) + apply_cb(module.shortcut, x))


def test_msfe_matches_equations():
    module, x = randomise_norms(MSFE(16)), torch.randn(2, 16, 9, 8)
    stages = [x]
    for enhancer in module.enhancers:
        mean = functional.conv2d(stages[-1], torch.ones(16, 1, 3, 3) / 9, padding=1, groups=16)
        stages.append(apply_cb(enhancer.enhance, stages[-1] - mean).relu() + stages[-1])
    joined = torch.cat([module.fem(x), stages[1] + stages[2] + stages[3]], 1)
    assert_close(module(x), apply_cb(module.join, joined).relu())


def test_cbam_matches_equations():
    module, x = CBAM(32), torch.randn(2, 32, 6, 9)
    pools = (functional.adaptive_avg_pool2d(x, 1), functional.adaptive_max_pool2d(x, 1))
    w_c = sum(module.mlp(pool) for pool in pools).sigmoid()
    maps = torch.stack([(x * w_c).mean(1), (x * w_c).max(1).values], 1)
    w_s = functional.conv2d(maps, module.spatial.weight, padding=3).sigmoid()
    assert_close(module(x), x * w_c * w_s)


def test_mefa_matches_equations():
    module, (x1, x2) = randomise_norms(MEFA(16, nn.ReLU)), torch.randn(2, 2, 16, 9, 8)
    joined = apply_cb(module.reduce, torch.cat([x1, x2], 1)).relu()
    parts = [
        functional.conv2d(joined[:, 4 * n : 4 * n + 4], c.weight, c.bias, padding=n, groups=4)
        for n, c in enumerate(module.scales)
    ]
    gate = module.fuse(torch.cat(parts, 1)).sigmoid()
    y1, y2 = module.attend(x1), module.attend(x2)
    assert_close(module(x1, x2), apply_cb(module.smooth, gate * y1 + gate * y2 + y1 + y2).relu())


def test_fusion_equals_concatenating_first():
    module = randomise_norms(Fusion(16, 8))
    maps = [torch.randn(1, 512 * 2**k, 8 // 2**k, 12 // 2**k) for k in range(3)]
    joined = torch.cat([functional.interpolate(m, (8, 12), mode="bilinear") for m in maps], 1)
    kernel = torch.cat([part.weight for part in module.parts], 1)
    assert_close(module(maps), module.finish(functional.conv2d(joined, kernel)))


def test_decode_boxes_takes_distribution_mean():
    probabilities = torch.zeros(1, 4, 16)
    probabilities[0, :, 2], probabilities[0, 2:, 5] = 1, 1
    box = decode_boxes(probabilities.log(), torch.tensor([[100.0, 60]]), torch.tensor([[8.0]]))
    assert_close(box, torch.tensor([[100 - 16, 60 - 16, 100 + 28.0, 60 + 28]]))


def test_wavelet_channels_match_haar_transform():
    image = np.random.default_rng(0).random((6, 6), np.float32)
    (a, b), (c, d) = image[2:4, 2:4]
    details = np.array([a - b + c - d, a + b - c - d, a - b - c + d]) / 4
    expected = [d, (a + b + c + d) / 4, np.linalg.norm(details)]
    np.testing.assert_allclose(compute_wavelet_channels(image)[:, 3, 3], expected, rtol=1e-5)


def test_principal_components_are_uncorrelated_and_in_order():
    image = np.random.default_rng(0).normal(size=(40, 50)).cumsum(0).cumsum(1).astype(np.float32)
    channels = compute_pca_channels(image)
    assert channels.dtype == np.float32
    assert abs(np.corrcoef(channels[1].ravel(), channels[2].ravel())[0, 1]) < 0.01
    assert np.corrcoef(channels[1].ravel(), image.ravel())[0, 1] > 0.5
    assert channels[1].var() > channels[2].var()
