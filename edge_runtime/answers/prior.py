"""A clinic's own mix of diagnoses, which `calibrate` fits and the runtime applies."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_TINY = 1e-30


@dataclass(frozen=True)
class Prior:
    """Lesions keep their order by risk, so a threshold carries over exactly."""

    malignant_odds: float
    """What the odds of malignancy are multiplied by."""
    weights: Sequence[float]
    """For each label, what shares out its side's probability: the malignant or the benign."""

    def __post_init__(self) -> None:
        if not all(0 < factor < np.inf for factor in (self.malignant_odds, *self.weights)):
            raise ValueError("the prior's factors must be above 0")

    def of_risk(self, risk: float) -> float:
        return risk * self.malignant_odds / (1 - risk + risk * self.malignant_odds)

    def applied(
        self, probabilities: NDArray[np.floating], is_malignant: NDArray[np.bool_]
    ) -> NDArray[np.float64]:
        """The labels are on the last axis."""
        same_side = np.equal.outer(is_malignant, is_malignant)
        weighted = probabilities * np.asarray(self.weights)
        shifted = weighted * (probabilities @ same_side) / (weighted @ same_side + _TINY)
        shifted *= np.where(is_malignant, self.malignant_odds, 1)
        return shifted / shifted.sum(axis=-1, keepdims=True)

    def then(self, later: Prior) -> Prior:
        weights = np.multiply(self.weights, later.weights).tolist()
        return Prior(self.malignant_odds * later.malignant_odds, weights)
