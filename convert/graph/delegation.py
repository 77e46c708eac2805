"""How a model file fares on the delegates: what XNNPACK takes, and what the GPU must be spared."""

from copy import copy
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from convert.graph import VALID, Graph, Operator, Tensor, constant
from edge_runtime.engines.litert import Interpreter
from edge_runtime.engines.partitions import Delegation, delegation_in


def delegation_of(path: Path) -> Delegation:
    interpreter = Interpreter(model_path=str(path))
    interpreter.allocate_tensors()
    return delegation_in(interpreter)


def stride_before_pointwise(graph: Graph) -> None:
    """Move the stride of ResNet's quantised 1x1 shortcuts into an operator of its own.

    LiteRT's GPU accelerator (2.3 and 2.4) ignores that stride and gives a wrong answer. The pixels
    are picked by a depthwise convolution, which unlike a slice or a pool stays on XNNPACK.
    """
    for mix in [o for o in graph.operators if o.kind == "CONV_2D"]:
        source, kernel = mix.inputs[:2]
        strides = mix.options.strideW, mix.options.strideH
        is_float = kernel.data is not None and kernel.dtype == "float32"
        if is_float or kernel.shape[1:3] != (1, 1) or strides == (1, 1):
            continue
        channels, quantised = source.channels, source.quantisation is not None
        ones = constant(np.ones((1, 1, 1, channels)), source.dtype)
        zeros = constant(np.zeros(channels), "int32" if quantised else "float32")
        if quantised:
            ones.quantisation = _scaled_by(np.ones(1, np.float32))
            zeros.quantisation = _scaled_by(source.quantisation.scale)
        shape, name = (*mix.output.shape[:3], channels), f"{mix.output.name}_stride"
        picked = Tensor(shape, source.dtype, None, name, source.quantisation)
        options = schema.DepthwiseConv2DOptionsT(VALID, *strides, depthMultiplier=1)
        pick = Operator("DEPTHWISE_CONV_2D", [source, ones, zeros], [picked], options)
        graph.operators.insert(graph.operators.index(mix), pick)
        mix.inputs[0], mix.options = picked, copy(mix.options)
        mix.options.strideW = mix.options.strideH = 1


def _scaled_by(scale: object) -> object:
    return schema.QuantizationParametersT(scale=scale, zeroPoint=np.zeros(1, np.int64))
