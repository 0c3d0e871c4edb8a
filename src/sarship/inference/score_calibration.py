"""Platt scaling, from a network's raw score (an IoU estimate) to the probability of a ship."""

from collections.abc import Sequence

import numpy as np

from sarship.core.arrays import Bools, Floats

#: The lowest score that is reported, before and after calibration.
MIN_SCORE = 0.01
# A fraction of the raw score is kept, so that boxes with saturated probabilities keep their order.
_RAW_WEIGHT = 0.04
_PRIOR = np.array([10.0, -4.0])  # typical of trained networks; regularises fits on few boxes
_PRIOR_WEIGHT = 0.01


def calibrate_scores(raw_scores: Floats, calibration: Sequence[float]) -> Floats:
    """`calibration` is the slope and offset of a logistic curve, or empty for the identity."""
    if not calibration:
        return raw_scores
    probability = apply_sigmoid(calibration[0] * raw_scores + calibration[1])
    return MIN_SCORE + _RAW_WEIGHT * raw_scores + (1 - MIN_SCORE - _RAW_WEIGHT) * probability


def fit_calibration(raw_scores: Floats, is_true_positive: Bools) -> list[float]:
    """Fit a logistic regression (Platt, 1999). Return [] if its slope is not positive."""
    terms, fit = np.column_stack([raw_scores, np.ones(len(raw_scores))]), np.zeros(2)
    for _ in range(30):
        probability = apply_sigmoid(terms @ fit)
        gradient = terms.T @ (probability - is_true_positive) + _PRIOR_WEIGHT * (fit - _PRIOR)
        hessian = (terms.T * probability * (1 - probability)) @ terms + _PRIOR_WEIGHT * np.eye(2)
        fit -= np.linalg.solve(hessian, gradient)
    return fit.round(3).tolist() if fit[0] > 0 else []


def apply_sigmoid(logits: Floats) -> Floats:
    return (1 + np.tanh(logits / 2)) / 2
