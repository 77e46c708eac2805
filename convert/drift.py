"""Rounded weights push each logit a little one way. Measure that, and take it out of the bias."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from edge_runtime.engine import Engine
from edge_runtime.errors import CheckFailedError
from edge_runtime.parallel import usable_cores
from edge_runtime.photo import Pixels


def mean_logits(graph: bytes, images: Iterable[Pixels]) -> NDArray[np.float64]:
    """Less the bias, which quantising leaves alone."""
    engine = Engine(graph, usable_cores())
    return np.mean([engine.run(pixels).class_maps for pixels in images], (0, 1, 2), np.float64)


def without_drift(graph: bytes, bias: NDArray[np.float32], drift: list[float]) -> bytes:
    """The head stays float in every form, so its bias lies in the graph byte for byte."""
    if graph.count(bias.tobytes()) != 1:
        raise CheckFailedError("the head's bias cannot be found in the graph")
    return graph.replace(bias.tobytes(), (bias - drift).astype(np.float32).tobytes())
