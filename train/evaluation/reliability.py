"""Calibration: how the confidence in the top label compares with how often it is right."""

import numpy as np

from edge_runtime.datasets.metrics import Values, Weights, ratio
from train.evaluation.bins import Bins
from train.evaluation.outcomes import Outcomes

BINS = 10


class Reliability:
    def __init__(self, outcomes: Outcomes) -> None:
        self._confidence = outcomes.probabilities.max(axis=1).astype(np.float64)
        self._right = (outcomes.top == outcomes.truth).astype(np.float64)
        self._has_class = outcomes.has_class
        self._edges = np.linspace(0, 1, BINS + 1)
        self._bin = np.searchsorted(self._edges[1:-1], self._confidence)
        self._bins, self._gap = Bins(self._bin, BINS), self._right - self._confidence

    def error(self, weights: Weights) -> Values:
        """The expected calibration error: the gap in each bin, weighted by the bin's size."""
        gaps = self._bins.totals(weights * self._gap)
        return ratio(np.abs(gaps).sum(axis=1), weights.sum(axis=1))

    def diagram(self) -> list[dict[str, float]]:
        """The bins that hold images."""
        return [
            {
                "above": round(float(self._edges[index]), 6),
                "up_to": round(float(self._edges[index + 1]), 6),
                "images": int(inside.sum()),
                "confidence": float(self._confidence[inside].mean()),
                "accuracy": float(self._right[inside].mean()),
            }
            for index in range(BINS)
            if (inside := (self._bin == index) & self._has_class).any()
        ]
