import pytest


@pytest.fixture(autouse=True)
def reduce_sample_counts(monkeypatch):
    """Validation and int8 calibration would otherwise dominate the time of a tiny run."""
    monkeypatch.setattr("sarship.training.validation._SIMULATED_CROP_COUNT", 4)
    monkeypatch.setattr("sarship.training.export._CALIBRATION_BATCHES", 4)
