"""Classification metrics, in NumPy alone so that a device can compute them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Truth = NDArray[np.int64]
Probabilities = NDArray[np.float32]


@dataclass(frozen=True)
class Scores:
    """Means over classes cover only the classes that have images."""

    images: int
    accuracy: float
    balanced_accuracy: float
    macro_f1: float
    macro_auc: float | None
    recall: dict[str, float]
    confusion: list[list[int]]


def score(truth: Truth, probabilities: Probabilities, labels: Sequence[str]) -> Scores:
    confusion = np.zeros((len(labels), len(labels)), np.int64)
    np.add.at(confusion, (truth, probabilities.argmax(axis=1)), 1)
    present = np.flatnonzero(confusion.sum(axis=1))
    hits = confusion.diagonal()[present]
    actual, called = confusion.sum(axis=1)[present], confusion.sum(axis=0)[present]
    areas = [auc(truth == c, probabilities[:, c]) for c in present] if len(present) > 1 else []
    return Scores(
        images=len(truth),
        accuracy=float(hits.sum() / len(truth)),
        balanced_accuracy=float(np.mean(hits / actual)),
        macro_f1=float(np.mean(2 * hits / (actual + called))),
        macro_auc=float(np.mean(areas)) if areas else None,
        recall={labels[int(c)]: float(r) for c, r in zip(present, hits / actual, strict=True)},
        confusion=confusion.tolist(),
    )


def auc(positive: NDArray[np.bool_], scores: Probabilities) -> float:
    """The chance that a positive outscores a negative; a tie counts half."""
    negatives = np.sort(scores[~positive])
    below = np.searchsorted(negatives, scores[positive], side="left")
    not_above = np.searchsorted(negatives, scores[positive], side="right")
    return float((below + not_above).mean() / (2 * len(negatives)))


def softmax(logits: NDArray[np.float32]) -> Probabilities:
    exponentials = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)
