"""The batch for each step of a run. A resumed run sees the batches that it would have seen."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from train.backends import Tensor
from train.data.anchors import Anchors, possible_classes
from train.data.artefacts import with_artefacts
from train.data.augmentation import Changes, compress_some, draw_changes, draw_grain
from train.data.examples import Examples
from train.recipes import Recipe

_SMALL_SIDE = 160
# A class with a handful of images in one source is drawn as if it had this many more.
_SMOOTHING_IMAGES = 30
# Without it, nothing would teach that a source's photos are not of a class that it lacks.
_POOLED_SHARE = 0.25


class Rows(NamedTuple):
    """A row for each image."""

    inputs: Tensor
    possible: Tensor
    """1 for each class that it may be."""
    offsets: Tensor
    mixed: Tensor
    """The next image's share in mixup."""
    changes: Changes | None = None
    """None for cached maps, which are not augmented."""
    originals: Tensor | None = None
    """For a teacher that is to see the images before any change but their warp."""
    anchors: Anchors | None = None


class Batch(NamedTuple):
    rows: Rows
    seed: Tensor
    grain: Tensor | None = None


class Batches:
    def __init__(
        self,
        train: Examples,
        is_malignant: NDArray[np.bool_],
        recipe: Recipe,
        replicas: int,
        seed: int,
    ) -> None:
        """`is_malignant` has an entry for each class."""
        self._train, self._recipe, self._seed = train, recipe, seed
        self.size = replicas * max(1, min(recipe.batch_size, len(train.truth)) // replicas)
        self.per_epoch = max(1, len(train.truth) // self.size)
        self.steps = self.per_epoch * recipe.epochs
        self._possible = possible_classes(train.truth, is_malignant).astype(np.float32)
        sources = train.sources if recipe.by_source else np.zeros_like(train.sources)
        _, cells, sizes = np.unique(
            sources * (len(is_malignant) + 2) + train.truth, return_inverse=True, return_counts=True
        )
        sizes += _SMOOTHING_IMAGES * recipe.by_source
        self._chances = sizes[cells] ** (recipe.sampling_power - 1.0)
        self._chances /= self._chances.sum()
        shares = _class_shares(self._possible, self._chances, sources)
        self._offsets = (recipe.logit_adjustment * np.log(shares)).astype(np.float32)[sources]

    def at(self, step: int) -> Batch:
        recipe, random = self._recipe, np.random.default_rng([self._seed, step])
        drawn = random.choice(len(self._chances), self.size, p=self._chances)
        shares = random.beta(recipe.mixup, recipe.mixup, self.size) if recipe.mixup else 0 * drawn
        mixed = np.minimum(shares, 1 - shares).astype(np.float32)
        images = np.asarray(self._train.inputs[drawn])
        rows = Rows(images, self._possible[drawn], self._offsets[drawn], mixed)
        if self._train.anchors:
            rows = rows._replace(anchors=Anchors(*(each[drawn] for each in self._train.anchors)))
        seed = random.integers(2**31, size=2, dtype=np.int32)
        if images.dtype != np.uint8:
            return Batch(rows, seed)
        side = images.shape[1]
        view_side = min(_SMALL_SIDE, side) if step < recipe.small_share * self.steps else side
        changes = draw_changes(random, self.size, recipe, side, view_side)
        grain, inputs = draw_grain(random, view_side), images
        if recipe.artefacts:
            inputs = np.stack([with_artefacts(image, random, recipe.artefacts) for image in inputs])
        if recipe.jpeg:
            inputs = compress_some(random, inputs, recipe.jpeg)
        originals = images if recipe.clean_teacher else None
        return Batch(
            rows._replace(inputs=inputs, changes=changes, originals=originals), seed, grain
        )


def _class_shares(
    possible: NDArray[np.float32], chances: NDArray[np.floating], sources: NDArray[np.int64]
) -> NDArray[np.float64]:
    """A row for each source: how often each class is drawn from it.

    Added to the logits in training, they leave the network little to gain by knowing the camera.
    """
    pooled = chances @ (possible * (possible.sum(1, keepdims=True) == 1))
    # An inherited class that the data lacks counts as its rarest one.
    pooled[pooled == 0] = pooled[pooled > 0].min(initial=1)
    pooled /= pooled.sum()
    likely = possible * pooled
    drawn = np.zeros((sources.max() + 1, len(pooled)))
    np.add.at(drawn, sources, likely * (chances / likely.sum(1))[:, None])
    return (1 - _POOLED_SHARE) * drawn / drawn.sum(1, keepdims=True) + _POOLED_SHARE * pooled
