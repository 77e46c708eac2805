"""Which network a checkpoint holds, as plain data."""

from dataclasses import dataclass

INPUT_SIDE = 224
# The first is the default. FM6's choice is its ResNet branch.
BACKBONE_CHOICES = {
    "lite": ("mobilenet_v3_large", "efficientnet_lite0", "mobilenet_v4_small"),
    "fm6": ("resnet50", "resnet50v2"),
}


@dataclass(frozen=True)
class Architecture:
    model: str
    backbone: str
    folded: bool = False
    """FM6 only: the pointwise convolutions and their normalisation are in the dense layer."""
