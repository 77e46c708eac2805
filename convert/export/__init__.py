"""A Keras network as a float TFLite graph, with fixed shapes so that XNNPACK takes it whole."""

from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from convert.export.folding import folded
from convert.export.graph_rewrites import rewrite_graph
from convert.export.layer_rewrites import rewrite_for_export
from convert.graph import Graph
from convert.graph.blocks import name_blocks
from convert.graph.memory import release_memory
from convert.graph.running import load, on_pattern
from convert.quantise.drift import head_bias
from edge_runtime.errors import CheckFailedError
from edge_runtime.model_file.self_test import pattern
from edge_runtime.support.progress import note
from train.checkpoints.checkpoint import Checkpoint
from train.models.networks import up_to

_TOLERANCE = 0.002


def export(checkpoint: Checkpoint, backbones: Path | None = None) -> Graph:
    """The rewritten float graph, once it has been seen to give the network's logits."""
    release_memory()
    note(f"Building {checkpoint.run.architecture.model}")
    network = folded(checkpoint).network(backbones)
    side = checkpoint.run.architecture.input_side
    is_foreign = checkpoint.run.architecture.description.is_foreign
    expected = up_to(network, "logits")(pattern(side)[None].astype(np.float32)).numpy()[0]
    note("Converting it")
    graph = Graph.from_bytes(converted(network, side, is_foreign))
    del network
    release_memory()
    name_blocks(graph)
    rewrite_graph(graph)
    logits = on_pattern(load(graph)).class_maps.mean((0, 1)) + head_bias(graph).values
    if not np.isfinite(expected).all():
        raise CheckFailedError("the checkpoint's own outputs are not numbers")
    if np.abs(logits - expected).max() > _TOLERANCE * (1 + np.abs(expected).max()):
        raise CheckFailedError("the float graph does not give the checkpoint's outputs")
    return graph


def converted(network: keras.Model, side: int, is_foreign: bool = False) -> bytes:
    """uint8 RGB in; probabilities, class maps and features out. Uses up `network`."""
    if not is_foreign:
        rewrite_for_export(network)
    body = keras.Model(network.input, network.get_layer("average").input, name="body")
    kernel, bias = network.get_layer("logits").get_weights()
    offset = np.where(bias == 0, 1e-20, bias)  # The converter would drop the addition of zeros.

    def serve(image: tf.Tensor) -> dict[str, tf.Tensor]:
        last_map = body(tf.cast(image, tf.float32), training=False)
        with tf.name_scope("head"):
            # Averaging and the dense layer commute, so Grad-CAM comes on the way to the logits.
            class_maps = tf.nn.conv2d(last_map, kernel[None, None], 1, "VALID")
            return {
                "probabilities": tf.nn.softmax(tf.reduce_mean(class_maps, (1, 2)) + offset),
                "class_maps": class_maps,
                "features": tf.reduce_mean(last_map, (1, 2)),
            }

    return to_tflite(serve, [body], side)


def to_tflite(
    serve: Callable[[tf.Tensor], dict[str, tf.Tensor]], parts: list[keras.Model], side: int
) -> bytes:
    image = tf.TensorSpec((1, side, side, 3), tf.uint8, name="image")
    module = tf.Module()
    module.weights = [variable.value for part in parts for variable in part.variables]
    function = tf.function(serve, autograph=False).get_concrete_function(image)
    return tf.lite.TFLiteConverter.from_concrete_functions([function], module).convert()
