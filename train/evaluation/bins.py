"""Sums over fixed bins of images, for many weightings at once."""

import numpy as np
from numpy.typing import NDArray

from edge_runtime.datasets.metrics import Values


class Bins:
    """A product with a one-hot matrix would do, but BLAS's threads crawl on a busy machine."""

    def __init__(self, bin_of: NDArray[np.int64], count: int) -> None:
        self._order, self._count = np.argsort(bin_of, kind="stable"), count
        self._filled, self._starts = np.unique(bin_of[self._order], return_index=True)

    def totals(self, values: NDArray[np.number]) -> Values:
        """From a column for each image to a column for each bin."""
        totals = np.zeros((len(values), self._count))
        in_order = values.take(self._order, axis=1)
        totals[:, self._filled] = np.add.reduceat(in_order, self._starts, axis=1)
        return totals
