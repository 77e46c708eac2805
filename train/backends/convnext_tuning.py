"""ConvNeXt on a CPU: plain products of matrices, and all between them in one pass over memory."""

from collections.abc import Callable
from functools import partial

import keras
import tensorflow as tf

from train.backends.cpu_tuning import in_one_pass, pointwise
from train.backends.int8_products import int8_dense
from train.models.convnext import Block

# A minimax fit of (GELU's slope - 0.5) / x, as a polynomial in x squared, out to the reach.
_GELU_SLOPE = [
    4.463171e-7,
    -2.414385e-5,
    5.519497e-4,
    -6.999887e-3,
    0.05412936,
    -0.259989,
    0.7960488,
]
_GELU_REACH = 3.6


def quicken_convnext(model: keras.Model, in_int8: bool) -> None:
    """Frozen blocks stay in float: they are the narrow ones, where rounding costs what it saves."""
    for layer in model._flatten_layers():
        if isinstance(layer, Block):
            dense_layers = _in_int8 if in_int8 and layer.trainable else _in_float
            layer.residual = partial(_residual, layer, dense_layers)  # type: ignore[method-assign]
            if not layer.trainable:
                layer.call = partial(_image_by_image, layer.call)  # type: ignore[method-assign]
        elif type(layer) is keras.layers.Conv2D and layer.kernel_size == layer.strides == (2, 2):
            layer.convolution_op = _patchwise


def _residual(block: Block, dense_layers: Callable[..., tf.Tensor], inputs: tf.Tensor) -> tf.Tensor:
    weights = (*block.norm.weights, *block.fc1.weights, *block.fc2.weights, block.gamma)
    rows = tf.reshape(block.conv_dw(inputs), (-1, inputs.shape[-1]))
    outputs = dense_layers(rows, block.norm.epsilon, [*map(keras.ops.convert_to_tensor, weights)])
    return tf.reshape(outputs, inputs.shape)


def _in_float(rows: tf.Tensor, epsilon: float, weights: list[tf.Tensor]) -> tf.Tensor:
    gain, shift, first, first_bias, second, second_bias, scale = weights
    # The small weights take in the normalisation's gain and shift, and the layer scale.
    hidden = in_one_pass(_standardised)(rows, epsilon) @ (gain[:, None] * first)
    hidden = in_one_pass(_gelu_of_sum)(hidden, first_bias + (shift[None] @ first)[0])
    return tf.nn.bias_add(hidden @ (second * scale), second_bias * scale)


def _in_int8(rows: tf.Tensor, epsilon: float, weights: list[tf.Tensor]) -> tf.Tensor:
    gain, shift, first, first_bias, second, second_bias, scale = weights
    hidden = int8_dense(_normalised)(first, rows, epsilon, gain, shift)
    outputs = int8_dense(roughly_sloped_gelu)(second, hidden, first_bias)
    return in_one_pass(_scaled_sum)(outputs, second_bias, scale)


def _standardised(rows: tf.Tensor, epsilon: tf.Tensor) -> tf.Tensor:
    centred = rows - tf.reduce_mean(rows, -1, keepdims=True)
    return centred * tf.math.rsqrt(tf.reduce_mean(centred * centred, -1, keepdims=True) + epsilon)


def _normalised(
    rows: tf.Tensor, epsilon: tf.Tensor, gain: tf.Tensor, shift: tf.Tensor
) -> tf.Tensor:
    return _standardised(rows, epsilon) * gain + shift


def _scaled_sum(rows: tf.Tensor, bias: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
    return (rows + bias) * scale


def _gelu_of_sum(rows: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    """TensorFlow's own goes through erfc, which takes three times as long."""
    return (rows + bias) * (0.5 + 0.5 * tf.math.erf((rows + bias) * 0.5**0.5))


def roughly_sloped_gelu(rows: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    """The slope is as exact as int8 needs. XLA would spend four passes on the true one."""

    @tf.custom_gradient
    def gelu(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        near = tf.clip_by_value(x, -_GELU_REACH, _GELU_REACH)
        slope = 0.5 + near * tf.math.polyval(_GELU_SLOPE, near * near)
        return _gelu_of_sum(x, 0.0), lambda upstream: upstream * slope

    return gelu(rows + bias)


def _patchwise(inputs: tf.Tensor, kernel: keras.Variable) -> tf.Tensor:
    """A convolution whose patches do not overlap is a pointwise one on the stacked patches."""
    stacked = tf.nn.space_to_depth(inputs, kernel.shape[0])
    return pointwise(stacked, keras.ops.reshape(kernel, (1, 1, -1, kernel.shape[-1])))


def _image_by_image(
    call: Callable[..., tf.Tensor], x: tf.Tensor, training: bool = False
) -> tf.Tensor:
    """With no gradient to keep them for, one image's activations stay in the processor's cache."""
    return tf.map_fn(lambda image: call(image[None])[0], x, parallel_iterations=2)
