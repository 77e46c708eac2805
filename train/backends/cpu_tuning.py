"""Settings that roughly double TensorFlow's training speed on a CPU."""

import ctypes
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial

import keras
import tensorflow as tf

from edge_runtime.engines.hardware import processor

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_WIDEST_QUICK_KERNEL = 3
_SPELLED_OUT = (keras.activations.hard_silu, keras.activations.silu)


def keep_freed_memory() -> None:
    """Stop glibc from handing every activation back to the kernel and faulting it in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_M_MMAP_MAX, 0)


def fuse_batch_norm(model: keras.Model) -> None:
    """Train with TensorFlow's one-pass kernel; Keras 3 spells it out in a dozen operations."""
    for layer in model._flatten_layers():
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.call = partial(_fused_call, layer)


def quicken_mobile_layers(model: keras.Model) -> None:
    """The same values and gradients from quicker kernels, for the layers of MobileNets."""
    for layer in model._flatten_layers():
        if isinstance(layer, keras.layers.DepthwiseConv2D):
            if max(layer.kernel_size) > _WIDEST_QUICK_KERNEL and not layer.use_bias:
                layer.call = partial(_wide_depthwise_call, layer)
        elif type(layer) is keras.layers.Conv2D and layer.kernel_size == layer.strides == (1, 1):
            layer.convolution_op = pointwise
        elif isinstance(layer, keras.layers.Activation) and layer.activation in _SPELLED_OUT:
            layer.call = in_one_pass(layer.activation)


def int8_is_quickest() -> bool:
    """Without VNNI, int8 is no quicker than float. It has not been timed beside bfloat16."""
    return _processor_has("avx512_vnni") and not _processor_has("avx512_bf16")


@contextmanager
def bfloat16_where_native() -> Iterator[None]:
    option = "auto_mixed_precision_onednn_bfloat16"
    tf.config.optimizer.set_experimental_options({option: _processor_has("avx512_bf16")})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({option: False})


def _processor_has(feature: str) -> bool:
    return any(feature in line for line in processor())


def _fused_call(
    layer: keras.layers.BatchNormalization,
    inputs: tf.Tensor,
    training: bool | None = None,
    mask: None = None,
) -> tf.Tensor:
    if not (training and layer.trainable):
        return type(layer).call(layer, inputs, training=False)
    outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
        inputs, layer.gamma.value, layer.beta.value, epsilon=layer.epsilon
    )
    for moving, batch in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
        moving.assign(layer.momentum * moving + (1 - layer.momentum) * batch)
    return outputs


def pointwise(inputs: tf.Tensor, kernel: keras.Variable) -> tf.Tensor:
    """As a product of matrices, whose gradients need no change of layout."""
    matrix = tf.reshape(keras.ops.convert_to_tensor(kernel), kernel.shape[2:])
    rows = tf.reshape(inputs, (-1, inputs.shape[-1]))
    return tf.reshape(rows @ matrix, (-1, *inputs.shape[1:-1], kernel.shape[-1]))


def _wide_depthwise_call(layer: keras.layers.DepthwiseConv2D, inputs: tf.Tensor) -> tf.Tensor:
    """oneDNN is ten times slower than Eigen at the gradient of a wide kernel, and at that alone."""
    strides, padding = [1, *layer.strides, 1], layer.padding.upper()

    @tf.custom_gradient
    def convolve(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable[..., tf.Tensor]]:
        y = tf.nn.depthwise_conv2d(x, kernel, strides, padding)
        # oneDNN takes no explicit padding, so naming the margins leaves the operation to Eigen.
        reach = zip(x.shape[1:3], y.shape[1:3], layer.strides, layer.kernel_size, strict=True)
        totals = [max(0, (out - 1) * step + width - side) for side, out, step, width in reach]
        margins = [[0, 0], *([total // 2, total - total // 2] for total in totals), [0, 0]]
        return y, lambda upstream: (
            tf.nn.depthwise_conv2d_backprop_input(x.shape, kernel, upstream, strides, padding),
            tf.nn.depthwise_conv2d_backprop_filter(x, kernel.shape, upstream, strides, margins),
        )

    return layer.activation(convolve(inputs, keras.ops.convert_to_tensor(layer.kernel)))


@cache
def in_one_pass(function: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    """XLA joins the operations of an activation, and those of its gradient."""

    def gradient(inputs: list[tf.Tensor], upstream: tf.Tensor) -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            y = function(*inputs)
        return tape.gradient(y, inputs, upstream)

    forward, backward = (
        tf.function(each, jit_compile=True, autograph=False) for each in (function, gradient)
    )
    return tf.custom_gradient(lambda *x: (forward(*x), lambda upstream: backward([*x], upstream)))
