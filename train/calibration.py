"""Temperature and class offsets, fitted on validation images and folded into the dense layer."""

import keras
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from edge_runtime.metrics import Truth

# Worth about one image, so that a small or perfectly separated validation part changes little.
_PULL_TO_UNCHANGED = 1.0


def calibrate(
    dense: keras.layers.Dense,
    logits: NDArray[np.float32],
    truth: Truth,
    prior: NDArray[np.floating],
) -> None:
    """Fit the probabilities to a population whose classes occur in the proportions `prior`."""
    weights = prior[truth] / np.bincount(truth)[truth]
    weights *= len(truth) / weights.sum()

    def loss(parameters: NDArray[np.float64]) -> float:
        adjusted = np.exp(parameters[0]) * logits.astype(np.float64) + parameters[1:]
        log_likelihood = log_softmax(adjusted, axis=1)[np.arange(len(truth)), truth]
        return float(_PULL_TO_UNCHANGED * parameters @ parameters - weights @ log_likelihood)

    log_scale, *offsets = minimize(loss, np.zeros(1 + logits.shape[1])).x
    kernel, bias = dense.get_weights()
    dense.set_weights([kernel * np.exp(log_scale), bias * np.exp(log_scale) + offsets])
