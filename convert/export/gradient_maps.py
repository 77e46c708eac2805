"""FM3's and FM4's Grad-CAM, from real gradients at the ends of their branches.

The backward pass costs as much as the head for each label, so only the companion has it.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from convert.export import to_tflite
from convert.export.layer_rewrites import rewrite_for_export
from convert.graph import Graph
from convert.graph.memory import release_memory
from edge_runtime.support.progress import note
from train.checkpoints.checkpoint import Checkpoint
from train.fit.stages import branch_ends

_STEP = 0.01


def with_gradient_maps(checkpoint: Checkpoint, backbones: Path | None) -> Graph:
    release_memory()
    note("Converting its gradients for the companion")
    network = checkpoint.network(backbones)
    ends = list(branch_ends(network).values())
    rewrite_for_export(network)
    branches = keras.Model(network.input, ends)
    head = keras.Model(ends, network.get_layer("tile0").input)
    _give_gradients_that_convert(head)
    kernel, bias = network.get_layer("logits").get_weights()

    def serve(image: tf.Tensor) -> dict[str, tf.Tensor]:
        maps = branches(tf.cast(image, tf.float32), training=False)
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(maps)
            last_map = head(maps, training=False)
        cells, weights = last_map.shape[1] * last_map.shape[2], []
        for column in kernel.T:
            slopes = tape.gradient(
                last_map, maps, tf.constant(column / cells * np.ones(last_map.shape, np.float32))
            )
            weights.append([tf.reduce_sum(slope, (0, 1, 2)) for slope in slopes])
        parts = []
        for end, rows in zip(maps, zip(*weights, strict=True), strict=True):
            if (factor := end.shape[1] // maps[0].shape[1]) > 1:
                end = tf.nn.avg_pool2d(end, factor, factor, "VALID")
            flat = tf.reshape(end, (-1, end.shape[-1])) @ tf.stack(rows, axis=1)
            parts.append(tf.reshape(flat, (*end.shape[:3], -1)))
        features = tf.reduce_mean(last_map, (1, 2))
        return {
            "probabilities": tf.nn.softmax(features @ kernel + bias),
            "class_maps": sum(parts),
            "features": features,
        }

    return Graph.from_bytes(
        to_tflite(serve, [branches, head], checkpoint.run.architecture.input_side)
    )


def _give_gradients_that_convert(head: keras.Model) -> None:
    """TFLite has no operator for the usual gradient of a depthwise convolution, ReLU or GELU."""
    for layer in head._flatten_layers():
        if isinstance(layer, layers.SeparableConv2D):
            layer.call = partial(_separable, layer.get_weights())
        elif isinstance(layer, layers.ReLU):
            layer.call = lambda x: x * tf.cast(x > 0, x.dtype)
        elif isinstance(layer, layers.Dense) and layer.activation is keras.activations.gelu:
            layer.activation = _gelu


def _separable(weights: list[np.ndarray], inputs: tf.Tensor) -> tf.Tensor:
    depthwise, pointwise, *bias = weights
    spread = partial(tf.nn.depthwise_conv2d, strides=[1] * 4, padding="SAME")
    mix = partial(tf.nn.conv2d, strides=1, padding="VALID")

    @tf.custom_gradient
    def apply(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        def backwards(slope: tf.Tensor) -> tf.Tensor:
            return spread(mix(slope, pointwise.swapaxes(2, 3)), depthwise[::-1, ::-1])

        return mix(spread(x, depthwise), pointwise), backwards

    return sum(bias, apply(inputs))


@tf.custom_gradient
def _gelu(x: tf.Tensor) -> tuple[tf.Tensor, Any]:
    def backwards(slope: tf.Tensor) -> tf.Tensor:
        return slope * ((tf.nn.gelu(x + _STEP) - tf.nn.gelu(x - _STEP)) / (2 * _STEP))

    return tf.nn.gelu(x), backwards
