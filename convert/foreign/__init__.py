"""Classifiers that were trained elsewhere: what the user must say of one, and checks of that."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge_runtime.datasets.metrics import Values, auc, score
from edge_runtime.diagnoses import canonical_label
from edge_runtime.errors import CheckFailedError, EdgeDermError, ModelError
from train.checkpoints.describing import malignant_labels
from train.evaluation.outcomes import Outcomes

SUFFIXES = (".keras", ".onnx", ".tflite")
ORIGIN = "data that the model's maker chose"
LICENCE = "that of the original model"
_NORMALISATIONS = {
    "imagenet": "0.485,0.456,0.406/0.229,0.224,0.225",
    "unit": "0/1",
    "signed": "0.5/0.5",
    "none": f"0/{1 / 255}",
}
_LEAST_SIDE, _MOST_SIDE = 96, 1024
_LEAST_LEAD_OVER_CHANCE = 0.1


@dataclass(frozen=True)
class Foreign:
    path: Path
    labels: tuple[str, ...]
    malignant: tuple[str, ...]
    scale: Values
    offset: Values
    """The model takes `scale * pixel + offset`, for each of red, green and blue."""

    @classmethod
    def from_options(
        cls, path: Path, labels: str | None, malignant: str | None, normalise: str | None
    ) -> "Foreign":
        if not path.is_file():
            raise ModelError(f"{path}: no such file")
        if not (labels and normalise):
            raise EdgeDermError(
                f"{path}: a model from elsewhere needs --labels, in the order of its outputs, "
                f"and --normalise: {', '.join(_NORMALISATIONS)} or MEAN/DEVIATION"
            )
        classes = tuple(map(canonical_label, labels.split(",")))
        if not all(classes) or len(set(classes)) != len(classes) or len(classes) < 2:
            raise EdgeDermError(f"--labels {labels}: give two or more, each of another diagnosis")
        return cls(path, classes, malignant_labels(malignant, classes), *_linear(normalise))

    @property
    def digest(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def input_side(self, shape: tuple[int | None, ...], channels_first: bool = False) -> int:
        """A size that the model leaves open is taken as 224."""
        dimensions = [*shape[2:], *shape[1:2]] if channels_first else [*shape[1:]]
        side = dimensions[0] or 224 if dimensions else 0
        is_square_rgb = [size or side for size in dimensions] == [side, side, 3]
        if not (is_square_rgb and _LEAST_SIDE <= side <= _MOST_SIDE):
            raise ModelError(
                f"{self.path}: takes {shape}, and must take one square RGB image of "
                f"{_LEAST_SIDE} to {_MOST_SIDE} pixels a side"
            )
        return side

    def gives_probabilities(self, output: NDArray[np.floating]) -> bool:
        """Or else logits. `output` is for one image."""
        if output.size != len(self.labels):
            raise ModelError(
                f"{self.path}: gives {output.size} values, and --labels names {len(self.labels)}"
            )
        return bool(output.min() >= 0 and abs(output.sum() - 1) < 0.05)  # int8 sums are rough.

    def check_skill(self, outcomes: Outcomes) -> None:
        """Labels in the wrong order, or the wrong normalisation, give no error but bad answers."""
        leads = {}
        if 0 < outcomes.is_malignant.sum() < len(outcomes.truth):
            area = auc(outcomes.is_malignant, outcomes.risk.astype(np.float32))
            leads[f"malignant AUC is {area:.2f}"] = area - 0.5
        if (present := len(set(outcomes.truth[outcomes.has_class]))) > 1:
            recall = score(outcomes.truth, outcomes.probabilities, self.labels).balanced_accuracy
            leads[f"balanced accuracy is {recall:.2f}"] = recall - 1 / present
        for figure, lead in leads.items():
            if lead < _LEAST_LEAD_OVER_CHANCE:
                raise CheckFailedError(
                    f"its {figure}, which is hardly better than guessing; "
                    "check the order of --labels, and --normalise"
                )


def _linear(normalise: str) -> tuple[Values, Values]:
    text = _NORMALISATIONS.get(normalise.lower(), normalise)
    try:
        mean, deviation = (
            np.array(part.split(","), float) * np.ones(3) for part in text.split("/")
        )
        if not (np.isfinite(mean + deviation).all() and deviation.min() > 0):
            raise ValueError
    except ValueError:
        raise EdgeDermError(
            f"--normalise {normalise}: give {', '.join(_NORMALISATIONS)}, or MEAN/DEVIATION "
            "for pixels from 0 to 1, each as one number or as three between commas"
        ) from None
    return 1 / (255 * deviation), -mean / deviation
