"""Write ConvNeXt's 7x7 depthwise convolutions in a form that XNNPACK has kernels for.

Its depthwise kernels stop at 25 taps. Past that it multiplies matrices a channel at a time, which
took half of `plus`'s time.
"""

from copy import copy
from dataclasses import replace

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from convert.graph import SAME, Graph, Operator, Tensor, constant

_ALL, _INNER, _EDGES = slice(0, 7, 1), slice(1, 6, 1), slice(0, 7, 6)
_ODD, _EVEN = slice(1, 6, 2), slice(0, 7, 2)
_PIECES = ((_ODD, _ALL), (_EVEN, _INNER), (_EVEN, _EDGES))
"""Rows and columns. Each piece is centred, so SAME padding leaves its taps where they were.

A piece costs as much as 9 taps or else as 25, and these have 21, 20 and 8.
"""


def split_wide_kernels(graph: Graph) -> None:
    """Each becomes the sum of three pieces that share out its taps."""
    writers = graph.writers()
    zeros: dict[int, Tensor] = {}
    for whole in list(filter(_is_wide, graph.operators)):
        source, kernel, bias = whole.inputs
        widen = writers.get(kernel)  # If it is stored in float16 or int8.
        no_bias = zeros.setdefault(bias.size, constant(np.zeros(bias.size)))
        operators: list[Operator] = []
        *parts, subtotal = (replace(whole.output, name=f"{whole.output.name}{n}") for n in range(4))
        offsets = (bias, no_bias, no_bias)
        for (rows, columns), offset, part in zip(_PIECES, offsets, parts, strict=True):
            if widen:
                stored = _taps(widen.inputs[0], rows, columns)
                taps = Tensor(stored.shape, name=kernel.name)
                operators.append(replace(widen, inputs=[stored], outputs=[taps]))
            else:
                taps = _taps(kernel, rows, columns)
            options = copy(whole.options)
            options.dilationHFactor, options.dilationWFactor = rows.step, columns.step
            version = max(whole.version, 2)  # The first with dilation.
            operators.append(Operator(whole.kind, [source, taps, offset], [part], options, version))
        operators += [
            Operator("ADD", parts[:2], [subtotal], schema.AddOptionsT()),
            Operator("ADD", [parts[2], subtotal], whole.outputs, schema.AddOptionsT()),
        ]
        place = graph.operators.index(whole)
        graph.operators[place : place + 1] = operators
        if widen:
            graph.operators.remove(widen)


def _is_wide(operator: Operator) -> bool:
    """Static int8 stays whole, since each piece would be rounded."""
    if operator.kind != "DEPTHWISE_CONV_2D" or len(operator.inputs) != 3 or operator.activation:
        return False
    options, (source, kernel, _) = operator.options, operator.inputs
    steps = {options.strideH, options.strideW, options.dilationHFactor, options.dilationWFactor}
    is_float = source.dtype == kernel.dtype == "float32"
    return is_float and kernel.shape[1:3] == (7, 7) and steps == {1} and options.padding == SAME


def _taps(kernel: Tensor, rows: slice, columns: slice) -> Tensor:
    values = np.ascontiguousarray(kernel.values[:, rows, columns])
    return replace(kernel, shape=values.shape, data=values)
