"""A small sample in which rare classes count as much as common ones."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, zip_longest

import numpy as np

from edge_runtime.datasets import Sample


def classes_in_turn(samples: Sequence[Sample], seed: int, count: int) -> list[Sample]:
    by_label = defaultdict(list)
    for index in np.random.default_rng(seed).permutation(len(samples)):
        by_label[samples[index].label].append(samples[index])
    in_turn = chain.from_iterable(zip_longest(*by_label.values()))
    return [sample for sample in in_turn if sample is not None][:count]
