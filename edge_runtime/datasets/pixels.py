"""Samples as network inputs and class numbers."""

from collections.abc import Iterator, Sequence

import numpy as np

from edge_runtime.datasets.dataset import Sample
from edge_runtime.metrics import Truth
from edge_runtime.parallel import map_ahead, usable_cores
from edge_runtime.photo import Pixels, prepare


def read_pixels(samples: Sequence[Sample], side: int) -> Iterator[Pixels]:
    return map_ahead(lambda sample: prepare(sample.path, side), samples, usable_cores())


def truth_of(samples: Sequence[Sample], labels: Sequence[str]) -> Truth:
    return np.array([labels.index(sample.label) for sample in samples], np.int64)
