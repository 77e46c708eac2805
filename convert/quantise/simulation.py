"""TFLite's float operators in TensorFlow, which can take gradients through them."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from convert.graph import SAME, Graph, Operator, Tensor
from edge_runtime.errors import CheckFailedError
from edge_runtime.photo import Pixels

# In the order of the schema's fused activation functions.
_ACTIVATIONS = (lambda x: x, tf.nn.relu, lambda x: tf.clip_by_value(x, -1, 1), tf.nn.relu6)


def _window(options: Any) -> tuple[list[int], str]:
    return [1, options.strideH, options.strideW, 1], "SAME" if options.padding == SAME else "VALID"


def _pool(reduce: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    return lambda o, x: reduce(x, (o.filterHeight, o.filterWidth), *_window(o))


def _resize(method: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    return lambda o, x, size: method(
        images=x, size=size, align_corners=o.alignCorners, half_pixel_centers=o.halfPixelCenters
    )


def _convolve(o: Any, x: tf.Tensor, kernel: tf.Tensor, bias: Any = 0) -> tf.Tensor:
    return tf.nn.conv2d(x, tf.transpose(kernel, (1, 2, 3, 0)), *_window(o)) + bias


def _convolve_depthwise(o: Any, x: tf.Tensor, kernel: tf.Tensor, bias: Any = 0) -> tf.Tensor:
    if kernel.shape[1:] == (1, 1, x.shape[3]) and o.strideW == 1:
        return x * kernel + bias
    kernel = tf.reshape(kernel, (*kernel.shape[1:3], x.shape[3], -1))
    return tf.nn.depthwise_conv2d(x, kernel, *_window(o)) + bias


def _connect(_: Any, x: tf.Tensor, kernel: tf.Tensor, bias: Any = 0) -> tf.Tensor:
    return tf.matmul(tf.reshape(x, (-1, kernel.shape[1])), kernel, transpose_b=True) + bias


def _slice(o: Any, x: tf.Tensor, *bounds: tf.Tensor) -> tf.Tensor:
    masks = (o.beginMask, o.endMask, o.ellipsisMask, o.newAxisMask, o.shrinkAxisMask)
    return tf.strided_slice(x, *bounds, *masks)


# Each takes the operator's options and then its inputs.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "ADD": lambda _, x, y: x + y,
    "AVERAGE_POOL_2D": _pool(tf.nn.avg_pool2d),
    "BATCH_MATMUL": lambda o, x, y: tf.matmul(x, y, o.adjX, o.adjY),
    "CAST": lambda _, x: tf.cast(x, tf.float32),
    "CONCATENATION": lambda o, *parts: tf.concat(parts, o.axis),
    "CONV_2D": _convolve,
    "DEPTHWISE_CONV_2D": _convolve_depthwise,
    "DEPTH_TO_SPACE": lambda o, x: tf.nn.depth_to_space(x, o.blockSize),
    "FULLY_CONNECTED": _connect,
    "GELU": lambda o, x: tf.nn.gelu(x, bool(o and o.approximate)),
    "HARD_SWISH": lambda _, x: x * tf.nn.relu6(x + 3) / 6,
    "LOGISTIC": lambda _, x: tf.sigmoid(x),
    "MAX_POOL_2D": _pool(tf.nn.max_pool2d),
    "MEAN": lambda _, x, axes: tf.reduce_mean(x, axes),
    "MUL": lambda _, x, y: x * y,
    "PAD": lambda _, x, widths: tf.pad(x, widths),
    "RELU": lambda _, x: tf.nn.relu(x),
    "RELU6": lambda _, x: tf.nn.relu6(x),
    "RESHAPE": lambda _, x, *shape: x,
    "RESIZE_BILINEAR": _resize(tf.raw_ops.ResizeBilinear),
    "RESIZE_NEAREST_NEIGHBOR": _resize(tf.raw_ops.ResizeNearestNeighbor),
    "RSQRT": lambda _, x: tf.math.rsqrt(x),
    "SLICE": lambda _, x, start, size: tf.slice(x, start, size),
    "SOFTMAX": lambda o, x: tf.nn.softmax(o.beta * x),
    "SPLIT": lambda o, axis, x: tf.split(x, o.numSplits, axis),
    "STRIDED_SLICE": _slice,
    "SUB": lambda _, x, y: x - y,
    "TRANSPOSE": lambda _, x, order: tf.transpose(x, order),
}


def before_activation(operator: Operator, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    if operator.kind not in _FUNCTIONS:
        raise CheckFailedError(f"{operator.output.name}: cannot quantise {operator.kind}")
    results = tf.nest.flatten(_FUNCTIONS[operator.kind](operator.options, *inputs))
    return [tf.reshape(x, t.shape) for x, t in zip(results, operator.outputs, strict=True)]


def activate(operator: Operator, values: tf.Tensor) -> tf.Tensor:
    return _ACTIVATIONS[operator.activation](values)


def constants_of(graph: Graph) -> dict[Tensor, tf.Tensor]:
    return {t: tf.constant(t.data) for t in graph.tensors() if t.data is not None}


def evaluate(
    graph: Graph, pixels: Pixels, constants: dict[Tensor, tf.Tensor]
) -> dict[Tensor, tf.Tensor]:
    """The value of every tensor."""
    values = constants | {graph.image: tf.constant(pixels[None])}
    for operator in graph.operators:
        results = before_activation(operator, [values[tensor] for tensor in operator.inputs])
        values |= zip(operator.outputs, [activate(operator, x) for x in results], strict=True)
    return values
