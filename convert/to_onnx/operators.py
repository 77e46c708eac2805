"""A float TFLite graph in ONNX's operators."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from convert.graph import RELU, SAME, Graph, Operator, Tensor
from convert.to_onnx.builder import CHANNELS_FIRST, Builder, Form
from edge_runtime.errors import CheckFailedError

_ELEMENTWISE = {
    "ADD": "Add",
    "SUB": "Sub",
    "MUL": "Mul",
    "DIV": "Div",
    "MAXIMUM": "Max",
    "MINIMUM": "Min",
    "ABS": "Abs",
    "HARD_SWISH": "HardSwish",
    "LOGISTIC": "Sigmoid",
    "RELU": "Relu",
}
_WINDOWED = ("CONV_2D", "DEPTHWISE_CONV_2D", "AVERAGE_POOL_2D", "MAX_POOL_2D")
_IN_EITHER_LAYOUT = (*_ELEMENTWISE, "CONCATENATION", "GELU", "PAD", "RELU6", "RSQRT")
_CLIPS = {
    schema.ActivationFunctionType.RELU6: (0, 6),
    schema.ActivationFunctionType.RELU_N1_TO_1: (-1, 1),
}
_STEPS_OF_A_VARIANCE = 3  # Square, average, add epsilon.


def to_onnx(graph: Graph, half: bool) -> bytes:
    """The same input and outputs. With `half`, the network's body computes in float16."""
    builder, halved = Builder(graph.image), _safe_in_half(graph) if half else set()
    for operator in graph.operators:
        if operator.kind not in _TRANSLATIONS:
            raise CheckFailedError(f"{operator.output.name}: cannot write {operator.kind} in ONNX")
        dtype = "float16" if operator in halved else "float32"
        step = _Step(builder, operator, Form(_runs_channels_first(builder, operator), dtype))
        names = _TRANSLATIONS[operator.kind](step)
        names = [step.activated(names)] if isinstance(names, str) else names
        for tensor, name in zip(operator.outputs, names, strict=True):
            first = step.form.channels_first and len(tensor.shape) == 4
            builder.define(tensor, Form(first, dtype), name)
    return builder.finish(graph.outputs)


def _safe_in_half(graph: Graph) -> set[Operator]:
    """Not the head, whose numbers meet thresholds, nor a variance, whose squares overflow."""
    writers, readers = graph.writers(), graph.readers()
    last_map = writers[graph.outputs["features"]].inputs[0]
    body = Graph(graph.image, {"last_map": last_map}, graph.operators)
    body.drop_unused()
    halved = {operator for operator in body.operators if operator.kind != "CAST"}
    for operator in [o for o in body.operators if o.kind == "RSQRT"]:
        halved -= {operator, *readers[operator.output]}
        for _ in range(_STEPS_OF_A_VARIANCE):
            halved.discard(operator := writers[operator.variables[0]])
    return halved


def _runs_channels_first(builder: Builder, operator: Operator) -> bool:
    variables = operator.variables
    if operator.kind == "MEAN":
        over_the_map = sorted(operator.inputs[1].values.ravel()) == [1, 2]
        return over_the_map and builder.is_channels_first(variables[0])
    return operator.kind in _WINDOWED or (
        operator.kind in _IN_EITHER_LAYOUT
        and all(len(tensor.shape) == 4 for tensor in variables)
        and any(map(builder.is_channels_first, variables))
    )


@dataclass(frozen=True)
class _Step:
    """One operator, and the form in which it is computed."""

    builder: Builder
    operator: Operator
    form: Form

    @property
    def options(self) -> Any:
        return self.operator.options

    def input(self, index: int = 0) -> str:
        return self.builder.get(self.operator.inputs[index], self.form)

    def inputs(self) -> list[str]:
        return [self.input(index) for index in range(len(self.operator.inputs))]

    def values(self, index: int) -> Any:
        return self.operator.inputs[index].values

    def number(self, values: Any) -> str:
        return self.builder.constant(values, self.form.dtype)

    def axis(self, axis: int) -> int:
        return CHANNELS_FIRST.index(axis % 4) if self.form.channels_first else int(axis)

    def node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self.builder.node(kind, *inputs, **attributes)

    def reshaped(self, name: str, shape: tuple[int, ...]) -> str:
        return self.node("Reshape", name, self.builder.constant(shape))

    def activated(self, name: str) -> str:
        if not (activation := self.operator.activation):
            return name
        if activation == RELU:
            return self.node("Relu", name)
        return self.node("Clip", name, *map(self.number, _CLIPS[activation]))


def _window(step: _Step, size: tuple[int, ...]) -> dict[str, Any]:
    strides = step.options.strideH, step.options.strideW
    before, after = (
        np.array(t.shape[1:3]) for t in (step.operator.inputs[0], step.operator.output)
    )
    border = ((after - 1) * strides + size - before).clip(0) * (step.options.padding == SAME)
    pads = [*(border // 2).tolist(), *(border - border // 2).tolist()]
    return {"kernel_shape": size, "strides": strides, "pads": pads}


def _convolve(step: _Step) -> str:
    source, kernel, *bias = step.operator.inputs
    depthwise = step.operator.kind == "DEPTHWISE_CONV_2D"
    weights = kernel.values.transpose((3, 0, 1, 2) if depthwise else CHANNELS_FIRST)
    constants = map(step.number, [weights, *(tensor.values for tensor in bias)])
    groups = source.channels // weights.shape[1]
    return step.node(
        "Conv", step.input(), *constants, group=groups, **_window(step, kernel.shape[1:3])
    )


def _pool(kind: str, step: _Step) -> str:
    size = step.options.filterHeight, step.options.filterWidth
    return step.node(kind, step.input(), **_window(step, size))


def _connect(step: _Step) -> str:
    source, kernel, *bias = step.operator.inputs
    shape = step.operator.output.shape
    rows = step.input()
    if source.shape != (wanted := (*shape[:-1], kernel.shape[1])):
        rows = step.reshaped(rows, wanted)
    product = step.node("MatMul", rows, step.number(kernel.values.T))
    return step.node("Add", product, step.input(2)) if bias else product


def _multiply_matrices(step: _Step) -> str:
    def operand(index: int, adjoint: bool) -> str:
        *batch, rows, columns = range(len(step.operator.inputs[index].shape))
        name = step.input(index)
        return step.node("Transpose", name, perm=[*batch, columns, rows]) if adjoint else name

    return step.node("MatMul", operand(0, step.options.adjX), operand(1, step.options.adjY))


def _gelu(step: _Step) -> str:
    x = step.input()
    if step.options and step.options.approximate:
        cubic = step.node("Mul", step.node("Mul", x, step.number(0.044715)), step.node("Mul", x, x))
        inner = step.node("Mul", step.node("Add", x, cubic), step.number((2 / np.pi) ** 0.5))
        curve = step.node("Tanh", inner)
    else:
        curve = step.node("Erf", step.node("Div", x, step.number(2**0.5)))
    gated = step.node("Mul", x, step.node("Add", curve, step.number(1)))
    return step.node("Mul", gated, step.number(0.5))


def _mean(step: _Step) -> str:
    axes = [step.axis(axis) for axis in step.values(1).ravel()]
    kept = len(step.operator.output.shape) == len(step.operator.inputs[0].shape)
    return step.node("ReduceMean", step.input(), axes=axes, keepdims=int(kept))


def _pad(step: _Step) -> str:
    widths = step.values(1)[list(CHANNELS_FIRST)] if step.form.channels_first else step.values(1)
    return step.node("Pad", step.input(), step.builder.constant(widths.T.ravel()))


def _softmax(step: _Step) -> str:
    logits, beta = step.input(), step.options.beta
    return step.node(
        "Softmax", logits if beta == 1 else step.node("Mul", logits, step.number(beta))
    )


def _cut(step: _Step, source: int, starts: Any, result: Tensor) -> str:
    ends = np.add(starts, result.shape)
    return step.node("Slice", step.input(source), *map(step.builder.constant, (starts, ends)))


def _split(step: _Step) -> list[str]:
    parts, axis = step.operator.outputs, step.values(0).item()
    stride = np.eye(len(parts[0].shape), dtype=int)[axis] * parts[0].shape[axis]
    return [_cut(step, 1, number * stride, part) for number, part in enumerate(parts)]


def _strided_slice(step: _Step) -> str:
    options, shape = step.options, step.operator.inputs[0].shape
    if options.ellipsisMask or options.newAxisMask or (step.values(3) < 0).any():
        raise CheckFailedError(f"{step.operator.output.name}: cannot write this slice in ONNX")
    bounds = []
    for axis, (start, end, stride) in enumerate(zip(*map(step.values, (1, 2, 3)), strict=True)):
        start = None if options.beginMask >> axis & 1 else start
        end = None if options.endMask >> axis & 1 else end
        start, end, stride = slice(start, end, stride).indices(shape[axis])
        bounds.append(
            (start, start + 1 if options.shrinkAxisMask >> axis & 1 else end, axis, stride)
        )
    cut = step.node("Slice", step.input(), *map(step.builder.constant, zip(*bounds, strict=True)))
    return step.reshaped(cut, step.operator.output.shape) if options.shrinkAxisMask else cut


def _elementwise(kind: str, step: _Step) -> str:
    return step.node(kind, *step.inputs())


_TRANSLATIONS: dict[str, Callable[[_Step], str | list[str]]] = {
    **{kind: partial(_elementwise, name) for kind, name in _ELEMENTWISE.items()},
    "AVERAGE_POOL_2D": partial(_pool, "AveragePool"),
    "BATCH_MATMUL": _multiply_matrices,
    "CAST": lambda s: s.input(),
    "CONCATENATION": lambda s: s.node("Concat", *s.inputs(), axis=s.axis(s.options.axis)),
    "CONV_2D": _convolve,
    "DEPTHWISE_CONV_2D": _convolve,
    "FULLY_CONNECTED": _connect,
    "GELU": _gelu,
    "LOG": lambda s: s.node("Log", s.input()),
    "MAX_POOL_2D": partial(_pool, "MaxPool"),
    "MEAN": _mean,
    "ONNX_MODEL": lambda s: [
        s.reshaped(s.builder.inline(s.options, s.input()), s.operator.output.shape)
    ],
    "PAD": _pad,
    "RELU6": lambda s: s.node("Clip", s.input(), s.number(0), s.number(6)),
    "RESHAPE": lambda s: s.reshaped(s.input(), s.operator.output.shape),
    "RSQRT": lambda s: s.node("Reciprocal", s.node("Sqrt", s.input())),
    "SLICE": lambda s: _cut(s, 0, s.values(1), s.operator.output),
    "SOFTMAX": _softmax,
    "SPLIT": _split,
    "STRIDED_SLICE": _strided_slice,
    "TRANSPOSE": lambda s: s.node("Transpose", s.input(), perm=s.values(1).tolist()),
}
