"""The batch for each step of a run. A resumed run sees the batches that it would have seen."""

import numpy as np
from numpy.typing import NDArray

from train.backends import Batch
from train.data.artefacts import with_artefacts
from train.data.augmentation import compress_some, draw_changes, draw_grain
from train.data.examples import Examples
from train.models.architecture import INPUT_SIDE
from train.recipes import Recipe

_SMALL_SIDE = 160
# A class with a handful of images in one source is drawn as if it had this many more.
_SMOOTHING_IMAGES = 30
# Without it, nothing would teach that a source's photos are not of a class that it lacks.
_POOLED_SHARE = 0.25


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
        # The last two rows are those of ONLY_MALIGNANT and ONLY_BENIGN.
        possible = np.vstack([np.eye(len(is_malignant)), is_malignant, ~is_malignant])
        self._possible = possible.astype(np.float32)[train.truth]
        sources = train.sources if recipe.by_source else np.zeros_like(train.sources)
        _, cells, sizes = np.unique(
            sources * len(possible) + train.truth, return_inverse=True, return_counts=True
        )
        sizes += _SMOOTHING_IMAGES * recipe.by_source
        self._chances = sizes[cells] ** (recipe.sampling_power - 1.0)
        self._chances /= self._chances.sum()
        shares = _class_shares(self._possible, self._chances, sources)
        self._offsets = (recipe.logit_adjustment * np.log(shares)).astype(np.float32)[sources]

    def at(self, step: int) -> tuple[Batch, Batch]:
        """What has a row for each image, and what the images share."""
        recipe, random = self._recipe, np.random.default_rng([self._seed, step])
        rows = random.choice(len(self._chances), self.size, p=self._chances)
        mixed = random.beta(recipe.mixup, recipe.mixup, self.size) if recipe.mixup else 0 * rows
        each = {
            "inputs": np.asarray(self._train.inputs[rows]),
            "possible": self._possible[rows],
            "offsets": self._offsets[rows],
            "mixed": np.minimum(mixed, 1 - mixed).astype(np.float32),
        }
        shared = {"seed": random.integers(2**31, size=2, dtype=np.int32)}
        if self._train.inputs.dtype == np.uint8:
            side = _SMALL_SIDE if step < recipe.small_share * self.steps else INPUT_SIDE
            each |= draw_changes(random, self.size, recipe, side)
            shared["grain"] = draw_grain(random, side)
            if recipe.clean_teacher:
                each["originals"] = each["inputs"]
            if recipe.artefacts:
                marked = [with_artefacts(x, random, recipe.artefacts) for x in each["inputs"]]
                each["inputs"] = np.stack(marked)
            if recipe.jpeg:
                each["inputs"] = compress_some(random, each["inputs"], recipe.jpeg)
        return each, shared


def _class_shares(
    possible: NDArray[np.float32], chances: NDArray[np.floating], sources: NDArray[np.int64]
) -> NDArray[np.float64]:
    """A row for each source: how often each class is drawn from it.

    Added to the logits in training, they leave the network little to gain by knowing the camera.
    """
    pooled = chances @ (possible * (possible.sum(1, keepdims=True) == 1))
    pooled /= pooled.sum()
    likely = possible * pooled
    drawn = np.zeros((sources.max() + 1, len(pooled)))
    np.add.at(drawn, sources, likely * (chances / likely.sum(1))[:, None])
    return (1 - _POOLED_SHARE) * drawn / drawn.sum(1, keepdims=True) + _POOLED_SHARE * pooled
