"""Sea and land clutter as mean power before speckle, and land and no-data masks."""

from functools import partial

import cv2
import numpy as np

from sarship.core.arrays import Array, Bools, Floats
from sarship.simulation.fields import convert_db_to_power, generate_smooth_noise, sample_log_uniform
from sarship.simulation.targets import add_patch, generate_sidelobe_pattern

Shape = tuple[int, int]

_TOWN_BUILDINGS_PER_PX = 4e-3


def generate_sea_power(rng: np.random.Generator, shape: Shape) -> Floats:
    """Return a clutter level of about 1, with random wind, fronts, slicks, rain and artefacts."""
    generate_noise = partial(generate_smooth_noise, rng, shape)
    sample_scale = partial(sample_log_uniform, rng)
    db = rng.uniform(0, 2) * generate_noise(sample_scale(40, 400))
    if rng.random() < 0.2:  # a wind front, often with a bright edge
        side = generate_noise(250) + 0.1 * generate_noise(20)
        side *= sample_scale(5, 60)
        db += rng.uniform(1, 4) * np.tanh(side) + rng.uniform(0, 4) * np.exp(-(side**2))
    if rng.random() < 0.15:  # slicks
        streaks = generate_noise(sample_scale(15, 80), sample_scale(0.4, 2.5))
        db -= rng.uniform(3, 10) * np.exp(-((streaks * sample_scale(1, 8)) ** 2))
    if rng.random() < 0.25:  # rain cells
        cells = generate_noise(sample_scale(13, 45), sample_scale(1, 2.5))
        db += rng.uniform(3, 9) * np.clip(cells - rng.uniform(0.6, 1.5), 0, 1)
    if rng.random() < 0.1:  # the azimuth ambiguity of a town: a patch of streaks along azimuth
        streaks = generate_noise(rng.uniform(1.5, 3), rng.uniform(5, 12))
        patch = np.clip(generate_noise(sample_scale(25, 70)) - 0.3, 0, 1)
        db += rng.uniform(2, 4) * patch * np.clip(streaks + 0.5, 0, 2)
    if rng.random() < 0.12:  # a gain step between sub-swaths
        db[:, rng.integers(shape[1]) :] += rng.uniform(-4, 4)
    if rng.random() < 0.05:  # radio-frequency interference, in dashes along range
        dashes = generate_smooth_noise(rng, shape[::-1], 2, rng.uniform(30, 80)).T
        db += rng.uniform(2, 6) * np.clip(dashes - 0.8, 0, 1.3)
    return convert_db_to_power(db)


def generate_swell(rng: np.random.Generator, shape: Shape, spread_db: float) -> Floats:
    """Return the unit-mean multiplicative texture of swell."""
    scale_px, aspect = sample_log_uniform(rng, 2, 8), sample_log_uniform(rng, 0.6, 3)
    waves = generate_smooth_noise(rng, shape, scale_px, aspect)
    texture = convert_db_to_power(spread_db * waves)
    return texture / texture.mean()


def generate_land_mask(rng: np.random.Generator, shape: Shape) -> Bools:
    """Return a fractal coast, with random islets, piers and breakwaters."""
    elevation = generate_smooth_noise(rng, shape, sample_log_uniform(rng, 70, 300))
    coarse, fine = (generate_smooth_noise(rng, shape, scale_px) for scale_px in (25, 6))
    elevation += 0.2 * coarse + 0.04 * fine
    threshold = np.quantile(elevation[::8, ::8], rng.uniform(0.15, 1))
    land_mask = (elevation > threshold).astype(np.uint8)
    # Remove islets under 7 px, which are indistinguishable from low-contrast ships.
    land_mask = cv2.morphologyEx(land_mask, cv2.MORPH_OPEN, np.ones((7, 7), np.uint8))
    land_yx = np.argwhere(land_mask[::8, ::8]) * 8
    for _ in range(rng.integers(5) if len(land_yx) else 0):
        start_xy = land_yx[rng.integers(len(land_yx))][::-1]
        _draw_pier(rng, land_mask, start_xy, rng.uniform(20, 120))
    if rng.random() < 0.3:
        _draw_pier(rng, land_mask, rng.integers(0, shape[::-1]), rng.uniform(130, 400))
    for _ in range(rng.poisson(0.7)):
        angles = np.linspace(0, 2 * np.pi, 9, endpoint=False)
        radii = sample_log_uniform(rng, 7, 30) * rng.uniform(0.6, 1.3, len(angles))
        outline = rng.integers(0, shape[::-1]) + (radii * [np.cos(angles), np.sin(angles)]).T
        cv2.fillPoly(land_mask, [outline.astype(np.int32)], 1)
    return land_mask.view(bool)


def _draw_pier(rng: np.random.Generator, mask: Array, start_xy: Array, length_px: float) -> None:
    angles = rng.uniform(0, 2 * np.pi) + np.array([0, rng.choice((0, 0.4, np.pi / 2))])
    segments = length_px * np.array([[0.7], [0.3]]) * np.stack([np.cos(angles), np.sin(angles)], 1)
    path = np.cumsum([start_xy, *segments], axis=0).astype(np.int32)
    cv2.polylines(mask, [path], False, 1, int(rng.integers(1, 5)))


def add_land_clutter(rng: np.random.Generator, sea_power: Floats, land_mask: Bools) -> Floats:
    """Return `sea_power` with rural or urban clutter, 3 to 15 dB above 1, inside `land_mask`."""
    shape = (land_mask.shape[0], land_mask.shape[1])
    mean_db, spread_db = rng.uniform(3, 15), rng.uniform(1, 3)
    db = mean_db + spread_db * generate_smooth_noise(rng, shape, sample_log_uniform(rng, 3, 12))
    db += rng.uniform(0, 3) * generate_smooth_noise(rng, shape, sample_log_uniform(rng, 13, 50))
    land_power = convert_db_to_power(db)
    buildings_per_px = sample_log_uniform(rng, 1e-4, 2e-2)
    building_count = rng.poisson(land_mask.size * buildings_per_px)
    rows, cols = rng.integers(0, shape, (building_count, 2)).T
    land_power[rows, cols] *= rng.lognormal(3, 1.2, building_count).astype(np.float32)
    power = cv2.GaussianBlur(np.where(land_mask, land_power, sea_power), (0, 0), 0.8)
    inland = cv2.erode(land_mask.view(np.uint8), np.ones((25, 25), np.uint8), borderValue=0)
    # Only towns get reflectors: bare land resembles rough sea, where sidelobes indicate a ship.
    reflector_count = rng.poisson(1) if buildings_per_px > _TOWN_BUILDINGS_PER_PX else 0
    for row, col in rng.integers(0, shape, (reflector_count, 2)).tolist():
        if inland[row, col]:  # a corner reflector, whose sidelobes extend over the sea
            pattern = generate_sidelobe_pattern(rng, 100) * sample_log_uniform(rng, 1e3, 3e5)
            add_patch(power, pattern, row - 100, col - 100)
    return power


def generate_no_data_mask(rng: np.random.Generator, shape: Shape) -> Bools:
    """Return a half-plane at a random angle, or the stepped border of a GRD."""
    rows, cols = np.ogrid[: shape[0], : shape[1]]
    if rng.random() < 0.5:
        steps = rng.integers(0, shape[1] // 2, shape[0] // 64 + 1)
        return (cols < steps[rows // 64])[:, :: rng.choice((-1, 1))]
    angle = rng.uniform(0, 2 * np.pi)
    depth = (cols - shape[1] / 2) * np.cos(angle) + (rows - shape[0] / 2) * np.sin(angle)
    return depth > rng.uniform(-0.15, 0.45) * min(shape)
