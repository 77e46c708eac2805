"""What keeps a fine-tuned model from forgetting the classes that its new data lacks.

Such a class is left out of the cross-entropy, which could only push it down. Instead its log-odds
against the other classes are held where the parent had them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from edge_runtime.datasets.metrics import Truth
from train.backends import Tensor

_IMAGES_TO_RELEARN = 10
"""A class with fewer training images is held too, unless the others have hardly more."""


class Anchors(NamedTuple):
    """A row for each image, and a column for each class."""

    held: Tensor
    """1 where the log-odds are held."""
    log_odds: Tensor


def thin_classes(truth: Truth, inherited: NDArray[np.bool_]) -> NDArray[np.bool_]:
    counts = np.bincount(truth[truth >= 0], minlength=len(inherited))
    return inherited & (counts < min(_IMAGES_TO_RELEARN, counts.max() / 4))


def anchors_for(
    parent_logits: NDArray[np.float32],
    truth: Truth,
    inherited: NDArray[np.bool_],
    is_malignant: NDArray[np.bool_],
) -> Anchors:
    """`inherited` marks the parent's classes, and the other columns of its logits are ignored."""
    possible = possible_classes(truth, is_malignant)
    held = thin_classes(truth, inherited) & ~possible
    # A cancer that the parent took for something benign must be free to move.
    held &= is_malignant | ~is_malignant[truth, None]
    # So must a new class, and an image that is known only as benign or malignant.
    held &= (inherited[truth] & (truth >= 0))[:, None]
    rest = logsumexp(parent_logits, axis=1, b=inherited & ~held, keepdims=True)
    return Anchors(held.astype(np.float32), (held * (parent_logits - rest)).astype(np.float32))


def possible_classes(truth: Truth, is_malignant: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """A row for each image. The last two of the table are ONLY_MALIGNANT's and ONLY_BENIGN's."""
    return np.vstack([np.eye(len(is_malignant), dtype=bool), is_malignant, ~is_malignant])[truth]
