"""Quantising pushes each logit a little one way. Measure that, and take it out of the bias."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from convert.graph import Graph, Tensor
from convert.graph.running import run_many
from edge_runtime.photo import Pixels
from edge_runtime.support.progress import track

_IMAGES = 70


def mean_maps(graph: Graph, images: Sequence[Pixels]) -> NDArray[np.float64]:
    outputs = run_many(graph, track(images[:_IMAGES], "Measuring drift"))
    return np.mean([each.class_maps for each in outputs], (0, 1, 2), np.float64)


def head_bias(graph: Graph) -> Tensor:
    """It is added just before the softmax, in float in every form."""
    writers = graph.writers()
    logits = writers[graph.outputs["probabilities"]].inputs[0]
    return writers[logits].inputs[1]


def remove_drift(graph: Graph, drift: list[float]) -> None:
    bias = head_bias(graph)
    bias.data = (bias.values - drift).astype(np.float32)
