"""The forms of a model file, and the recipes that make them, as data."""

from typing import Literal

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
