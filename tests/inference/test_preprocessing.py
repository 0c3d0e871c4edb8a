import numpy as np
import pytest

from sarship.inference.channels import (
    compute_fusion_weights,
    compute_laplacian_levels,
    compute_otsu_mask,
    recombine_bands,
)
from sarship.inference.preprocessing import (
    build_network_input,
    compute_log_contrast,
    estimate_clutter_level,
    restore_thermal_noise,
)
from sarship.readers.radiometry import CALIBRATED_RADIOMETRY, UINT8_RADIOMETRY, Radiometry

KERNEL = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]) / 256


def blur_image(image):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 2, "reflect"), (5, 5))
    return (windows * KERNEL).sum(axis=(2, 3))


def upsample_image(image):
    sparse = np.zeros(2 * np.array(image.shape))
    sparse[::2, ::2] = 4 * image
    return blur_image(sparse)


@pytest.fixture
def image():
    pixels = np.random.default_rng(0).normal(0, 0.1, (64, 96)).astype(np.float32)
    pixels[20:30, 40:60] += 3
    return pixels


def test_channels_follow_equations_1_to_4(image):
    g = [image]
    for _ in range(3):
        g.append(blur_image(g[-1])[::2, ::2])
    l0, l1, l2 = (g[k] - upsample_image(g[k + 1]) for k in range(3))
    levels = [l0, upsample_image(l1), upsample_image(upsample_image(l2))]
    norms = np.array([np.linalg.norm(level[20:30, 40:60]) for level in levels])
    detail = np.tensordot(norms / norms.sum(), levels, 1)
    np.testing.assert_allclose(recombine_bands(image), [image, levels[2], detail], atol=1e-5)


def test_an_empty_mask_gives_equal_weights():
    flat = np.ones((32, 32), np.float32)
    assert (
        compute_fusion_weights(compute_laplacian_levels(flat), compute_otsu_mask(flat))
        == [1 / 3] * 3
    )


@pytest.mark.parametrize("shape", [(1, 1), (3, 70), (37, 51)])
def test_any_size_works(shape):
    amplitude = np.random.default_rng(0).random(shape, np.float32)
    channels = build_network_input(
        amplitude, estimate_clutter_level(amplitude), CALIBRATED_RADIOMETRY, "br"
    )
    assert channels.shape == (3, *shape)
    assert np.isfinite(channels).all()


def test_normalisation_ignores_the_unit_of_amplitude(image):
    small, large = np.exp(image) * 0.01, np.exp(image) * 300
    np.testing.assert_allclose(
        *(compute_log_contrast(a, estimate_clutter_level(a)) for a in (small, large)), atol=1e-5
    )


@pytest.mark.parametrize("other", [np.nan, 0, 500])
def test_clutter_level_is_robust_to_no_data_margins_or_land(other):
    amplitude = np.full((160, 160), 30, np.float32)
    amplitude[:, :96] = other
    assert estimate_clutter_level(amplitude) == 30


def test_absolute_intensity_channels_apply_to_uncalibrated_images_of_any_type():
    pixels = np.array([[np.nan, 0, 51, 255]], np.float32)
    contrast, raised, lowered = build_network_input(
        pixels, 10, UINT8_RADIOMETRY, "absolute_intensity"
    )
    np.testing.assert_array_equal(contrast, compute_log_contrast(pixels, 14))
    np.testing.assert_allclose(
        [raised - contrast, contrast - lowered], [[[0, 0, 0.3, 1.5]]] * 2, 1e-5
    )
    wide = build_network_input(
        257 * pixels, 257 * 10, Radiometry(intensity_offset=257 * 4), "absolute_intensity"
    )
    np.testing.assert_allclose(wide, [contrast, raised, lowered], atol=1e-6)
    calibrated = build_network_input(pixels, 10, CALIBRATED_RADIOMETRY, "absolute_intensity")
    np.testing.assert_array_equal(calibrated, [compute_log_contrast(pixels, 10)] * 3)


def test_no_data_has_zero_contrast():
    assert compute_log_contrast(np.array([[np.nan, 30]], np.float32), 30).tolist() == [[0, 0]]


@pytest.mark.parametrize("zero_fraction", [0.05, 0.3, 0.7])
def test_restoring_noise_recovers_the_clutter_level_and_leaves_no_data(zero_fraction):
    power = np.random.default_rng(0).gamma(4.4, 0.001, (128, 128)).astype(np.float32)
    denoised = np.maximum(power - np.quantile(power, zero_fraction), 0).astype(np.float32)
    denoised[:, :20] = np.nan
    restored = restore_thermal_noise(np.sqrt(denoised))
    assert np.array_equal(np.isnan(restored), np.isnan(denoised))
    assert estimate_clutter_level(restored) == pytest.approx(
        estimate_clutter_level(np.sqrt(power)), rel=0.08
    )


def test_restoring_noise_leaves_a_margin_of_zeros_alone():
    amplitude = np.sqrt(np.random.default_rng(0).gamma(4.4, 0.001, (128, 128))).astype(np.float32)
    amplitude[:, :24] = 0
    assert np.array_equal(restore_thermal_noise(amplitude), amplitude)
