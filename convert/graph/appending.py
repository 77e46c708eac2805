"""Append float operators to a graph. Each function returns the new tensor."""

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from convert.graph import VALID, Graph, Operator, Tensor, constant

_MOST_JOINED = 5  # What XNNPACK takes at once.
_DEFAULT_OPTIONS = {
    "ADD": schema.AddOptionsT,
    "DIV": schema.DivOptionsT,
    "FULLY_CONNECTED": schema.FullyConnectedOptionsT,
    "MEAN": schema.ReducerOptionsT,
    "MUL": schema.MulOptionsT,
    "SUB": schema.SubOptionsT,
}


def appended(
    graph: Graph, kind: str, inputs: list[Tensor], shape: tuple[int, ...] = (), options: Any = None
) -> Tensor:
    result = Tensor(shape or inputs[0].shape, name=f"added:{kind.lower()}{len(graph.operators)}")
    if kind in _DEFAULT_OPTIONS:
        options = _DEFAULT_OPTIONS[kind]()
    graph.operators.append(Operator(kind, inputs, [result], options))
    return result


def in_float(graph: Graph, tensor: Tensor) -> Tensor:
    return tensor if tensor.dtype == "float32" else appended(graph, "DEQUANTIZE", [tensor])


def pooled(graph: Graph, kind: str, x: Tensor, window: int) -> Tensor:
    side, options = x.shape[1] // window, schema.Pool2DOptionsT(VALID, *[window] * 4)
    return appended(graph, kind, [x], (1, side, side, x.channels), options)


def mixed(graph: Graph, x: Tensor, rows: NDArray[np.floating], bias: float = 0) -> Tensor:
    inputs = [x, constant(rows[:, None, None]), constant([bias] * len(rows))]
    shape = (*x.shape[:-1], len(rows))
    return appended(graph, "CONV_2D", inputs, shape, schema.Conv2DOptionsT(VALID, 1, 1))


def concatenated(graph: Graph, parts: list[Tensor]) -> Tensor:
    if len(parts) > _MOST_JOINED:
        parts = [concatenated(graph, parts[:_MOST_JOINED]), *parts[_MOST_JOINED:]]
    shape = (*parts[0].shape[:-1], sum(part.channels for part in parts))
    return appended(
        graph, "CONCATENATION", parts, shape, schema.ConcatenationOptionsT(len(shape) - 1)
    )


def averaged(graph: Graph, x: Tensor) -> Tensor:
    return appended(graph, "MEAN", [in_float(graph, x), constant([1, 2], "int32")], (1, x.channels))
