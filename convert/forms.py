"""The forms that a model file can take, as data: which part of a graph gets which arithmetic."""

from typing import Literal

from train.architecture import Architecture

Form = Literal["int8", "dynamic", "fp16", "none"]
Arithmetic = Literal["static", "dynamic", "fp16"]
# Keyed by a pattern for the start of a layer's path. What matches nothing stays float, as the
# normalisation of the input and the head always do.
Plan = dict[str, Arithmetic]

_BACKBONES = r"(mobilenet|efficientnet|densenet|resnet|vit)(?!_normalise|_depthwise)"
_INT8_PLANS: dict[str, Plan] = {
    # The stem and the first block have 16 channels of very unequal scale, and stay float.
    # Fixed ranges save time only on the large early maps, and cost most precision on the late ones.
    "mobilenet_v3_large": {
        r"mobilenet\w*/blocks\.[12]": "static",
        r"mobilenet\w*/blocks\.[3-6]": "dynamic",
    },
    # Fixed ranges cost FM6's features far more precision than they save time. The layers left
    # float are few and early, and gave most of the remaining error.
    "fm6": {
        r"densenet[_\d]*/(?!conv1)": "dynamic",
        r"resnet[_\d]*/(?!conv1|stack0_block0)": "dynamic",
        r"vit[_\d]*/": "dynamic",
    },
}


def plan_for(architecture: Architecture, form: Form) -> Plan:
    if form == "none":
        return {}
    if form == "fp16":
        return {_BACKBONES: form}
    plan = _INT8_PLANS.get(architecture.model) or _INT8_PLANS.get(architecture.backbone)
    plan = plan or {_BACKBONES: "static"}
    return plan if form == "int8" else dict.fromkeys(plan, form)
