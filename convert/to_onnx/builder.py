"""An ONNX graph under construction, which changes a tensor's layout and type only on demand."""

from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper, version_converter

from convert.graph import Tensor

# What TensorRT has read since 8.5, the first release to take uint8 images.
_OPSET, _IR_VERSION = 17, 8
CHANNELS_FIRST, _CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


class Form(NamedTuple):
    """TFLite keeps channels last, and ONNX's convolutions and pools want them first."""

    channels_first: bool
    dtype: str


class Builder:
    def __init__(self, image: Tensor) -> None:
        self._image = image
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inlined: Any = None
        self._names = {image: {Form(False, image.dtype): "image"}}

    def node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{kind}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def constant(self, values: Any, dtype: str = "int64") -> str:
        name = f"constant_{len(self._constants)}"
        with np.errstate(over="ignore"):  # The check of the finished file meets any infinity.
            self._constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def inline(self, model: Any, source: str) -> str:
        """Call a whole model that has one input and one output."""
        opset = next(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
        if opset < _OPSET:
            model = version_converter.convert_version(model, _OPSET)
        self._inlined = model = compose.add_prefix(model, "inner/")
        constants = {each.name for each in model.graph.initializer}
        (start,) = (each for each in model.graph.input if each.name not in constants)
        kind = start.type.tensor_type.elem_type
        self._nodes += [
            helper.make_node("Cast", [source], [start.name], to=kind),
            *model.graph.node,
        ]
        self._constants += model.graph.initializer
        return self.node("Cast", model.graph.output[0].name, to=_element_type("float32"))

    def define(self, tensor: Tensor, form: Form, name: str) -> None:
        self._names[tensor] = {form: name}

    def is_channels_first(self, tensor: Tensor) -> bool:
        return tensor.data is None and next(iter(self._names[tensor])).channels_first

    def get(self, tensor: Tensor, form: Form) -> str:
        if tensor.data is not None:
            values = tensor.data
            if form.channels_first:
                values = np.array(values, ndmin=4).transpose(CHANNELS_FIRST)
            return self.constant(values, form.dtype)
        known = self._names[tensor]
        if form not in known:
            made, name = next(iter(known.items()))
            if made.dtype != form.dtype:
                name = self.node("Cast", name, to=_element_type(form.dtype))
            if made.channels_first != form.channels_first:
                order = CHANNELS_FIRST if form.channels_first else _CHANNELS_LAST
                name = self.node("Transpose", name, perm=order)
            known[form] = name
        return known[form]

    def finish(self, outputs: dict[str, Tensor]) -> bytes:
        for name, tensor in outputs.items():
            source = self.get(tensor, Form(False, "float32"))
            self._nodes.append(helper.make_node("Identity", [source], [name], name))
        ends = [_described("image", self._image)], [_described(*pair) for pair in outputs.items()]
        model = helper.make_model(
            helper.make_graph(self._nodes, "edge-derm", *ends, self._constants),
            producer_name="edge-derm",
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid("", _OPSET)],
        )
        if inner := self._inlined:  # What surrounds it means the same in every later opset.
            model.ir_version = max(_IR_VERSION, inner.ir_version)
            model.ClearField("opset_import")
            model.opset_import.extend(inner.opset_import)
            model.functions.extend(inner.functions)
        self._constants.clear()  # The model holds its own copy of the weights.
        content: bytes = model.SerializeToString()
        onnx.checker.check_model(content)
        return content


def _element_type(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _described(name: str, tensor: Tensor) -> Any:
    return helper.make_tensor_value_info(name, _element_type(tensor.dtype), tensor.shape)
