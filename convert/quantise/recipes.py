"""The forms of a model file, and the recipes that make them, as data."""

from typing import Literal, NamedTuple

Form = Literal["int8", "dynamic", "fp16", "none"]
"""What `--quantize` takes."""
Target = Form | Literal["integer"]
"""A form, or what `--integer-only` makes of int8."""
Arithmetic = Literal["static", "dynamic", "float", "fp16", "unchanged"]
Plan = dict[str, Arithmetic]
"""The arithmetic of each block. A block that is not named stays unchanged."""

FILE_SUFFIXES: dict[Target, str] = {
    "int8": "int8",
    "integer": "integer",
    "dynamic": "dynamic",
    "fp16": "fp16",
    "none": "float",
}
CHOICES: dict[Target, tuple[Arithmetic, ...]] = {
    "int8": ("static", "dynamic", "float"),
    "dynamic": ("dynamic", "float"),
}
DESCRIPTIONS: dict[Arithmetic, str] = {
    "static": "int8, static",
    "dynamic": "int8, dynamic",
    "float": "int8 weights only",
    "fp16": "float16 weights",
    "unchanged": "float32",
}
NOISE_BUDGETS = (0.1, 0.07, 0.05, 0.03)
"""The root-mean-square move, in logits, that int8 activations may give the top class's lead.

Each is tried in turn, until a file passes the gate.
"""


class Margins(NamedTuple):
    """The room that calibration leaves for activations that it has not seen."""

    deviations: float
    """A channel reaches this far above the mean of its peaks, which is steadier than their top."""
    least_reach: float
    """As a share of the median channel's, since a channel that was quiet may wake up later."""
    clipped_share: float
    """Of the channels' peaks in each image. Rounding errors cancel in the final average and
    clipping errors add up, so ranges that minimise a tensor's own error do worse than wide ones."""
    clipped_share_per_cell: float
    """Added for each cell of a map: on a large one, a peak is a speck that hardly counts."""


MIXED_MARGINS = Margins(3, 1, 0.001, 0)
INTEGER_MARGINS = Margins(2, 0.2, 0, 2e-6)
"""No block can fall back on float, so the quiet but telling channels need levels of their own."""

# What XNNPACK runs in int8.
DYNAMIC_KINDS = ("CONV_2D", "FULLY_CONNECTED")
STATIC_KINDS = (
    *DYNAMIC_KINDS,
    *("ADD", "CONCATENATION", "DEPTHWISE_CONV_2D", "LOGISTIC", "MAX_POOL_2D", "MEAN", "MUL"),
    *("BATCH_MATMUL", "PAD", "RESHAPE"),
)
FLOAT_ISLANDS = ("HARD_SWISH", "RELU", "RELU6")
"""Operators that a static block runs in float, so that it stays on XNNPACK."""


def _int8(granularity: str, symmetric: bool = True) -> dict[str, object]:
    return {"num_bits": 8, "symmetric": symmetric, "granularity": granularity, "dtype": "INT"}


_UNIFORM = "min_max_uniform_quantize"
_BY_CHANNEL = {"weight_tensor_config": _int8("CHANNELWISE")}
_BY_TENSOR = {"weight_tensor_config": _int8("TENSORWISE")}
_HALF = {"weight_tensor_config": {"num_bits": 16, "dtype": "FLOAT"}}
_STATIC = {"activation_tensor_config": _int8("TENSORWISE", symmetric=False)}
_IN_INT8 = {"compute_precision": "INTEGER"}
_IN_FLOAT = {"compute_precision": "FLOAT", "explicit_dequantize": True}
# ai-edge-quantizer's algorithm and operator configuration for each arithmetic.
RECIPES: dict[str, tuple[str, dict[str, object]]] = {
    "static": (_UNIFORM, {**_BY_CHANNEL, **_STATIC, **_IN_INT8}),
    "static with one scale": (_UNIFORM, {**_BY_TENSOR, **_STATIC, **_IN_INT8}),
    "dynamic": (_UNIFORM, {**_BY_CHANNEL, **_IN_INT8}),
    "float": (_UNIFORM, {**_BY_CHANNEL, **_IN_FLOAT}),
    "fp16": ("float_casting", {**_HALF, **_IN_FLOAT}),
}
