"""The forms that a model file can take, as data: which part of a graph gets which arithmetic."""

from typing import Literal

Form = Literal["int8", "dynamic", "fp16", "none"]
Arithmetic = Literal["static", "dynamic", "fp16"]
# Keyed by a pattern for the layer's name. Layers that match nothing stay float, as the head does.
Plan = dict[str, Arithmetic]

_BACKBONES = "(mobilenet|efficientnet|densenet|resnet|vit)"
_INT8_PLANS: dict[str, Plan] = {
    "lite": {_BACKBONES: "static"},
    # A few ViT channels carry values far larger than the rest, which no fixed 8-bit range can
    # hold; scaling each token as it comes does.
    "fm6": {"densenet": "static", "resnet": "static", "vit": "dynamic"},
}


def plan_for(model: str, form: Form) -> Plan:
    if form == "none":
        return {}
    return _INT8_PLANS[model] if form == "int8" else {_BACKBONES: form}
