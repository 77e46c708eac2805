"""The network inside a wrapped file, as something that a graph can call."""

from dataclasses import replace
from typing import Any, Protocol

from convert.foreign import Foreign
from convert.graph import Graph, Tensor, constant
from convert.graph.appending import appended, in_float
from edge_runtime.errors import ModelError
from edge_runtime.model_file import file_format, read_info
from edge_runtime.support.extras import require_extra


class Core(Protocol):
    side: int
    channels_first: bool

    def append(self, graph: Graph, x: Tensor) -> Tensor:
        """From float input to a float row of outputs."""

    def finish(self, graph: Graph) -> bytes: ...


def open_core(foreign: Foreign) -> Core:
    kind = file_format(foreign.path)
    try:
        read_info(foreign.path)
    except ModelError:
        return _OnnxCore(foreign) if kind == "onnx" else _TfliteCore(foreign)
    raise ModelError(f"{foreign.path}: is a model file already; `edge-derm calibrate` refits one")


def _layout(foreign: Foreign, shape: tuple[int | None, ...]) -> tuple[int, bool]:
    channels_first = shape[1:2] == (3,)
    return foreign.input_side(shape, channels_first), channels_first


class _TfliteCore:
    def __init__(self, foreign: Foreign) -> None:
        try:
            self._graph = Graph.from_bytes(foreign.path.read_bytes())
            (self._output,) = self._graph.outputs.values()
        except Exception as error:  # A flatbuffer is read with no checks.
            cause = "must be whole, and have one graph with one output"
            raise ModelError(f"{foreign.path}: {cause}") from error
        self.side, self.channels_first = _layout(foreign, self._graph.image.shape)

    def append(self, graph: Graph, x: Tensor) -> Tensor:
        inner = self._graph.copy()
        if inner.image.dtype != "float32":
            x = appended(graph, "QUANTIZE" if inner.image.quantisation else "CAST", [x])
            x.dtype, x.quantisation = inner.image.dtype, inner.image.quantisation
        for operator in inner.operators:
            inputs = [x if tensor is inner.image else tensor for tensor in operator.inputs]
            graph.operators.append(replace(operator, inputs=inputs))
        (output,), row = inner.outputs.values(), (1, self._output.size)
        return appended(graph, "RESHAPE", [in_float(graph, output), constant(row, "int32")], row)

    def finish(self, graph: Graph) -> bytes:
        return graph.to_bytes()


class _OnnxCore:
    def __init__(self, foreign: Foreign) -> None:
        require_extra("onnx", "wrapping an ONNX model")
        import onnx

        try:
            self._model = onnx.shape_inference.infer_shapes(onnx.load(foreign.path))
            constants = {each.name for each in self._model.graph.initializer}
            (source,) = (each for each in self._model.graph.input if each.name not in constants)
            (output,) = self._model.graph.output
        except Exception as error:  # protobuf's errors and onnx's share no base class.
            cause = f"must be whole, and have one input and one output ({error})"
            raise ModelError(f"{foreign.path}: {cause}") from error
        self.side, self.channels_first = _layout(foreign, _shape_of(source))
        self._width = _shape_of(output)[-1] or len(foreign.labels)

    def append(self, graph: Graph, x: Tensor) -> Tensor:
        return appended(graph, "ONNX_MODEL", [x], (1, self._width), self._model)

    def finish(self, graph: Graph) -> bytes:
        from convert.to_onnx.operators import to_onnx

        return to_onnx(graph, half=False)


def _shape_of(value: Any) -> tuple[int | None, ...]:
    return tuple(size.dim_value or None for size in value.type.tensor_type.shape.dim) or (None,)
