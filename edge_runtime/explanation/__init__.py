"""The maps behind one answer."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_runtime.answers.prediction import Prediction
from edge_runtime.classifier import Classifier
from edge_runtime.companion import open_companion
from edge_runtime.errors import ModelError
from edge_runtime.explanation.shapley import RegionValues, explain_regions
from edge_runtime.photo import PhotoSource


@dataclass(frozen=True)
class Explanation:
    label: str
    gradcam: NDArray[np.float32] | None
    branches: dict[str, NDArray[np.float32]] = field(default_factory=dict)
    """Each one's map of what it adds to the label's logit, beyond the average label's."""
    shap: RegionValues | None = None

    @property
    def agreement(self) -> float | None:
        """The correlation of the two maps on Grad-CAM's grid. None unless both have a pattern."""
        if self.gradcam is None or self.shap is None:
            return None
        side, cells = len(self.gradcam), len(self.shap.values)
        pooling = np.equal.outer(np.arange(side), np.arange(cells) * side // cells)
        pooled = pooling @ self.shap.values @ pooling.T
        if not (np.ptp(pooled) and np.ptp(self.gradcam)):
            return None
        return float(np.corrcoef(pooled.ravel(), self.gradcam.ravel())[0, 1])

    def to_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"label": self.label}
        if self.branches:
            fields["branches"] = {name: float(each.mean()) for name, each in self.branches.items()}
        if self.shap:
            fields |= {"shap_base": self.shap.base, "agreement": self.agreement}
        return fields


def from_maps(prediction: Prediction, label: str | None = None) -> Explanation:
    """Grad-CAM, from the maps that came with the answer."""
    index = prediction.index_of(label)
    branches = {
        name: maps[..., index] - maps.mean(-1) for name, maps in prediction.branch_maps.items()
    }
    return Explanation(list(prediction.scores)[index], prediction.gradcam(label), branches)


@dataclass
class Explainer:
    """Explains the answers of `classifier`. Grad-CAM comes from `companion` if there is one."""

    classifier: Classifier
    gradcam: bool = True
    shap: bool = False
    companion: Classifier | None = None
    budget: int | None = None
    seed: int = 0
    progress: bool = False

    def __post_init__(self) -> None:
        if self.gradcam and not self.classifier.info.has_maps:
            raise ModelError(f"{self.classifier.path}: this model can give no Grad-CAM; use SHAP")
        if self.gradcam and self.classifier.info.maps_from_companion and not self.companion:
            self.companion = open_companion(self.classifier)

    def explain(
        self, photo: PhotoSource, prediction: Prediction, label: str | None = None
    ) -> Explanation:
        label = self.classifier.info.labels[prediction.index_of(label)]
        explanation = Explanation(label, None)
        if self.gradcam:
            mapped = self.companion.predict(photo) if self.companion else prediction
            explanation = from_maps(mapped, label)
        if not self.shap:
            return explanation
        values = explain_regions(
            self.classifier, photo, label, self.budget, self.seed, progress=self.progress
        )
        return replace(explanation, shap=values)
