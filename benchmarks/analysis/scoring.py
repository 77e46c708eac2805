"""Accuracy on images that no model under test has learned from."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.results import METRICS, Accuracy, Estimate
from edge_runtime.datasets import Dataset, Sample, Split
from edge_runtime.datasets.metrics import Probabilities
from edge_runtime.errors import DataError
from edge_runtime.model_file import ModelInfo
from edge_runtime.support.progress import note
from train.evaluation.outcomes import Outcomes
from train.evaluation.selection import check_labels
from train.evaluation.summary import resamples_for, summarise


def unseen_samples(
    dataset: Dataset, splits: Sequence[Split], infos: Sequence[ModelInfo]
) -> list[Sample]:
    """The same for every model. They are in order of digest, so the first few are a fair draw."""
    learned = set().union(*(split.learned_groups(dataset) for split in splits))
    unseen = [sample for sample in dataset.samples if sample.group not in learned]
    if not unseen:
        raise DataError(f"{dataset.name}: every image shows a lesion that a model learned from")
    if len(unseen) < len(dataset.samples):
        count = len(dataset.samples) - len(unseen)
        note(f"Left out {count:,} images of lesions that a model was trained or validated on")
    for info in infos:
        check_labels(dataset, unseen, info.labels, info.malignant)
    return unseen


def accuracy_of(
    samples: Sequence[Sample], scores: Probabilities, info: ModelInfo, refused: int | None = None
) -> Accuracy:
    outcomes = Outcomes.of(samples, scores, info.labels, info.malignant)
    summary = summarise(outcomes, resamples_for(len(samples)), seed=0)
    figures: dict[str, Any] = {
        metric: None if summary[metric]["value"] is None else Estimate(**summary[metric])
        for metric in METRICS
    }
    called_benign = ~outcomes.malignant_class[outcomes.top]
    return Accuracy(
        "measured",
        len(samples),
        **figures,
        images_digest=_digest([(sample.key, sample.lesion, sample.label) for sample in samples]),
        refused=refused,
        wrong=outcomes.lesion[outcomes.has_class & (outcomes.top != outcomes.truth)].tolist(),
        missed=outcomes.lesion[np.logical_and(outcomes.is_malignant, called_benign)].tolist(),
    )


def stored_accuracy(info: ModelInfo, split: Split) -> Accuracy | None:
    if not info.measured:
        return None
    figures: dict[str, Any] = {
        metric: Estimate(info.measured[metric]) if metric in info.measured else None
        for metric in METRICS
    }
    digest = _digest(sorted(key for key, part in split.part_of.items() if part == "validation"))
    return Accuracy("model file", int(info.measured["images"]), **figures, validation_digest=digest)


def _digest(images: Sequence[object]) -> str:
    return hashlib.sha256(repr(images).encode()).hexdigest()[:16]
