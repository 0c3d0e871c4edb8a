"""OpenSARShip's calibrated Sentinel-1 chips, as target signatures for copy-paste augmentation."""

import io
import re
from pathlib import Path

import cv2
import numpy as np
import tifffile

from sarship.core.arrays import Floats
from sarship.core.errors import BadInputError
from sarship.simulation.targets import TargetSignature
from sarship.sources.archive import Archive

_HULL_PX = 7  # the widest beam, plus the impulse response
_TAPER_PX = 6


def read_signatures(archive_path: Path) -> list[TargetSignature]:
    """Return one signature per polarisation of each ship that is alone in its chip."""
    signatures = []
    for record, bands in read_records(archive_path):
        if re.search(r"<(Multi_ship|Port)>1", record):
            continue
        tags = {tag: int(value) for tag, value in re.findall(r"<(\w+_[xy])>(\d+)<", record)}
        bow, stern = (
            [len(bands) // 2 + tags[f"{end}_{axis}"] - tags[f"Center_{axis}"] for axis in "xy"]
            for end in ("Head", "Tail")
        )
        hull = cv2.line(np.zeros(bands.shape[:2], np.uint8), bow, stern, 1, _HULL_PX).view(bool)
        for power in np.moveaxis(bands, -1, 0):
            excess = _subtract_clutter(power)
            # A peak outside the hull indicates a second object in the chip.
            if excess[hull].max() == excess.max() > 0:
                signatures.append(TargetSignature(excess / excess.max(), hull))
    return signatures


def read_records(archive_path: Path) -> list[tuple[str, Floats]]:
    """Return each ship's XML record, and its chip shaped (rows, columns, bands)."""
    archive = Archive(archive_path, str(archive_path))
    chips = {
        name[name.rindex("_x") :]: name
        for name in archive.member_sizes
        if name.startswith("Patch_Cal/") and name.endswith(".tif")
    }
    records = []
    try:
        # Ship.xml is not always well-formed, so it is read as text.
        for record in archive.read_member("Ship.xml").decode("latin-1").split("<ship>")[1:]:
            centre = dict(re.findall(r"<Center_([xy])>(\d+)<", record))
            file = io.BytesIO(archive.read_member(chips[f"_x{centre['x']}_y{centre['y']}.tif"]))
            records.append((record, np.atleast_3d(tifffile.imread(file))))
    except KeyError as error:
        raise BadInputError(f"{archive_path} is not an OpenSARShip archive ({error})") from None
    return records


def _subtract_clutter(power: Floats) -> Floats:
    """Subtract the chip's clutter, and taper its border so that pasting leaves no edge."""
    steps = np.arange(len(power))
    taper = np.clip(np.minimum(steps, steps[::-1]) / _TAPER_PX, 0, 1) ** 3
    excess = np.maximum(power - 3.5 * np.median(power), 0)
    return (excess * np.outer(taper, taper)).astype(np.float32)
