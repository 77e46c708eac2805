"""Two kinds of convolution as plain arithmetic, for XLA on a GPU.

XLA times cuDNN's kernels for every convolution's shape, which takes minutes for DenseNet's hundred
1x1 layers, and cuDNN is slow at the gradient of a large depthwise one.
"""

from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
import keras
from keras import layers


def spell_out_convolutions(model: keras.Model) -> None:
    for layer in model._flatten_layers():
        if type(layer) is layers.Conv2D and layer.kernel_size == layer.strides == (1, 1):
            layer.convolution_op = _pointwise
        elif type(layer) is layers.DepthwiseConv2D and layer.padding == "same":
            layer.call = partial(_depthwise, layer)


def _pointwise(inputs: jax.Array, kernel: keras.Variable) -> jax.Array:
    return inputs @ keras.ops.convert_to_tensor(kernel)[0, 0]


def _depthwise(layer: layers.DepthwiseConv2D, inputs: jax.Array) -> jax.Array:
    outputs = _weighted_shifts(inputs, layer.kernel.value, layer.strides[0])
    return layer.activation(outputs + layer.bias.value if layer.use_bias else outputs)


@partial(jax.checkpoint, static_argnums=2)  # Or the gradient would keep every shifted copy.
def _weighted_shifts(inputs: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    size, side = kernel.shape[0], inputs.shape[1]
    span = (side - 1) // stride * stride + 1
    missing = max(span + size - 1 - side, 0)
    margins = (missing // 2, missing - missing // 2)
    padded = jnp.pad(inputs, ((0, 0), margins, margins, (0, 0)))
    total = jnp.zeros((), jnp.float32)
    for row, column in product(range(size), repeat=2):
        limits = (len(inputs), row + span, column + span, inputs.shape[3])
        shifted = jax.lax.slice(padded, (0, row, column, 0), limits, (1, stride, stride, 1))
        total += shifted.astype(jnp.float32) * kernel[row, column, :, 0].astype(jnp.float32)
    return total.astype(inputs.dtype)
