"""Every figure of the report, for any weighting of the images."""

import numpy as np
from numpy.typing import NDArray

from edge_runtime.datasets.metrics import ClassCounts, Ranking, Values, Weights, ratio
from train.evaluation.bins import Bins
from train.evaluation.outcomes import Outcomes
from train.evaluation.reliability import Reliability

SENSITIVITY = 0.95
BY_CLASS = ("precision", "recall", "f1", "auc")


class Figures:
    """Sorts and bins once, so that each resample costs only sums."""

    def __init__(self, outcomes: Outcomes) -> None:
        classes = len(outcomes.labels)
        self._has_class = outcomes.has_class
        self._cells = Bins(outcomes.truth.clip(0) * classes + outcomes.top, classes**2)
        self._present = np.unique(outcomes.truth[outcomes.has_class])
        self._malignant = outcomes.is_malignant
        self._benign = ~self._malignant & outcomes.malignant_class.any()
        self._right_side = outcomes.malignant_class[outcomes.top] == self._malignant
        self._by_risk = Ranking(outcomes.is_malignant, outcomes.risk)
        self._by_class = [
            Ranking(outcomes.truth == index, scores)
            for index, scores in enumerate(outcomes.probabilities.T)
        ]
        self._reliability = Reliability(outcomes)

    def __call__(self, weights: Weights) -> dict[str, Values]:
        """A value for each row of `weights`; those in `BY_CLASS` have a column for each class."""
        classed = weights * self._has_class
        confusion = self._cells.totals(classed).reshape(len(weights), len(self._by_class), -1)
        counts = ClassCounts(confusion)
        areas = np.stack([ranking.auc(classed) for ranking in self._by_class], axis=1)
        by_class = dict(
            zip(BY_CLASS, (counts.precision, counts.recall, counts.f1, areas), strict=True)
        )
        # A resample that has lost a class would average over other classes than the figure does.
        complete = counts.actual[:, self._present].all(axis=1)
        macro = {name: np.where(complete, counts.macro(v), np.nan) for name, v in by_class.items()}
        return {
            "accuracy": counts.accuracy,
            "balanced_accuracy": macro["recall"],
            "specificity_at_95_sensitivity": self._by_risk.specificity_at(SENSITIVITY, weights),
            "malignant_auc": self._by_risk.auc(weights),
            "malignant_sensitivity": self._called_rightly(weights, self._malignant),
            "malignant_specificity": self._called_rightly(weights, self._benign),
            "calibration_error": self._reliability.error(classed),
            **{f"macro_{name}": values for name, values in macro.items()},
            **{f"weighted_{name}": counts.weighted(values) for name, values in by_class.items()},
            **by_class,
        }

    def _called_rightly(self, weights: Weights, side: NDArray[np.bool_]) -> Values:
        """The share of one side's images whose likeliest label is on that side."""
        return ratio(weights @ (side & self._right_side), weights @ side)
