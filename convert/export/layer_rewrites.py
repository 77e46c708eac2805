"""Exact rewrites of Keras layers into fewer passes over memory, for export only."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from numpy.typing import NDArray

from train.models.convnext import Block

Weights = list[NDArray[np.float32]]
_CONVOLUTIONS = (layers.Conv2D, layers.DepthwiseConv2D, layers.SeparableConv2D)


def rewrite_for_export(network: keras.Model) -> None:
    """Change in place how the layers compute. The network can no longer be trained."""
    if blocks := [part for part in network._flatten_layers() if hasattr(part, "mha")]:
        for block in blocks:
            _fold_shifts(block)
        first = min(blocks, key=lambda block: int(block.name.rpartition("_")[2]))
        first.call = partial(_on_centred_tokens, first.call)
    for part in network._flatten_layers():
        if isinstance(part, Block):
            part.residual = _convnext_residual(part)  # type: ignore[assignment, method-assign]
        elif isinstance(part, layers.LayerNormalization):
            # Only a transformer's tokens have been centred beforehand.
            normalise = _centred_layer_norm if blocks else _layer_norm
            part.call = partial(normalise, part.get_weights(), part.epsilon)
        elif isinstance(part, layers.MultiHeadAttention):
            part.call = partial(_self_attention, part.get_weights())
        elif isinstance(part, layers.UpSampling2D):
            part.call = partial(_upsample, part.size[0])
        elif isinstance(part, keras.Model):
            for norm in filter(_follows_no_convolution, part.layers):
                norm.call = partial(_batch_norm, norm.get_weights(), norm.epsilon)


def _follows_no_convolution(layer: layers.Layer) -> bool:
    """The converter folds every other batch normalisation into the convolution before it."""
    return isinstance(layer, layers.BatchNormalization) and not isinstance(
        layer.input._keras_history.operation, _CONVOLUTIONS
    )


def _batch_norm(weights: Weights, epsilon: float, inputs: tf.Tensor, **_: Any) -> tf.Tensor:
    """As a 1x1 depthwise convolution, which scales, shifts and applies ReLU in one pass."""
    gamma, beta, mean, variance = weights
    scale = gamma / np.sqrt(variance + epsilon)
    scaled = tf.nn.depthwise_conv2d(inputs, scale[None, None, :, None], [1] * 4, "VALID")
    return tf.nn.bias_add(scaled, beta - mean * scale)


def _upsample(factor: int, inputs: tf.Tensor) -> tf.Tensor:
    """XNNPACK takes neither tiling nor nearest-neighbour resizing."""
    _, height, _, channels = inputs.shape
    rows = tf.reshape(tf.concat([inputs] * factor, -1), (1, height, -1))
    return tf.reshape(tf.concat([rows] * factor, -1), (1, factor * height, -1, channels))


def _fold_shifts(block: layers.Layer) -> None:
    """Spare a transformer block's normalisations three of their six passes.

    Their offsets move into the next biases. They ignore a token's mean, so the block need not
    write one, and tokens that come in centred stay so.
    """
    attention, mlp = block.mha, block.mlp
    readers = {
        block.layer_norm_1: (attention.query_dense, attention.key_dense, attention.value_dense),
        block.layer_norm_2: (mlp.dense_1,),
    }
    for norm, products in readers.items():
        gamma, beta = norm.get_weights()
        norm.set_weights([gamma, 0 * beta])
        for product in products:
            kernel, bias = product.get_weights()
            product.set_weights([kernel, bias + np.tensordot(beta, kernel, 1)])
    for product in (attention.output_dense, mlp.dense_2):
        product.set_weights([w - w.mean(-1, keepdims=True) for w in product.get_weights()])


def _on_centred_tokens(call: Callable[[tf.Tensor], tf.Tensor], tokens: tf.Tensor) -> tf.Tensor:
    return call(tokens - tf.reduce_mean(tokens, -1, keepdims=True))


def _convnext_residual(block: Block) -> Callable[[tf.Tensor], tf.Tensor]:
    """The normalisation's shift and the layer scale move into the dense layers."""
    (gamma, beta), scale = block.norm.get_weights(), block.gamma.numpy()
    (first, first_bias), (second, second_bias) = block.fc1.get_weights(), block.fc2.get_weights()

    def residual(inputs: tf.Tensor) -> tf.Tensor:
        rows = tf.reshape(block.conv_dw(inputs), (-1, len(gamma)))
        rows = _layer_norm([gamma, 0 * beta], block.norm.epsilon, rows)
        with tf.name_scope("fc1"):
            hidden = tf.nn.gelu(rows @ first + (first_bias + beta @ first))
        with tf.name_scope("fc2"):
            return tf.reshape(hidden @ (second * scale) + second_bias * scale, inputs.shape)

    return residual


def _layer_norm(weights: Weights, epsilon: float, x: tf.Tensor, **_: Any) -> tf.Tensor:
    return _on_centred_tokens(partial(_centred_layer_norm, weights, epsilon), x)


def _centred_layer_norm(weights: Weights, epsilon: float, tokens: tf.Tensor, **_: Any) -> tf.Tensor:
    gamma, beta = weights
    variance = tf.reduce_mean(tokens * tokens, -1, keepdims=True)
    scaled = tokens * tf.math.rsqrt(variance + epsilon) * gamma
    return scaled + beta if beta.any() else scaled


def _self_attention(weights: Weights, tokens: tf.Tensor, *_: Any, **__: Any) -> tf.Tensor:
    """One product gives queries, keys and values, with the softmax's scale in its weights."""
    query, query_bias, key, key_bias, value, value_bias, out, out_bias = weights
    width, heads, depth = query.shape
    scale = np.float32(depth**-0.5)
    kernel = np.stack([query * scale, key, value], axis=1).reshape(width, -1)
    bias = np.stack([query_bias * scale, key_bias, value_bias]).ravel()
    joined = tf.reshape(tf.reshape(tokens, (-1, width)) @ kernel + bias, (1, -1, 3 * heads, depth))
    queries, keys, values = tf.split(tf.transpose(joined, (0, 2, 1, 3)), 3, axis=1)
    mixed = tf.nn.softmax(tf.matmul(queries, keys, transpose_b=True)) @ values
    mixed = tf.reshape(tf.transpose(mixed, (0, 2, 1, 3)), (-1, heads * depth))
    return tf.reshape(mixed @ out.reshape(-1, width) + out_bias, tokens.shape)
