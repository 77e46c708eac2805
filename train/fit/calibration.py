"""Temperature and class offsets, fitted on validation images and folded into the dense layer."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from edge_runtime.datasets.metrics import Truth, softmax

if TYPE_CHECKING:
    from train.checkpoints.tensor_file import Arrays

# Worth about one image, so that a small or perfectly separated validation part changes little.
_PULL_TO_UNCHANGED = 1.0
_NEWTON_STEPS, _SETTLED = 50, 1e-6
_LEAST_SCALE = 0.05
"""A model that does worse than chance must not be turned upside down."""


@dataclass(frozen=True)
class Calibration:
    scale: float
    offsets: NDArray[np.float64]
    loss: float
    """The cross-entropy that remains."""

    def of_logits(self, logits: NDArray[np.float32]) -> NDArray[np.float32]:
        return (self.scale * logits + self.offsets).astype(np.float32)

    def of_weights(self, weights: "Arrays") -> "Arrays":
        kernel = (self.scale * weights["logits/kernel"]).astype(np.float32)
        return {
            **weights,
            "logits/kernel": kernel,
            "logits/bias": self.of_logits(weights["logits/bias"]),
        }


def fit_calibration(
    logits: NDArray[np.float32],
    truth: Truth,
    prior: NDArray[np.number],
    fits: Literal["both", "scale", "offsets"] = "both",
) -> Calibration:
    """Fit the probabilities to a population whose classes occur in the proportions `prior`.

    A class with no image keeps its offset, since the fit could only push it down. This is Newton's
    method, in NumPy alone so that `calibrate` runs on a device.
    """
    images, classes = logits.shape
    weights = prior[truth] / np.bincount(truth)[truth]
    weights = weights * images / weights.sum()
    start = logits + np.where(np.bincount(truth, minlength=classes), 0, -1e4)
    # How each logit moves with the change of scale, and with each offset.
    slopes = np.dstack([logits, np.broadcast_to(np.eye(classes), (images, classes, classes))])
    slopes *= [fits != "offsets", *[fits != "scale"] * classes]
    rows, pull = np.arange(images), 2 * _PULL_TO_UNCHANGED

    def loss(change: NDArray[np.float64]) -> float:
        adjusted = start + slopes @ change
        surprise = np.logaddexp.reduce(adjusted, axis=1) - adjusted[rows, truth]
        return float(weights @ surprise + pull * change @ change / 2)

    change = np.zeros(classes + 1)
    for _ in range(_NEWTON_STEPS):
        chances = softmax(start + slopes @ change)
        centred = slopes - np.einsum("ic,icp->ip", chances, slopes)[:, None]
        gradient = pull * change - weights @ centred[rows, truth]
        spread = (centred * np.sqrt(weights[:, None] * chances)[..., None]).reshape(-1, len(change))
        step = np.linalg.solve(spread.T @ spread + pull * np.eye(len(change)), gradient)
        while not loss(change - step) <= loss(change) and np.abs(step).max() > _SETTLED:
            step /= 2
        if not np.abs(step).max() > _SETTLED:
            break
        change -= step
    return Calibration(max(1 + float(change[0]), _LEAST_SCALE), change[1:], loss(change) / images)
