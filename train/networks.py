"""`lite` and FM6. Each takes RGB from 0 to 255 and ends in map, global average, dense, softmax."""

import keras
import numpy as np
from keras import KerasTensor, layers

from edge_runtime.errors import ModelError
from train.architecture import INPUT_SIDE, Architecture
from train.mobilenets import MOBILENETS, load_timm_weights
from train.pretrained import PRETRAINED, WeightSource

CNN_BRANCHES = ("densenet", "resnet")
REFINED_CHANNELS = 2048
NORM_EPSILON = 1e-3


def build(
    architecture: Architecture, classes: int, source: WeightSource, *, restoring: bool = False
) -> keras.Model:
    """`restoring` says that a checkpoint will overwrite every trainable layer."""
    if architecture.model == "lite":
        pixels = keras.Input((None, None, 3), name="pixels")  # It trains at two sizes.
        last_map = _lite(pixels, architecture.backbone, source, restoring)
    else:
        pixels = keras.Input((INPUT_SIDE, INPUT_SIDE, 3), name="pixels")
        last_map = _fm6(pixels, architecture, source)
    return keras.Model(pixels, classify(last_map, classes), name=architecture.model)


def classify(last_map: KerasTensor, classes: int) -> KerasTensor:
    x = layers.GlobalAveragePooling2D(name="average")(last_map)
    x = layers.Dropout(0.2, name="dropout")(x)
    x = layers.Dense(classes, kernel_initializer="zeros", name="logits")(x)
    return layers.Softmax(name="probabilities")(x)


def refine(cnn_map: KerasTensor, branch: str, padding: str = "same") -> KerasTensor:
    """The paper's separable convolution to 2,048 channels, and batch normalisation."""
    x = layers.SeparableConv2D(
        REFINED_CHANNELS, 3, padding=padding, use_bias=False, name=f"{branch}_separable"
    )(cnn_map)
    return layers.BatchNormalization(momentum=0.9, epsilon=NORM_EPSILON, name=f"{branch}_norm")(x)


def up_to(model: keras.Model, layer: str) -> keras.Model:
    """The part of `model` that ends with the named layer."""
    return keras.Model(model.input, model.get_layer(layer).output, name=model.name)


def _lite(pixels: KerasTensor, name: str, source: WeightSource, restoring: bool) -> KerasTensor:
    if name in MOBILENETS:
        backbone = MOBILENETS[name]()
        if not restoring:
            load_timm_weights(backbone, source.weights(name))
    else:
        backbone = _hub_backbone(name, source, name)
    # One mean and deviation for all channels keeps each of the 256 levels exact in int8.
    return backbone(layers.Rescaling(1 / 58, -114 / 58, name="normalise")(pixels))


def _fm6(pixels: KerasTensor, architecture: Architecture, source: WeightSource) -> KerasTensor:
    head = _depthwise if architecture.folded else refine
    densenet = head(_frozen(pixels, "densenet201", source, "densenet"), "densenet")
    resnet = head(_frozen(pixels, architecture.backbone, source, "resnet"), "resnet")
    vit = _patch_map(_frozen(pixels, "vit_b16", source, "vit"))
    vit = layers.MaxPooling2D(2, name="vit_pool")(vit)
    return layers.Concatenate(name="fusion")([densenet, resnet, vit])


def _depthwise(cnn_map: KerasTensor, branch: str) -> KerasTensor:
    name = f"{branch}_depthwise"
    return layers.DepthwiseConv2D(3, padding="same", name=name)(cnn_map)


def _patch_map(tokens: KerasTensor) -> KerasTensor:
    patches = layers.Cropping1D((1, 0), name="vit_patches")(tokens)  # Drops the class token.
    side = round(patches.shape[1] ** 0.5)
    return layers.Reshape((side, side, patches.shape[2]), name="vit_map")(patches)


def _frozen(pixels: KerasTensor, name: str, source: WeightSource, branch: str) -> KerasTensor:
    mean, deviation = np.array(PRETRAINED[name].mean), np.array(PRETRAINED[name].deviation)
    scale, offset = (1 / (255 * deviation)).tolist(), (-mean / deviation).tolist()
    backbone = _hub_backbone(name, source, branch)
    backbone.trainable = False
    return backbone(layers.Rescaling(scale, offset, name=f"{branch}_normalise")(pixels))


def _hub_backbone(name: str, source: WeightSource, layer_name: str) -> keras.Model:
    import keras_hub  # Takes seconds, and the default `lite` does without it.

    preset = source.weights(name).parent
    try:
        return keras_hub.models.Backbone.from_preset(str(preset), name=layer_name)
    except Exception as error:  # Each of keras-hub's readers has its own errors.
        raise ModelError(f"{preset}: cannot be loaded as {name} ({error})") from error
