"""Simulated SAR images with ground truth, for training, the demo and tests."""
