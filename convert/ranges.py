"""Calibration: the range of every activation, measured on training images."""

import hashlib
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from edge_runtime.datasets import Sample
from edge_runtime.errors import CheckFailedError
from edge_runtime.parallel import usable_cores
from edge_runtime.photo import Pixels

CALIBRATION_IMAGES = 210


@dataclass(frozen=True)
class Ranges:
    graph_digest: str
    """Of the operators and shapes, which is what ties each range to its tensor."""
    limits: list[list[float]]
    """The lowest and highest value to represent, in the order that operators write them."""

    def for_quantizer(self, graph: bytes) -> dict[str, dict[str, Any]]:
        tensors, digest = _activations(_interpreter(graph))
        if digest != self.graph_digest:
            raise CheckFailedError(
                "the stored calibration belongs to another graph: install the versions that the "
                "`train` extra names, or give --data to calibrate again"
            )
        return {
            tensor["name"]: {
                "min": np.full((1,) * len(tensor["shape"]), low, np.float32),
                "max": np.full((1,) * len(tensor["shape"]), high, np.float32),
            }
            for tensor, (low, high) in zip(tensors, self.limits, strict=True)
        }


def calibration_sample(train: Sequence[Sample], seed: int) -> list[Sample]:
    """Classes take turns, so that rare ones set the ranges as much as common ones."""
    by_label = defaultdict(list)
    for index in np.random.default_rng(seed).permutation(len(train)):
        by_label[train[index].label].append(train[index])
    in_turn = chain.from_iterable(zip_longest(*by_label.values()))
    return [sample for sample in in_turn if sample is not None][:CALIBRATION_IMAGES]


def measure_ranges(graph: bytes, images: Iterable[Pixels], quantile: float = 0.9) -> Ranges:
    """Each range holds the extremes of a share `quantile` of the images, in whatever order."""
    interpreter = _interpreter(graph)
    interpreter.allocate_tensors()
    tensors, digest = _activations(interpreter)
    image_index = interpreter.get_input_details()[0]["index"]
    views = [interpreter.tensor(tensor["index"]) for tensor in tensors]
    extremes = []
    for pixels in images:
        interpreter.set_tensor(image_index, pixels[None])
        interpreter.invoke()
        extremes.append([(view().min(), view().max()) for view in views])
    lows, highs = np.moveaxis(np.array(extremes), 2, 0)
    limits = zip(np.quantile(lows, 1 - quantile, 0), np.quantile(highs, quantile, 0), strict=True)
    return Ranges(digest, [[float(f"{value:.6g}") for value in pair] for pair in limits])


def _interpreter(graph: bytes) -> Interpreter:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That keeping every tensor takes memory.
        return Interpreter(
            model_content=graph,
            num_threads=usable_cores(),
            experimental_op_resolver_type=OpResolverType.BUILTIN,
            experimental_preserve_all_tensors=True,
        )


def _activations(interpreter: Interpreter) -> tuple[list[dict[str, Any]], str]:
    details = {tensor["index"]: tensor for tensor in interpreter.get_tensor_details()}
    written = [
        (operator["op_name"], details[index])
        for operator in interpreter._get_ops_details()
        if operator["op_name"] != "DELEGATE"
        for index in operator["outputs"]
    ]
    layout = repr([(name, tensor["shape"].tolist()) for name, tensor in written])
    return [tensor for _, tensor in written], hashlib.sha256(layout.encode()).hexdigest()[:16]
