"""Classification metrics, in NumPy alone so that a device can compute them.

`Weights` say how many times each image counts. With a row for each resample, one call scores
them all. A figure that is undefined, such as the recall of a class without images, is NaN.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Truth = NDArray[np.int64]
Probabilities = NDArray[np.float32]
Values = NDArray[np.float64]
Weights = NDArray[np.int64]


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
    """Of the images that have a class: a negative number says only benign or malignant."""
    truth, probabilities = truth[truth >= 0], probabilities[truth >= 0]
    confusion = np.zeros((len(labels), len(labels)))
    np.add.at(confusion, (truth, probabilities.argmax(axis=1)), 1)
    counts = ClassCounts(confusion)
    present = np.flatnonzero(counts.actual)
    areas = [auc(truth == c, probabilities[:, c]) for c in present] if len(present) > 1 else []
    return Scores(
        images=len(truth),
        accuracy=float(counts.accuracy),
        balanced_accuracy=float(counts.macro(counts.recall)),
        macro_f1=float(counts.macro(counts.f1)),
        macro_auc=float(np.mean(areas)) if areas else None,
        recall={labels[int(c)]: float(counts.recall[c]) for c in present},
        confusion=confusion.astype(int).tolist(),
    )


class ClassCounts:
    """The figures of a confusion matrix, or of a stack of them. True classes are in rows."""

    def __init__(self, confusion: Values) -> None:
        self.hits = confusion.diagonal(axis1=-2, axis2=-1)
        self.actual, self.called = confusion.sum(axis=-1), confusion.sum(axis=-2)

    @property
    def accuracy(self) -> Values:
        return ratio(self.hits.sum(axis=-1), self.actual.sum(axis=-1))

    @property
    def precision(self) -> Values:
        return ratio(self.hits, self.called)

    @property
    def recall(self) -> Values:
        return ratio(self.hits, self.actual)

    @property
    def f1(self) -> Values:
        return np.where(self.actual > 0, ratio(2 * self.hits, self.actual + self.called), np.nan)

    def macro(self, by_class: Values) -> Values:
        """The mean over the classes that have images and a defined figure."""
        return _defined_mean(by_class, np.sign(self.actual))

    def weighted(self, by_class: Values) -> Values:
        return _defined_mean(by_class, self.actual)


class Ranking:
    """How scores order positives against negatives. It sorts once, for any number of weights."""

    def __init__(self, positive: NDArray[np.bool_], scores: NDArray[np.floating]) -> None:
        order = np.argsort(scores)
        self._positives, self._negatives = order[positive[order]], order[~positive[order]]
        negative_scores, positive_scores = scores[self._negatives], scores[self._positives]
        self._below = np.searchsorted(negative_scores, positive_scores, side="left")
        self._not_above = np.searchsorted(negative_scores, positive_scores, side="right")

    def auc(self, weights: Weights) -> Values:
        """The chance that a positive outscores a negative; a tie counts half."""
        positives = weights.take(self._positives, axis=-1)
        negatives = _running_total(weights.take(self._negatives, axis=-1))
        beaten = negatives.take(self._below, axis=-1) + negatives.take(self._not_above, axis=-1)
        wins = np.einsum("...i,...i", positives, beaten) / 2
        return ratio(wins, positives.sum(axis=-1) * negatives[..., -1])

    def specificity_at(self, sensitivity: float, weights: Weights) -> Values:
        """At the highest threshold that keeps at least this share of the positives."""
        positives = _running_total(weights.take(self._positives, axis=-1))
        negatives = _running_total(weights.take(self._negatives, axis=-1))
        total = positives[..., -1:]
        lowest_kept = (ratio(total - positives[..., 1:], total) >= sensitivity).sum(axis=-1)
        below = np.append(self._below, 0)[lowest_kept]  # The extra entry serves no positives.
        cleared = np.take_along_axis(negatives, below[..., None], axis=-1)[..., 0]
        return ratio(cleared, negatives[..., -1] * np.sign(total[..., 0]))


def auc(positive: NDArray[np.bool_], scores: Probabilities) -> float:
    return float(Ranking(positive, scores).auc(np.ones(len(scores), np.int64)))


def roc_curve(positive: NDArray[np.bool_], scores: NDArray[np.floating]) -> Values:
    """Rows of false and true positive rate: (0, 0), then one for each score from the highest."""
    levels, level_of = np.unique(-scores, return_inverse=True)
    counts = [np.bincount(level_of, side, len(levels)) for side in (~positive, positive)]
    passed = _running_total(np.array(counts, np.int64)).T
    return ratio(passed, passed[-1])


def softmax(logits: NDArray[np.float32]) -> Probabilities:
    exponentials = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def ratio(part: NDArray[np.number], whole: NDArray[np.number]) -> Values:
    return part / np.where(whole > 0, whole, np.nan)


def _defined_mean(values: Values, weights: Values) -> Values:
    return ratio(np.nansum(values * weights, axis=-1), (weights * ~np.isnan(values)).sum(axis=-1))


def _running_total(weights: Weights) -> Weights:
    """Entry `i` is the sum of the first `i` weights."""
    totals = np.zeros((*weights.shape[:-1], weights.shape[-1] + 1), np.int64)
    np.cumsum(weights, axis=-1, out=totals[..., 1:])
    return totals
