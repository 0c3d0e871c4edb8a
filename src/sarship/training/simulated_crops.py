"""Crops that resemble Sentinel-1 at 10 to 40 m: target signatures on simulated clutter."""

from collections.abc import Sequence

import numpy as np

from sarship.core import boxes
from sarship.inference.preprocessing import estimate_clutter_level
from sarship.simulation.clutter import generate_land_mask, generate_no_data_mask
from sarship.simulation.fields import sample_log_uniform
from sarship.simulation.image import SimulatedImage, scatter_ships, simulate_sea
from sarship.simulation.targets import TargetSignature, add_specular_return, synthesise_signature
from sarship.training.crop import Crop
from sarship.training.radiometric_augmentation import (
    add_sidelobes,
    apply_post_processing,
    encode_power,
    sample_sensor,
)

_MAX_CONTRAST_DB = 52.0


class SimulatedCropSource:
    def __init__(self, signatures: Sequence[TargetSignature] = ()) -> None:
        self._signatures = signatures

    def __call__(self, rng: np.random.Generator, size_px: int) -> Crop:
        shape, sensor = (size_px, size_px), sample_sensor(rng)
        swell_db = rng.uniform(0, 1.8) if rng.random() < 0.55 else 0.0
        land_mask = generate_land_mask(rng, shape) if rng.random() < 0.12 else None
        image = simulate_sea(
            rng,
            shape,
            land_mask=land_mask,
            looks=sensor.looks,
            blur_px=sensor.correlation_px,
            swell_db=swell_db,
        )
        # No ship may be fainter than the sea spikes that the swell causes.
        contrast_db = (sensor.min_contrast_db + 0.3 + 1.3 * swell_db**2, _MAX_CONTRAST_DB)
        ship_count = rng.poisson(size_px / 45) if rng.random() < 0.75 else 0
        scatter_ships(
            rng,
            image,
            ship_count,
            contrast_db=contrast_db,
            scale=sensor.scale,
            real_signatures=self._signatures,
        )
        if rng.random() < 0.15:
            _add_specular_target(rng, image)
        power = image.power / float(np.median(image.clutter_power[::8, ::8]))
        if rng.random() < 0.35:
            power = add_sidelobes(rng, power)
        amplitude, radiometry = encode_power(rng, apply_post_processing(rng, power, sensor.looks))
        is_hidden = np.zeros(len(image.ships_xyxy), bool)
        if rng.random() < 0.12:
            is_border = generate_no_data_mask(rng, shape)
            is_black = not radiometry.is_calibrated and rng.random() < 0.7
            amplitude[is_border] = 0 if is_black else np.nan
            columns, rows = (
                boxes.get_centres_xy(image.ships_xyxy).clip(0, size_px - 1).astype(int).T
            )
            is_hidden = is_border[rows, columns]
        crop = Crop(amplitude, estimate_clutter_level(amplitude), radiometry, image.ships_xyxy)
        return crop.ignore_ships(is_hidden).clip_labels()


def _add_specular_target(rng: np.random.Generator, image: SimulatedImage) -> None:
    """Add a small ship with a strong sidelobe pattern."""
    signature = add_specular_return(
        rng, synthesise_signature(rng, sample_log_uniform(rng, 1.5, 15))
    )
    row, column = rng.integers(0, image.power.shape).tolist()
    image.add_ship(signature, row, column, rng.uniform(30, 65))
