"""Which network a checkpoint holds, as plain data."""

from dataclasses import dataclass

from train.models.descriptions import DESCRIPTIONS, Description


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
    input_side: int = 224
    """The default is that of the checkpoint formats that did not store it."""

    @property
    def description(self) -> Description:
        return DESCRIPTIONS[self.model]
