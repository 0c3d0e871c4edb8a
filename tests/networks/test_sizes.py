import json

import pytest

from sarship.core.errors import OptionError
from sarship.inference.model_config import NETWORKS
from sarship.networks.assembly import compute_network_size
from sarship.training.ablation import build_variant_config


@pytest.mark.parametrize(
    ("variant", "millions", "gflops"),
    [
        ("baseline", 11.1, 28.5),
        ("br+ca", 11.1, 28.5),
        ("br+ca+bot3", 12.0, 29.1),
        ("br+ca+bot3+msfe", 15.2, 37.8),
        ("br+ca+bot3+msfe+mefa", 19.4, 45.6),
        ("br+ca+bot3+fem+mefa", 17.8, 40.5),
    ],
)
def test_network_sizes_match_first_paper(variant, millions, gflops):
    size = compute_network_size(build_variant_config(NETWORKS["br-yolo"], variant))
    assert size == pytest.approx((millions * 1e6, gflops), rel=0.03)


def test_models_command_lists_sizes(sarship_command):
    listed = {row.pop("name"): row for row in json.loads(sarship_command("models", "--json").out)}
    assert set(listed) == {"default", "cfar", "br-yolo", "cbam-resnet", "yolov8n", "yolov8s"}
    assert listed["yolov8n"] == pytest.approx({"parameters": 3.0e6, "gflops": 8.1}, rel=0.01)
    assert listed["default"]["gflops"] <= 4.5


def test_apply_switches_disables_alternative_modules():
    config = NETWORKS["br-yolo"].apply_switches({"fem": True, "pca": True, "ca": False})
    assert config.modules == ["pca", "bot3", "fem", "mefa"]
    with pytest.raises(OptionError, match="choose one"):
        config.apply_switches({"br": True, "wavelet": True})
    with pytest.raises(OptionError, match="no module cbam"):
        config.apply_switches({"cbam": True})
