"""Calibration: the range of every activation, measured on training images."""

import hashlib
import warnings
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray

from edge_runtime.datasets import Sample
from edge_runtime.errors import CheckFailedError
from edge_runtime.parallel import usable_cores
from edge_runtime.photo import Pixels

CALIBRATION_IMAGES = 210
_VALUES_PER_IMAGE = 2048
_CLIPPED_SHARES = (0, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3)
# Squared error would stretch the ranges for rare huge values that barely move the answer.
_ERROR_POWER = 1.3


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


def measure_ranges(graph: bytes, images: Iterable[Pixels]) -> Ranges:
    """The ranges that lose least on `images`, in whatever order they come."""
    interpreter = _interpreter(graph)
    interpreter.allocate_tensors()
    tensors, digest = _activations(interpreter)
    image_index = interpreter.get_input_details()[0]["index"]
    drawn: list[list[NDArray[np.float32]]] = [[] for _ in tensors]
    for pixels in images:
        interpreter.set_tensor(image_index, pixels[None])
        interpreter.invoke()
        places = np.random.default_rng(zlib.crc32(pixels.tobytes())).random(_VALUES_PER_IMAGE)
        for values, tensor in zip(drawn, tensors, strict=True):
            indices = (places * tensor["shape"].prod()).astype(int)
            values.append(interpreter.tensor(tensor["index"])().take(indices))

    operators = interpreter._get_ops_details()
    before_swish = {o["inputs"][0] for o in operators if o["op_name"] == "HARD_SWISH"}
    # Hard-swish is zero below -3, so no levels need be spent there.
    floors = [-3 if tensor["index"] in before_swish else -np.inf for tensor in tensors]
    pooled = (
        np.concatenate(v, dtype=np.float32).clip(f) for v, f in zip(drawn, floors, strict=True)
    )
    return Ranges(digest, [_best_range(values) for values in pooled])


def _best_range(values: NDArray[np.float32]) -> list[float]:
    """Weigh the error of clipping the tails against that of coarser steps."""
    values = np.sort(values)

    def error(clipped: int) -> float:
        low, high = values[clipped], values[-1 - clipped]
        excess = np.concatenate([low - values[:clipped], values[len(values) - clipped :] - high])
        rounding = ((high - low) / 255 / 2) ** _ERROR_POWER / (_ERROR_POWER + 1)
        return float((excess**_ERROR_POWER).sum() / len(values) + rounding)

    best = min((int(share * len(values)) for share in _CLIPPED_SHARES), key=error)
    return [float(f"{limit:.6g}") for limit in (values[best], values[-1 - best])]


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
