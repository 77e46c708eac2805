"""Samples as network inputs and class numbers."""

from collections.abc import Iterator, Sequence

import numpy as np

from edge_runtime.datasets.dataset import Sample
from edge_runtime.datasets.metrics import Truth
from edge_runtime.diagnoses import BROAD_LABELS, VOCABULARY, canonical_label
from edge_runtime.photo import Pixels, prepare
from edge_runtime.photo.framing import Framing
from edge_runtime.support.parallel import map_ahead, usable_cores

ONLY_BENIGN, ONLY_MALIGNANT = -1, -2
"""The class numbers of images that are known only as one or the other."""


def read_pixels(samples: Sequence[Sample], side: int, framing: Framing) -> Iterator[Pixels]:
    return map_ahead(lambda sample: prepare(sample.path, side, framing), samples, usable_cores())


def truth_of(samples: Sequence[Sample], labels: Sequence[str]) -> Truth:
    """A known diagnosis that is not among `labels` counts as just benign or malignant."""
    numbers = class_numbers(labels)
    if unknown := next((sample for sample in samples if sample.label not in numbers), None):
        raise ValueError(f"{unknown.path}: the model has no label '{unknown.label}'")
    return np.array([numbers[sample.label] for sample in samples], np.int64)


def class_numbers(labels: Sequence[str]) -> dict[str, int]:
    """For every label that a model with these classes can be scored on."""
    known = VOCABULARY | BROAD_LABELS
    own = {canonical_label(label): number for number, label in enumerate(labels)}
    sides = {False: own.get("benign", ONLY_BENIGN), True: own.get("malignant", ONLY_MALIGNANT)}
    return {label: sides[diagnosis.malignant] for label, diagnosis in known.items()} | own
