"""Which network a checkpoint holds, as plain data."""

from dataclasses import dataclass
from typing import Literal

ModelName = Literal["lite", "plus", "fm1", "fm2", "fm3", "fm4", "fm5", "fm6", "fm6-fast"]

INPUT_SIDE = 224
CNN_BRANCHES = ("densenet", "resnet")
BRANCHES = (*CNN_BRANCHES, "vit")
ADAPTED_BACKBONES = (*BRANCHES, "convnext")
"""Layers whose kernels training changes through low-rank adapters."""
MIXING_MODELS = ("fm3", "fm4")
"""Their heads mix the places of a mosaic, so their last map is not a map of the photo."""
# The first of each is the default.
LITE_BACKBONES = ("mobilenet_v3_large", "efficientnet_lite0", "mobilenet_v4_small")
PLUS_BACKBONES = ("convnext_tiny",)
RESNETS = ("resnet50_tv", "resnet50", "resnet50v2")


@dataclass(frozen=True)
class Architecture:
    model: str
    backbone: str
    """The network of `lite` or `plus`, or a fusion model's ResNet."""
    folded: bool = False
    """FM6 only: the pointwise convolutions and their normalisation are in the dense layer."""
    unit_pixels: bool = False
    """Pixels are divided by 255, in place of each backbone's own normalisation."""
    vit_blocks: tuple[int, ...] = ()
    """`fm6-fast` only: how many blocks see 14x14 tokens, and how many more see 7x7."""
