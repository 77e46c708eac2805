"""The pretrained networks that the models are built on, and cuts of the ViT."""

import keras
import numpy as np
from keras import KerasTensor, layers

from edge_runtime.errors import ModelError
from train.models.pretrained import PRETRAINED, WeightSource


def hub_backbone(name: str, source: WeightSource, layer_name: str) -> keras.Model:
    import keras_hub  # Takes seconds, and the default `lite` does without it.

    preset = source.weights(name).parent
    try:
        return keras_hub.models.Backbone.from_preset(str(preset), name=layer_name)
    except Exception as error:  # Each of keras-hub's readers has its own errors.
        raise ModelError(f"{preset}: cannot be loaded as {name} ({error})") from error


def normaliser(name: str, branch: str, unit_pixels: bool) -> layers.Layer:
    mean, deviation = np.array(PRETRAINED[name].mean), np.array(PRETRAINED[name].deviation)
    if unit_pixels:
        mean, deviation = np.zeros(3), np.ones(3)
    scale, offset = (1 / (255 * deviation)).tolist(), (-mean / deviation).tolist()
    return layers.Rescaling(scale, offset, dtype="float32", name=f"{branch}_normalise")


def truncated_encoder(vit: keras.Model, tokens: int, blocks: int) -> keras.Model:
    """The first blocks and the final normalisation, from tokens to tokens."""
    encoder = vit.get_layer("vit_encoder")
    x = inputs = keras.Input((tokens, vit.hidden_dim))
    for block in encoder.encoder_layers[:blocks]:
        x = block(x)
    return keras.Model(inputs, encoder.layer_norm(x), name=vit.name)


def pooled_vit(vit: keras.Model, full_blocks: int, pooled_blocks: int) -> keras.Model:
    """Averages each 2x2 of patch tokens after `full_blocks`, and stops `pooled_blocks` later."""
    encoder = vit.get_layer("vit_encoder")
    pixels = keras.Input(vit.input.shape[1:])
    x = vit.get_layer("vit_patching_and_embedding")(pixels)
    for block in encoder.encoder_layers[:full_blocks]:
        x = block(x)
    pooled = layers.AveragePooling2D(2)(patch_map(x, "merge"))
    x = layers.Concatenate(axis=1)([x[:, :1], layers.Reshape((-1, vit.hidden_dim))(pooled)])
    for block in encoder.encoder_layers[full_blocks : full_blocks + pooled_blocks]:
        x = block(x)
    return keras.Model(pixels, encoder.layer_norm(x), name=vit.name)


def patch_map(tokens: KerasTensor, name: str) -> KerasTensor:
    patches = layers.Cropping1D((1, 0), name=f"{name}_patches")(tokens)  # Drops the class token.
    side = round(patches.shape[1] ** 0.5)
    return layers.Reshape((side, side, patches.shape[2]), name=f"{name}_map")(patches)
