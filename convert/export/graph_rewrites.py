"""Exact rewrites of a float graph into forms that suit int8 kernels."""

from copy import copy
from dataclasses import replace

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from convert.graph import SAME, VALID, Graph, Operator, Tensor, constant, reshape


def rewrite_graph(graph: Graph) -> None:
    for operator in graph.operators:  # The converter shares equal constants, such as zero biases.
        operator.inputs = [t if t.data is None else replace(t) for t in operator.inputs]
    for rewrite in REWRITES:
        rewrite(graph)


def pool_before_pointwise(graph: Graph) -> None:
    """DenseNet's transitions are linear, so averaging first leaves a quarter of the work."""
    readers, writers = graph.readers(), graph.writers()
    for pool in filter(_is_tiled_average, list(graph.operators)):
        between = pool.inputs[0]
        mix = writers[between]
        pointwise = mix.kind == "CONV_2D" and mix.inputs[1].shape[1:3] == (1, 1)
        if not pointwise or mix.activation or mix.options.strideW > 1 or len(readers[between]) > 1:
            continue
        between.shape = (*pool.output.shape[:3], mix.inputs[0].shape[3])
        pool.output.name = between.name
        pool.inputs[0], mix.inputs[0] = mix.inputs[0], between
        pool.outputs, mix.outputs = mix.outputs, pool.outputs
        graph.operators.remove(pool)
        graph.operators.insert(graph.operators.index(mix), pool)


def pool_by_convolution(graph: Graph) -> None:
    """XNNPACK has no int8 average pooling, but it has depthwise convolution."""
    for pool in filter(_is_tiled_average, graph.operators):
        rows, columns = pool.options.filterHeight, pool.options.filterWidth
        channels = pool.output.shape[3]
        kernel = np.full((1, rows, columns, channels), 1 / (rows * columns))
        pool.kind, pool.version = "DEPTHWISE_CONV_2D", 1
        pool.inputs += [constant(kernel), constant(np.zeros(channels))]
        pool.options = schema.DepthwiseConv2DOptionsT(VALID, columns, rows, depthMultiplier=1)


def widen_stem_pixels(graph: Graph) -> None:
    """int8 kernels read 8 channels at a time, so read a stride's RGB pixels as one wide pixel."""
    for stem in [o for o in graph.operators if o.kind == "CONV_2D" and _is_image(o.inputs[0])]:
        image, kernel, _ = stem.inputs
        _, height, width, _ = image.shape
        filters, rows, columns, _ = kernel.shape
        stride = stem.options.strideW
        taps = -(-columns // stride)
        same_border = (columns - stride) // 2 == (taps - 1) // 2 * stride
        if columns < 7 or width % stride or (stem.options.padding == SAME and not same_border):
            continue
        wide = Tensor((1, height, width // stride, 3 * stride), name=stem.output.name)
        padded = np.pad(kernel.values, [(0, 0), (0, 0), (0, taps * stride - columns), (0, 0)])
        stem.inputs[:2] = wide, constant(padded.reshape(filters, rows, taps, 3 * stride))
        stem.options = copy(stem.options)
        stem.options.strideW = 1
        graph.operators.insert(graph.operators.index(stem), reshape(image, wide))


def normalise_whole_rows(graph: Graph) -> None:
    """With a constant for each colour, XNNPACK calls its kernel once a pixel; tiled, once a row."""
    for operator in graph.operators:
        if operator.kind in ("ADD", "MUL") and _is_image(operator.output):
            for tensor in operator.inputs:
                if tensor.data is not None and tensor.shape == (3,):
                    tensor.shape = operator.output.shape[2:]
                    tensor.data = np.broadcast_to(tensor.data, tensor.shape)


def pad_whole_rows(graph: Graph) -> None:
    """Padding, too, would copy a pixel at a time."""
    for pad in [o for o in graph.operators if o.kind == "PAD" and _is_image(o.inputs[0])]:
        (image, widths), padded = pad.inputs, pad.output
        rows, padded_rows = (
            Tensor((*tensor.shape[:2], 3 * tensor.shape[2]), name=padded.name)
            for tensor in (image, padded)
        )
        pad.inputs = [rows, constant(widths.values[:3] * [[1], [1], [3]], "int32")]
        pad.outputs = [padded_rows]
        place = graph.operators.index(pad)
        graph.operators[place : place + 1] = reshape(image, rows), pad, reshape(padded_rows, padded)


REWRITES = (
    pool_before_pointwise,
    pool_by_convolution,
    widen_stem_pixels,
    normalise_whole_rows,
    pad_whole_rows,
)


def _is_image(tensor: Tensor) -> bool:
    return len(tensor.shape) == 4 and tensor.channels == 3


def _is_tiled_average(operator: Operator) -> bool:
    if operator.kind != "AVERAGE_POOL_2D" or operator.activation:
        return False
    window = (operator.options.filterHeight, operator.options.filterWidth)
    strides = (operator.options.strideH, operator.options.strideW)
    return window == strides and not np.mod(operator.inputs[0].shape[1:3], window).any()
