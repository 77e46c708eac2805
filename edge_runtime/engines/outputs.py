"""What a model's graph gives for one image, by the names in its signature."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Outputs(NamedTuple):
    probabilities: NDArray[np.float32]
    class_maps: NDArray[np.float32]
    """Rows x columns x classes; Grad-CAM before its ReLU."""
    features: NDArray[np.float32]
    checks: NDArray[np.float32] | None = None
    """A measure for each of the metadata's checks; higher is worse. Format 1 has none."""
    branch_maps: NDArray[np.float32] | None = None
    """FM5 and FM6: each branch's part of `class_maps`, one after another along the last axis."""
