"""What is particular to each model. The rest of the code asks this table, and names no model."""

from dataclasses import dataclass, replace
from typing import Literal

ModelName = Literal["lite", "plus", "fm1", "fm2", "fm3", "fm4", "fm5", "fm6", "fm6-fast"]

CNN_BRANCHES = ("densenet", "resnet")
BRANCHES = (*CNN_BRANCHES, "vit")
ADAPTED_BACKBONES = (*BRANCHES, "convnext")
"""Layers whose kernels training changes through low-rank adapters."""


@dataclass(frozen=True)
class Description:
    backbones: tuple[str, ...]
    """What `--backbone` takes, the default first. In a fusion model it chooses the ResNet."""
    trains: Literal["whole", "branches", "branches, then head"]
    """Where the logits are a sum over the branches, tuned branches leave no head to train."""
    branches: tuple[str, ...] = ()
    input_side: int = 224
    normalisation: tuple[float, float] | None = None
    """One mean and deviation for all channels, in place of each backbone's own."""
    takes_timm_presets: bool = False
    takes_teacher: bool = False
    stands_in_for: str | None = None
    """The model that it starts from, learns from, and must agree with."""
    tuned_layers: tuple[str, ...] = ()
    """The only ones that training changes, if any are named."""
    folds_head: bool = False
    maps_from_companion: bool = False
    """Its head mixes the places of a mosaic, so its last map is not a map of the photo."""
    has_maps: bool = True
    is_foreign: bool = False
    """Trained elsewhere, so nothing may be assumed of its layers."""
    gains_from_bfloat16: bool = True
    """On a CPU that has it."""

    @property
    def takes_any_size(self) -> bool:
        return not self.branches


_FUSION = Description(("resnet50_tv", "resnet50", "resnet50v2"), "branches", BRANCHES)
_WITH_HEAD = replace(_FUSION, trains="branches, then head")

DESCRIPTIONS: dict[str, Description] = {
    "lite": Description(
        ("mobilenet_v3_large", "efficientnet_lite0", "mobilenet_v4_small"),
        "whole",
        normalisation=(114, 58),  # It keeps each of the 256 levels exact in int8.
        takes_timm_presets=True,
        takes_teacher=True,
        gains_from_bfloat16=False,
    ),
    "plus": Description(("convnext_tiny",), "whole", takes_teacher=True),
    "fm1": replace(_FUSION, branches=CNN_BRANCHES),
    "fm2": replace(_WITH_HEAD, branches=CNN_BRANCHES),
    "fm3": replace(_WITH_HEAD, maps_from_companion=True),
    "fm4": replace(_WITH_HEAD, branches=CNN_BRANCHES, maps_from_companion=True),
    "fm5": _FUSION,
    "fm6": replace(_FUSION, folds_head=True),
    "fm6-fast": replace(
        _FUSION,
        trains="whole",
        takes_teacher=True,
        stands_in_for="fm6",
        tuned_layers=("vit", "logits"),
        folds_head=True,
    ),
    "own": Description((), "whole", is_foreign=True),
    "own, no maps": Description((), "whole", is_foreign=True, has_maps=False),
}
