"""Each architecture learns, and its export computes what PyTorch does."""

import numpy as np
import pytest
import torch
from msgspec.structs import replace

from fakes import generate_labelled_image
from sarship.core.boxes import BoxSet
from sarship.evaluation.metrics import ImageResult, RankedPredictions
from sarship.inference.model_config import NETWORKS
from sarship.inference.onnx_runtime import ModelInfo, load_onnx_detector
from sarship.networks.assembly import ExportWrapper, build_network, get_second_stage
from sarship.readers.radiometry import UINT8_RADIOMETRY
from sarship.training.batches import Batch
from sarship.training.crop import Crop
from sarship.training.export import write_onnx
from sarship.training.losses import compute_detection_losses, compute_second_stage_loss
from sarship.training.optimiser import Optimiser
from sarship.training.proposals import extract_rois, sample_proposals
from sarship.training.recipes import Recipe

STEPS = 80


def compute_second_loss(second_stage, images, batch, predictions):
    proposals = sample_proposals(predictions, batch.ships, batch.ignored, 12)
    rows = second_stage(extract_rois(images, proposals), proposals.sizes_wh)
    return compute_second_stage_loss(rows, proposals, 0.5)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in NETWORKS if name != "yolov8s"])  # wider yolov8n
def test_network_overfits_and_its_export_agrees(name, tmp_path):
    # Narrow, to be quick; the layers and their order are those of the full size.
    config = replace(NETWORKS[name], max_channels=32)
    torch.manual_seed(0)
    network = build_network(config).to(memory_format=torch.channels_last)
    examples = [generate_labelled_image(seed, 64) for seed in range(4)]
    crops = [
        Crop(p.astype(np.float32), 24, UINT8_RADIOMETRY, np.array(s).clip(0, 64))
        for p, s in examples
    ]
    batch = Batch.from_crops(crops, config.channel_mode)
    images, ships, ignored = batch.build_inputs(), batch.ships, batch.ignored
    optimiser = Optimiser(network, Recipe(epochs=1, learning_rate=0.01, backbone_rate_factor=0.2))
    for step in range(STEPS):
        predictions = network(images)
        loss = compute_detection_losses(predictions, ships, ignored, 0).sum()
        if second_stage := get_second_stage(network):
            loss += compute_second_loss(second_stage, images, batch, predictions)
        loss.backward()
        optimiser.apply_gradients(step, step / STEPS)
    torch.optim.swa_utils.update_bn([images], network)
    for _ in range(100 if second_stage else 0):  # its batch norms have just been reset too
        compute_second_loss(second_stage, images, batch, predictions)

    write_onnx(network, ModelInfo(name, config, 0.5, 0, 0, {}), tmp_path / "a.onnx")
    detector = load_onnx_detector(tmp_path / "a.onnx")
    predictions = detector([crop.amplitude for crop in crops], UINT8_RADIOMETRY)
    results = [
        ImageResult(BoxSet(crop.ships_xyxy), f) for crop, f in zip(crops, predictions, strict=True)
    ]
    assert RankedPredictions.from_images(results).compute_average_precisions()[0] > 0.85
    for shape in ((1, 3, 20, 31), (3, 3, 96, 160), (1, 3, 131, 77)):
        noise = 0.3 * torch.randn(shape)
        with torch.no_grad():
            expected = ExportWrapper(network).eval()(noise).numpy()
        exported = detector.forward(noise.numpy())
        np.testing.assert_allclose(exported[..., :4], expected[..., :4], atol=0.02)
        np.testing.assert_allclose(exported[..., 4], expected[..., 4], atol=1e-3)
    for count in (1, 5) if second_stage else ():
        rois, sizes_wh = 0.3 * torch.randn(count, 3, 64, 64), 5 + 50 * torch.rand(count, 2)
        exported = detector.second_stage(rois.numpy(), sizes_wh.numpy())
        np.testing.assert_allclose(exported, second_stage(rois, sizes_wh).detach(), atol=0.01)
