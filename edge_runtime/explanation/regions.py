"""Divide a photo into regions for SHAP, and hide some of them."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from edge_runtime.photo import Pixels

GRID = 28
_BLUR_SHARE = 64 / 224
_COLOUR_WEIGHT = 0.1
_ROUNDS = 8


def featureless(pixels: Pixels) -> Pixels:
    """What stands in for a hidden region: the photo's lighting and skin tone, and no more."""
    from PIL import ImageFilter  # Kept off the start-up path of `infer`.

    blur = ImageFilter.BoxBlur(_BLUR_SHARE * len(pixels))
    return np.asarray(Image.fromarray(pixels).filter(blur))


def detail_of(pixels: Pixels, hidden: Pixels) -> NDArray[np.float64]:
    """For each cell of the grid, how much hiding it would change; never zero."""
    return np.abs(_cells(pixels) - _cells(hidden)).mean(1).reshape(GRID, GRID) + 2


def regions_of(pixels: Pixels, detail: NDArray[np.float64], count: int) -> NDArray[np.intp]:
    """A region's number for each cell of the grid.

    Regions follow colour, and are small where hiding removes the most. Plain skin would waste
    the budget.
    """
    colours, weights = _cells(pixels), detail.ravel()
    places = np.indices((GRID, GRID)).reshape(2, -1).T
    points = np.hstack([places, _COLOUR_WEIGHT * colours])
    centres, distances = [], np.ones(len(points)) * GRID**2
    for _ in range(count):  # Each starts where it is most needed, so no seed is involved.
        centres.append(points[np.argmax(weights * distances)])
        distances = np.minimum(distances, ((points - centres[-1]) ** 2).sum(1))
    means = np.array(centres)
    for _ in range(_ROUNDS):
        nearest = ((means**2).sum(1) - 2 * points @ means.T).argmin(1)
        members = (nearest == np.unique(nearest)[:, None]) * weights**2
        means = members @ points / members.sum(1, keepdims=True)
    return np.unique(nearest, return_inverse=True)[1].reshape(GRID, GRID)


class Masker:
    def __init__(self, pixels: Pixels, hidden: Pixels, regions: NDArray[np.intp]) -> None:
        self._pixels, self._regions = pixels, regions
        self._change = pixels ^ hidden
        self._spans = np.diff(np.arange(GRID + 1) * len(pixels) // GRID)

    def showing(self, shown: NDArray[np.bool_]) -> Pixels:
        """The photo with only these regions left as they are."""
        hidden = (~shown[self._regions]).repeat(3 * self._spans, 1).repeat(self._spans, 0)
        return self._pixels ^ self._change * hidden.reshape(self._pixels.shape)


def _cells(pixels: Pixels) -> NDArray[np.float64]:
    small = Image.fromarray(pixels).resize((GRID, GRID), Image.Resampling.BOX)
    return np.asarray(small, np.float64).reshape(-1, 3)
