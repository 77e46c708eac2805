"""A lesion has no up or left, so the answers for its mirror images can be averaged."""

from collections.abc import Callable

import numpy as np

from edge_runtime.engines.outputs import Outputs
from edge_runtime.photo import Pixels

_MIRRORS = ((), (0,), (1,), (0, 1))


def mean_over_flips(run: Callable[[Pixels], Outputs], pixels: Pixels) -> Outputs:
    """The checks stay those of the photo as it is, for which their limits were fitted."""
    views = [run(np.ascontiguousarray(np.flip(pixels, axes))) for axes in _MIRRORS]
    maps = {
        name: np.mean(
            [np.flip(getattr(v, name), a) for v, a in zip(views, _MIRRORS, strict=True)], 0
        )
        for name in ("class_maps", "branch_maps")
        if getattr(views[0], name) is not None
    }
    return views[0]._replace(probabilities=np.mean([v.probabilities for v in views], 0), **maps)
