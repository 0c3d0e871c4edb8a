"""`sarship models`"""

import json

from sarship.cli.options import Json
from sarship.cli.terminal import require_train_extra
from sarship.inference.model_config import NETWORKS
from sarship.outputs.table import format_table


def run_models(as_json: Json = False) -> None:
    """List the models, with their sizes for an image of 640 x 640."""
    with require_train_extra():
        from sarship.networks.assembly import compute_network_size
    sizes = {name: compute_network_size(config) for name, config in NETWORKS.items()} | {
        "cfar": (0, 0.0)
    }
    header, rows = ("name", "parameters", "gflops"), [(name, *size) for name, size in sizes.items()]
    records = [dict(zip(header, row, strict=True)) for row in rows]
    print(json.dumps(records, indent=2) if as_json else format_table(header, rows))
