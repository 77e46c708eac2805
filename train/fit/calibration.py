"""Temperature and class offsets, fitted on validation images and folded into the dense layer."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from edge_runtime.datasets.metrics import Truth
from train.checkpoints.tensor_file import Arrays

# Worth about one image, so that a small or perfectly separated validation part changes little.
_PULL_TO_UNCHANGED = 1.0


@dataclass(frozen=True)
class Calibration:
    scale: float
    offsets: NDArray[np.float64]
    loss: float
    """The cross-entropy that remains."""

    def of_logits(self, logits: NDArray[np.float32]) -> NDArray[np.float32]:
        return (self.scale * logits + self.offsets).astype(np.float32)

    def of_weights(self, weights: Arrays) -> Arrays:
        kernel = (self.scale * weights["logits/kernel"]).astype(np.float32)
        return {
            **weights,
            "logits/kernel": kernel,
            "logits/bias": self.of_logits(weights["logits/bias"]),
        }


def fit_calibration(
    logits: NDArray[np.float32],
    truth: Truth,
    prior: NDArray[np.floating],
    *,
    with_offsets: bool = True,
) -> Calibration:
    """Fit the probabilities to a population whose classes occur in the proportions `prior`."""
    weights = prior[truth] / np.bincount(truth)[truth]
    weights *= len(truth) / weights.sum()

    def loss(parameters: NDArray[np.float64]) -> float:
        adjusted = np.exp(parameters[0]) * logits.astype(np.float64) + parameters[1:]
        log_likelihood = log_softmax(adjusted, axis=1)[np.arange(len(truth)), truth]
        return float(_PULL_TO_UNCHANGED * parameters @ parameters - weights @ log_likelihood)

    bounds = [(None, None), *[(0, 0)] * logits.shape[1]]
    found = minimize(loss, np.zeros(len(bounds)), bounds=None if with_offsets else bounds)
    return Calibration(float(np.exp(found.x[0])), found.x[1:], float(found.fun) / len(truth))
