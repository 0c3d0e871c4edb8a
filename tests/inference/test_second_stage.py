import numpy as np
import pytest

from sarship.inference.second_stage import (
    ROI_SIZE_PX,
    compute_roi_coordinates,
    extract_roi,
    sample_foveated_roi,
)


def extract_foveated_roi(amplitude, xyxy):
    channels = np.broadcast_to(amplitude, (3, *amplitude.shape))
    return sample_foveated_roi(channels, compute_roi_coordinates(xyxy[None])[0])[2]


@pytest.mark.parametrize("extract", [extract_roi, extract_foveated_roi])
@pytest.mark.parametrize("seed", range(10))
def test_roi_is_centred_on_its_box_at_any_size(extract, seed):
    rng = np.random.default_rng(seed)
    width, height = rng.integers(2, rng.choice([12, 60, 200]), 2)
    amplitude = np.zeros((1000, 1100), np.float32)
    amplitude[400 : 400 + height, 450 : 450 + width] = 1
    roi = extract(amplitude, np.array([450.0, 400, 450 + width, 400 + height]))
    assert roi.shape == (ROI_SIZE_PX, ROI_SIZE_PX)
    np.testing.assert_allclose(roi, roi[::-1, ::-1], atol=0.04)
    assert roi[32, 32] == 1
    assert not roi[:10].any() and not roi[:, :10].any()


@pytest.mark.parametrize(("extract", "fill"), [(extract_roi, np.nan), (extract_foveated_roi, 0)])
def test_roi_border_holds_context_and_is_filled_outside_the_image(extract, fill):
    amplitude = np.ones((200, 200), np.float32)
    amplitude[:, 70:] = 5
    roi = extract(amplitude, np.array([10.0, 90, 40, 120]))
    np.testing.assert_allclose(roi[32, [0, 32, 50, 63]], [fill, 1, 1, 5], atol=1e-4)


def test_foveated_roi_keeps_distinct_channels():
    channels = np.arange(1, 4, dtype=np.float32)[:, None, None] * np.ones((50, 50), np.float32)
    roi = sample_foveated_roi(channels, compute_roi_coordinates(np.array([[20.0, 20, 30, 30]]))[0])
    assert roi[:, 32, 32].tolist() == [1, 2, 3]
