"""The paper's six fusion models, each from pixels to its last map."""

from dataclasses import dataclass
from itertools import product

import keras
from keras import KerasTensor, layers

from train.models.architecture import Architecture
from train.models.backbones import (
    hub_backbone,
    normaliser,
    patch_map,
    pooled_vit,
    truncated_encoder,
)
from train.models.descriptions import CNN_BRANCHES
from train.models.pretrained import WeightSource

NORM_EPSILON = 1e-3
_REFINED_CHANNELS = 2048
_FM3_BLOCK_CHANNELS = (1024, 512, 256)
_FM4_ENCODER_BLOCKS = 6


@dataclass(frozen=True)
class Branches:
    """The blocks that the models share."""

    pixels: KerasTensor
    architecture: Architecture
    source: WeightSource

    def cnn_maps(self) -> list[KerasTensor]:
        """DenseNet201's and the ResNet's, each 7x7x2048."""
        maps = []
        names = ("densenet201", self.architecture.backbone)
        for branch, name in zip(CNN_BRANCHES, names, strict=True):
            x = hub_backbone(name, self.source, branch)(self._normalised(name, branch))
            if self.architecture.folded:
                maps.append(layers.DepthwiseConv2D(3, 1, "same", name=f"{branch}_depthwise")(x))
            else:
                maps.append(_separable(x, _REFINED_CHANNELS, branch))
        return maps

    def vit(self) -> keras.Model:
        return hub_backbone("vit_b16", self.source, "vit")

    def vit_map(self, vit: keras.Model) -> KerasTensor:
        return patch_map(vit(self._normalised("vit_b16", "vit")), "vit")

    def _normalised(self, name: str, branch: str) -> KerasTensor:
        return normaliser(name, branch, self.architecture.unit_pixels)(self.pixels)


def fm1(branches: Branches) -> KerasTensor:
    return layers.Concatenate(name="fusion")(branches.cnn_maps())


def fm2(branches: Branches) -> KerasTensor:
    return _untiled(_mosaic(branches.cnn_maps(), "fusion"))


def fm3(branches: Branches) -> KerasTensor:
    mosaic = _mosaic(branches.cnn_maps(), "mosaic")
    x = layers.Concatenate(name="fusion")([mosaic, branches.vit_map(branches.vit())])
    for index, channels in enumerate(_FM3_BLOCK_CHANNELS):
        x = layers.ReLU(name=f"mix{index}_relu")(_separable(x, channels, f"mix{index}"))
    return _untiled(x)


def fm4(branches: Branches) -> KerasTensor:
    mosaic, vit = _mosaic(branches.cnn_maps(), "mosaic"), branches.vit()
    side, width = mosaic.shape[1], vit.hidden_dim
    x = layers.SeparableConv2D(width, 3, padding="same", name="projection")(mosaic)
    tokens = layers.Reshape((side * side, width), name="fusion")(x)
    tokens = truncated_encoder(vit, side * side, _FM4_ENCODER_BLOCKS)(tokens)
    return _untiled(layers.Reshape((side, side, width), name="encoded_map")(tokens))


def fm5(branches: Branches) -> KerasTensor:
    upsampled = [
        layers.UpSampling2D(2, name=f"{branch}_upsample")(cnn_map)
        for branch, cnn_map in zip(CNN_BRANCHES, branches.cnn_maps(), strict=True)
    ]
    return layers.Concatenate(name="fusion")([*upsampled, branches.vit_map(branches.vit())])


def fm6(branches: Branches) -> KerasTensor:
    cnn_maps = branches.cnn_maps()
    pooled = layers.MaxPooling2D(2, name="vit_pool")(branches.vit_map(branches.vit()))
    return layers.Concatenate(name="fusion")([*cnn_maps, pooled])


def fm6_fast(branches: Branches) -> KerasTensor:
    """Not in the paper: FM6 with the ViT's pooling moved forward and its late blocks dropped."""
    cnn_maps = branches.cnn_maps()
    vit = pooled_vit(branches.vit(), *branches.architecture.vit_blocks)
    return layers.Concatenate(name="fusion")([*cnn_maps, branches.vit_map(vit)])


FUSION_MODELS = {
    "fm1": fm1,
    "fm2": fm2,
    "fm3": fm3,
    "fm4": fm4,
    "fm5": fm5,
    "fm6": fm6,
    "fm6-fast": fm6_fast,
}


def _separable(x: KerasTensor, channels: int, name: str) -> KerasTensor:
    x = layers.SeparableConv2D(
        channels,
        3,
        padding="same",
        use_bias=False,
        depthwise_initializer=_centre_tap,
        # The normalisation cancels this gain, which only slows the weights that overfit first.
        pointwise_initializer=keras.initializers.RandomNormal(stddev=0.3),
        name=f"{name}_separable",
    )(x)
    gain = keras.initializers.Constant(0.3)
    return layers.BatchNormalization(
        epsilon=NORM_EPSILON, gamma_initializer=gain, name=f"{name}_norm"
    )(x)


def _centre_tap(shape: tuple[int, ...], dtype: str | None = None) -> KerasTensor:
    """A depthwise kernel that changes nothing."""
    return keras.ops.pad(keras.ops.ones((1, 1, *shape[2:]), dtype), [(1, 1)] * 2 + [(0, 0)] * 2)


def _mosaic(maps: list[KerasTensor], name: str) -> KerasTensor:
    """Joined by height and by width, each padded with zeros to a square, and added."""
    side = maps[0].shape[1]
    tall = layers.Concatenate(axis=1, name="by_height")(maps)
    wide = layers.Concatenate(axis=2, name="by_width")(maps)
    tall = layers.ZeroPadding2D(((0, 0), (0, side)), name="by_height_pad")(tall)
    wide = layers.ZeroPadding2D(((0, side), (0, 0)), name="by_width_pad")(wide)
    return layers.Add(name=name)([tall, wide])


def _untiled(mosaic: KerasTensor) -> KerasTensor:
    """The mean of the four tiles: the same global average, with cells that are places again."""
    halves = ((0, mosaic.shape[1] // 2), (mosaic.shape[1] // 2, 0))
    tiles = [
        layers.Cropping2D(margins, name=f"tile{index}")(mosaic)
        for index, margins in enumerate(product(halves, halves))
    ]
    return layers.Average(name="untiled")(tiles)
