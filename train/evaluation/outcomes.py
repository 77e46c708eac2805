"""A model's answers beside the truth, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from edge_runtime.datasets import Sample
from edge_runtime.datasets.metrics import Probabilities, Truth, Values
from edge_runtime.datasets.pixels import ONLY_BENIGN, ONLY_MALIGNANT, truth_of
from edge_runtime.diagnoses import is_melanoma
from edge_runtime.errors import ModelError

Rows = NDArray[np.int64]


@dataclass(frozen=True)
class Outcomes:
    labels: tuple[str, ...]
    malignant_class: NDArray[np.bool_]
    truth: Truth
    """Negative for an image that is known only as benign or malignant."""
    probabilities: Probabilities
    lesion: Rows
    """Numbered from 0 without gaps."""
    is_melanoma: NDArray[np.bool_]

    @classmethod
    def of(
        cls,
        samples: Sequence[Sample],
        probabilities: Probabilities,
        labels: Sequence[str],
        malignant: Sequence[str],
    ) -> "Outcomes":
        if not samples or probabilities.shape != (len(samples), len(labels)):
            raise ValueError(
                f"{len(samples)} samples and {len(labels)} labels cannot be scored "
                f"with probabilities of shape {probabilities.shape}"
            )
        if len(broken := np.flatnonzero(~np.isfinite(probabilities).all(axis=1))):
            raise ModelError(f"{samples[broken[0]].path}: the model's answer is not a number")
        malignant_class = np.zeros(len(labels), np.bool_)
        malignant_class[[labels.index(label) for label in malignant]] = True
        lesion = _numbered(np.array([sample.lesion for sample in samples]))
        truth = truth_of(samples, labels)
        melanoma = np.array([is_melanoma(sample.label) for sample in samples])
        melanoma &= _sides(malignant_class)[truth]
        return cls(tuple(labels), malignant_class, truth, probabilities, lesion, melanoma)

    def only(self, rows: Rows | NDArray[np.bool_]) -> "Outcomes":
        return replace(
            self,
            truth=self.truth[rows],
            probabilities=self.probabilities[rows],
            lesion=_numbered(self.lesion[rows]),
            is_melanoma=self.is_melanoma[rows],
        )

    def with_classes_only_for(self, rows: NDArray[np.bool_]) -> "Outcomes":
        """The other images count as just benign or malignant."""
        sides = np.where(self.is_malignant, ONLY_MALIGNANT, ONLY_BENIGN)
        return replace(self, truth=np.where(rows, self.truth, sides))

    @property
    def lesions(self) -> int:
        return int(self.lesion.max()) + 1

    @cached_property
    def top(self) -> Truth:
        return self.probabilities.argmax(axis=1)

    @cached_property
    def is_malignant(self) -> NDArray[np.bool_]:
        return _sides(self.malignant_class)[self.truth]

    @cached_property
    def has_class(self) -> NDArray[np.bool_]:
        return self.truth >= 0

    @cached_property
    def belief_in_truth(self) -> Values:
        """The probability of each image's class or, where it has none, of its side."""
        of_class = self.probabilities[np.arange(len(self.truth)), self.truth.clip(0)]
        of_side = np.where(self.is_malignant, self.risk, 1 - self.risk)
        return np.where(self.has_class, of_class, of_side)

    @cached_property
    def risk(self) -> Values:
        """The probability of malignancy."""
        return self.probabilities[:, self.malignant_class].sum(axis=1, dtype=np.float64).clip(0, 1)


def _numbered(names: NDArray[np.generic]) -> Rows:
    return np.unique(names, return_inverse=True)[1]


def _sides(malignant_class: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Whether each class number is malignant, with ONLY_MALIGNANT and ONLY_BENIGN at the end."""
    return np.append(malignant_class, [True, False])
