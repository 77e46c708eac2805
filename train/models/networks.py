"""Every model takes RGB from 0 to 255, and ends in map, global average, dense and softmax."""

import keras
from keras import KerasTensor, layers

from train.models.architecture import Architecture
from train.models.backbones import hub_backbone, normaliser
from train.models.convnext import convnext_tiny, load_convnext_weights
from train.models.fusion import FUSION_MODELS, Branches
from train.models.mobilenets import MOBILENETS, load_timm_weights
from train.models.pretrained import WeightSource, is_timm_preset


def build(
    architecture: Architecture, classes: int, source: WeightSource, *, restoring: bool = False
) -> keras.Model:
    """`restoring` says that a checkpoint follows, which holds all of `lite`'s weights."""
    description = architecture.description
    side = None if description.takes_any_size else architecture.input_side
    pixels = keras.Input((side, side, 3), name="pixels")
    if description.branches:
        last_map = FUSION_MODELS[architecture.model](Branches(pixels, architecture, source))
    elif architecture.backbone == "convnext_tiny":
        last_map = _convnext(pixels, architecture, source)
    else:
        last_map = _mobile(pixels, architecture, source, restoring)
    probabilities = layers.Softmax(dtype="float32", name="probabilities")(logits(last_map, classes))
    return keras.Model(pixels, probabilities, name=architecture.model)


def logits(last_map: KerasTensor, classes: int) -> KerasTensor:
    x = layers.GlobalAveragePooling2D(name="average")(last_map)
    x = layers.Dropout(0.2, name="dropout")(x)
    return layers.Dense(classes, kernel_initializer="zeros", dtype="float32", name="logits")(x)


def up_to(model: keras.Model, layer: str) -> keras.Model:
    """The part of `model` that ends with the named layer."""
    return keras.Model(model.input, model.get_layer(layer).output, name=model.name)


def _mobile(
    pixels: KerasTensor, architecture: Architecture, source: WeightSource, restoring: bool
) -> KerasTensor:
    name = architecture.backbone
    if name in MOBILENETS:
        backbone = MOBILENETS[name]()
        if not restoring:
            load_timm_weights(backbone, source.weights(name))
    else:
        backbone = hub_backbone(name, source, "backbone" if is_timm_preset(name) else name)
    own = None if architecture.unit_pixels else architecture.description.normalisation
    mean, deviation = own or (0, 255)
    scale, offset = 1 / deviation, -mean / deviation
    return backbone(layers.Rescaling(scale, offset, dtype="float32", name="normalise")(pixels))


def _convnext(pixels: KerasTensor, architecture: Architecture, source: WeightSource) -> KerasTensor:
    load_convnext_weights(backbone := convnext_tiny(), source.weights(architecture.backbone))
    x = backbone(normaliser(architecture.backbone, "convnext", architecture.unit_pixels)(pixels))
    # ConvNeXt normalises after the average. This is linear, so the class maps stay exact.
    return layers.BatchNormalization(epsilon=1e-5, name="last_norm")(x)
