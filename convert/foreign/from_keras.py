"""A `.keras` classifier as a checkpoint, so that the whole pipeline applies to it."""

from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np
from keras import layers

from convert.foreign import LICENCE, ORIGIN, Foreign
from edge_runtime.datasets import Dataset
from edge_runtime.errors import ModelError
from edge_runtime.model_file.self_test import pattern
from train.checkpoints.checkpoint import Checkpoint
from train.checkpoints.describing import photo_types_in
from train.checkpoints.run import Run
from train.data.splitting import fitting_split
from train.models import networks
from train.models.architecture import Architecture
from train.recipes import Recipe

_SKIPPED, _AVERAGE = (layers.Dropout, layers.Flatten), layers.GlobalAveragePooling2D


@dataclass(frozen=True, kw_only=True)
class KerasCheckpoint(Checkpoint):
    foreign: Foreign

    def network(self, backbones: Path | None = None) -> keras.Model:
        return _in_our_shape(self.foreign)[0]


def as_checkpoint(foreign: Foreign, dataset: Dataset) -> KerasCheckpoint:
    network, has_maps = _in_our_shape(foreign)
    split, side = fitting_split(dataset), network.input.shape[1]
    architecture = Architecture("own" if has_maps else "own, no maps", "", input_side=side)
    types = tuple(sorted(photo_types_in(dataset, split)))
    classes = (foreign.labels, foreign.malignant)
    run = Run(architecture, Recipe(), *classes, {}, ORIGIN, LICENCE, photo_types=types)
    identity = {"file": np.frombuffer(bytes.fromhex(foreign.digest), np.uint8)}
    return KerasCheckpoint(run, split, identity, dataset.sources, foreign=foreign)


def _in_our_shape(foreign: Foreign) -> tuple[keras.Model, bool]:
    """From pixels to map, average and dense layer, and whether that map is one of the photo."""
    try:
        model = keras.saving.load_model(foreign.path, compile=False)  # It runs no stored code.
        (source,), (_,) = model.inputs, model.outputs
    except Exception as error:  # Keras has many, and words some over several lines.
        cause = str(error).partition("\n")[0]
        raise ModelError(f"{foreign.path}: not a Keras image classifier ({cause})") from error
    side = foreign.input_side(source.shape)
    probe = (pattern(side)[None] * foreign.scale + foreign.offset).astype(np.float32)
    expected = np.asarray(model(probe, training=False), np.float32)
    if not foreign.gives_probabilities(expected):
        expected = np.asarray(keras.ops.softmax(expected))

    *_, dense = [layer for layer in model.layers if layer.weights] or model.layers
    if not isinstance(dense, layers.Dense):
        raise ModelError(f"{foreign.path}: must end in a dense layer, and ends in {dense.name}")
    pixels = keras.Input((side, side, 3), name="pixels")
    scaling = layers.Rescaling(foreign.scale.tolist(), foreign.offset.tolist(), name="normalise")
    body = _up_to_last_map(model, dense)
    last_map = keras.Model(body.inputs[0], body.outputs[0], name="backbone")(scaling(pixels))
    if not (has_maps := len(last_map.shape) == 4):
        last_map = layers.Reshape((1, 1, -1), name="one_cell")(last_map)
    logits = networks.logits(last_map, len(foreign.labels))
    network = keras.Model(pixels, layers.Softmax(name="probabilities")(logits), name="own")
    kernel, *bias = dense.get_weights()
    network.get_layer("logits").set_weights([kernel, *(bias or [0 * kernel[0]])])
    if not np.allclose(network(pattern(side)[None].astype(np.float32)), expected, atol=0.01):
        raise ModelError(f"{foreign.path}: only a softmax may follow its last dense layer")
    return network, has_maps


def _up_to_last_map(model: keras.Model, dense: layers.Dense) -> keras.Model:
    """Up to the map whose average `dense` reads, or else up to what it reads."""
    start, x = model.inputs[0], model.outputs[0]
    while _layer_of(x) is not dense:
        x = _input_of(x)
    x = _input_of(x)
    while isinstance(_layer_of(x), _SKIPPED) and len(_input_of(x).shape) == 2:
        x = _input_of(x)
    if isinstance(layer := _layer_of(x), _AVERAGE):
        return keras.Model(start, _input_of(x))
    # As in `keras.applications` with pooling="avg".
    if isinstance(layer, keras.Model) and isinstance(layer.layers[-1], _AVERAGE):
        inner = keras.Model(layer.inputs[0], _input_of(layer.outputs[0]), name=layer.name)
        return keras.Model(start, inner(_input_of(x)))
    return keras.Model(start, x)


def _layer_of(x: keras.KerasTensor) -> layers.Layer:
    return x._keras_history.operation


def _input_of(x: keras.KerasTensor) -> keras.KerasTensor:
    operation, node, _ = x._keras_history
    return operation._inbound_nodes[node].input_tensors[0]
