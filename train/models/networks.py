"""Every model takes RGB from 0 to 255, and ends in map, global average, dense and softmax."""

import keras
from keras import KerasTensor, layers

from train.models.architecture import INPUT_SIDE, Architecture
from train.models.backbones import hub_backbone, normaliser
from train.models.convnext import convnext_tiny, load_convnext_weights
from train.models.fusion import FUSION_MODELS, Branches
from train.models.mobilenets import MOBILENETS, load_timm_weights
from train.models.pretrained import WeightSource


def build(
    architecture: Architecture, classes: int, source: WeightSource, *, restoring: bool = False
) -> keras.Model:
    """`restoring` says that a checkpoint follows, which holds all of `lite`'s weights."""
    if architecture.model == "lite":
        pixels = keras.Input((None, None, 3), name="pixels")  # It trains at two sizes.
        last_map = _lite(pixels, architecture, source, restoring)
    elif architecture.model == "plus":
        pixels = keras.Input((None, None, 3), name="pixels")
        last_map = _plus(pixels, architecture, source)
    else:
        pixels = keras.Input((INPUT_SIDE, INPUT_SIDE, 3), name="pixels")
        last_map = FUSION_MODELS[architecture.model](Branches(pixels, architecture, source))
    probabilities = layers.Softmax(dtype="float32", name="probabilities")(logits(last_map, classes))
    return keras.Model(pixels, probabilities, name=architecture.model)


def logits(last_map: KerasTensor, classes: int) -> KerasTensor:
    x = layers.GlobalAveragePooling2D(name="average")(last_map)
    x = layers.Dropout(0.2, name="dropout")(x)
    return layers.Dense(classes, kernel_initializer="zeros", dtype="float32", name="logits")(x)


def up_to(model: keras.Model, layer: str) -> keras.Model:
    """The part of `model` that ends with the named layer."""
    return keras.Model(model.input, model.get_layer(layer).output, name=model.name)


def _lite(
    pixels: KerasTensor, architecture: Architecture, source: WeightSource, restoring: bool
) -> KerasTensor:
    name = architecture.backbone
    if name in MOBILENETS:
        backbone = MOBILENETS[name]()
        if not restoring:
            load_timm_weights(backbone, source.weights(name))
    else:
        backbone = hub_backbone(name, source, name)
    # One mean and deviation for all channels keeps each of the 256 levels exact in int8.
    scale, offset = (1 / 255, 0) if architecture.unit_pixels else (1 / 58, -114 / 58)
    return backbone(layers.Rescaling(scale, offset, dtype="float32", name="normalise")(pixels))


def _plus(pixels: KerasTensor, architecture: Architecture, source: WeightSource) -> KerasTensor:
    load_convnext_weights(backbone := convnext_tiny(), source.weights(architecture.backbone))
    x = backbone(normaliser(architecture.backbone, "convnext", architecture.unit_pixels)(pixels))
    # ConvNeXt normalises after the average. This is linear, so the class maps stay exact.
    return layers.BatchNormalization(epsilon=1e-5, name="last_norm")(x)
