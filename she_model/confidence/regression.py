"""Logistic regression. A list of weights has one for each feature, and then the intercept."""

from collections.abc import Sequence

import numpy as np

from she_model.metrics.metric import Floats

_INTERCEPT_L2_PENALTY = 0.1
# Standardising would blow up a feature that hardly varies.
_MIN_STANDARD_DEVIATION = 0.05


def sigmoid(log_odds: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


def logits(features: Floats, weights: Sequence[float]) -> Floats:
    *slopes, intercept = weights
    return features @ slopes + intercept


def fit_weights(features: Floats, labels: Floats, l2_penalties: Sequence[float]) -> list[float]:
    """From (rows, features), a label from 0 to 1 for each row, and a penalty for each standardised feature."""
    from scipy.optimize import minimize  # Describing needs the rest of this file, and this import is slow.

    means = features.mean(0)
    deviations = features.std(0).clip(min=_MIN_STANDARD_DEVIATION)
    inputs = np.column_stack([(features - means) / deviations, np.ones(len(features))])
    penalties = np.append(l2_penalties, _INTERCEPT_L2_PENALTY)

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        log_odds = inputs @ weights
        cross_entropy = np.sum(np.logaddexp(0, log_odds) - labels * log_odds)
        loss = cross_entropy + penalties @ weights**2 / 2
        gradient = inputs.T @ (sigmoid(log_odds) - labels) + penalties * weights
        return loss, gradient

    solution = minimize(loss_and_gradient, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B", tol=1e-7).x
    # Undo the standardising, so that the weights apply to the features as they are.
    weights = solution[:-1] / deviations
    intercept = solution[-1] - weights @ means
    return [*weights.tolist(), float(intercept)]
