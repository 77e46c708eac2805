"""Spell hard-swish out as a product with a gate, so that its channels can be equalised.

No channel can be rescaled across hard-swish, and MobileNetV3's first ones differ fifty-fold in
range. In int8 that alone changed the top class of one photo in six.
"""

from dataclasses import replace

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from convert.graph import RELU6, VALID, Graph, Operator, Tensor, constant

GATE, SHORTCUT = "_gate", "_shortcut"
"""How the names of the added operators end."""
GATE_HEIGHT = 6
CLOSED_BELOW = -3 / GATE_HEIGHT
"""What a gate reads is a sixth of hard-swish's input, so that their product is its output."""
_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")


def with_gates(exact: Graph) -> Graph:
    """The same outputs, in more passes over memory. It pays only if all of them are in int8."""
    graph = exact.copy()
    readers, writers = graph.readers(), graph.writers()
    for swish in [o for o in graph.operators if o.kind == "HARD_SWISH"]:
        (source,) = swish.inputs
        writer = writers[source]
        if writer.kind not in _CONVOLUTIONS or writer.activation or len(readers[source]) > 1:
            continue
        writer.inputs[1:] = [constant(t.values / GATE_HEIGHT) for t in writer.inputs[1:]]
        gate = _by_channel(source, GATE_HEIGHT, 3, RELU6, swish.output.name + GATE)
        graph.operators.insert(graph.operators.index(swish), gate)
        swish.kind, swish.inputs, swish.options = "MUL", [source, gate.output], schema.MulOptionsT()
        # A shortcut would tie these channels to the far wider ones that they are added to.
        for add in [o for o in readers[swish.output] if o.kind == "ADD"]:
            shortcut = _by_channel(swish.output, 1, 0, 0, add.output.name + SHORTCUT)
            graph.operators.insert(graph.operators.index(add), shortcut)
            add.inputs[add.inputs.index(swish.output)] = shortcut.output
    return graph


def gated_tensors(graph: Graph) -> set[Tensor]:
    return {o.inputs[0] for o in graph.operators if o.output.name.endswith(GATE)}


def _by_channel(source: Tensor, gain: float, shift: float, activation: int, name: str) -> Operator:
    """A convolution, since that is what can take in each channel's scale."""
    gains, shifts = np.full((1, 1, 1, source.channels), gain), np.full(source.channels, shift)
    options = schema.DepthwiseConv2DOptionsT(VALID, 1, 1, 1, activation)
    inputs = [source, constant(gains), constant(shifts)]
    return Operator("DEPTHWISE_CONV_2D", inputs, [replace(source, name=name)], options)
