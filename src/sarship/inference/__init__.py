"""Inference: preprocessing, prescreening, tiling, the detectors and NMS."""
