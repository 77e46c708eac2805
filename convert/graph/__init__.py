"""A TFLite graph as plain objects that can be edited, and its flatbuffer."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

RELU, RELU6 = schema.ActivationFunctionType.RELU, schema.ActivationFunctionType.RELU6
SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")

_KINDS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_TYPES = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}
_ALIGNMENT = 16


@dataclass(eq=False)
class Tensor:
    shape: tuple[int, ...]
    dtype: str = "float32"
    data: NDArray[Any] | None = None
    name: str = ""
    quantisation: Any = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def channels(self) -> int:
        return self.shape[-1] if self.shape else 1

    @property
    def values(self) -> NDArray[Any]:
        assert self.data is not None, f"{self.name} is not a constant"
        return self.data


def constant(values: Any, dtype: str = "float32") -> Tensor:
    data = np.asarray(values, dtype, order="C")
    return Tensor(data.shape, dtype, data)


@dataclass(eq=False)
class Operator:
    kind: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    options: Any = None
    version: int = 1

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    @property
    def variables(self) -> list[Tensor]:
        """The inputs that depend on the image."""
        return [tensor for tensor in self.inputs if tensor.data is None]

    @property
    def multiply_adds(self) -> int:
        if self.kind in WEIGHTED:
            return self.output.size * self.inputs[1].size // self.output.channels
        return self.output.size * self.inputs[0].channels if self.kind == "BATCH_MATMUL" else 0

    @property
    def activation(self) -> int:
        return getattr(self.options, "fusedActivationFunction", 0)


def reshape(source: Tensor, result: Tensor) -> Operator:
    return Operator("RESHAPE", [source, constant(result.shape, "int32")], [result])


@dataclass
class Graph:
    image: Tensor
    outputs: dict[str, Tensor]
    operators: list[Operator] = field(default_factory=list)

    def readers(self) -> dict[Tensor, list[Operator]]:
        readers = defaultdict(list)
        for operator in self.operators:
            for tensor in operator.inputs:
                readers[tensor].append(operator)
        return readers

    def writers(self) -> dict[Tensor, Operator]:
        return {tensor: operator for operator in self.operators for tensor in operator.outputs}

    def written(self) -> list[Tensor]:
        """The activations, in the order that they are computed."""
        return list(self.writers())

    def tensors(self) -> list[Tensor]:
        used = (t for operator in self.operators for t in (*operator.inputs, *operator.outputs))
        return list(dict.fromkeys([self.image, *used]))

    def copy(self) -> "Graph":
        """Arrays and options are shared, so edits must replace them and never write into them."""
        twin = {tensor: replace(tensor) for tensor in self.tensors()}
        operators = [
            replace(o, inputs=[twin[t] for t in o.inputs], outputs=[twin[t] for t in o.outputs])
            for o in self.operators
        ]
        return Graph(twin[self.image], {k: twin[t] for k, t in self.outputs.items()}, operators)

    def drop_unused(self) -> None:
        needed, kept = set(self.outputs.values()), []
        for operator in reversed(self.operators):
            if needed.intersection(operator.outputs):
                needed.update(operator.inputs)
                kept.append(operator)
        self.operators = kept[::-1]

    @classmethod
    def from_bytes(cls, content: bytes) -> "Graph":
        model = schema.ModelT.InitFromPackedBuf(content, 0)
        (body,) = model.subgraphs
        tensors = []
        for stored in body.tensors:
            shape, dtype = (
                tuple(map(int, () if stored.shape is None else stored.shape)),
                _TYPES[stored.type],
            )
            buffer = model.buffers[stored.buffer]
            raw = buffer.data
            if buffer.offset > 1:
                raw = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
            data = None if raw is None or not len(raw) else raw.view(dtype).reshape(shape)
            scaled = stored.quantization is not None and stored.quantization.scale is not None
            name = (stored.name or b"").decode()
            tensors.append(
                Tensor(shape, dtype, data, name, stored.quantization if scaled else None)
            )
        operators = []
        for stored in body.operators:
            code = model.operatorCodes[stored.opcodeIndex]
            operators.append(
                Operator(
                    _KINDS[max(code.builtinCode, code.deprecatedBuiltinCode)],
                    [tensors[index] for index in stored.inputs if index >= 0],
                    [tensors[index] for index in stored.outputs],
                    stored.builtinOptions,
                    code.version,
                )
            )
        signed = (entry for signature in model.signatureDefs or () for entry in signature.outputs)
        names = {entry.tensorIndex: entry.name.decode() for entry in signed}
        outputs = {names.get(index, str(index)): tensors[index] for index in body.outputs}
        return cls(tensors[body.inputs[0]], outputs, operators)

    def to_bytes(self) -> bytes:
        index = {tensor: number for number, tensor in enumerate(self.tensors())}
        codes = list(dict.fromkeys((o.kind, o.version) for o in self.operators))
        buffers: list[Any] = [schema.BufferT()]
        body = schema.SubGraphT(
            name="main",
            tensors=[],
            inputs=[index[self.image]],
            outputs=[index[tensor] for tensor in self.outputs.values()],
            operators=[_stored_operator(o, index, codes) for o in self.operators],
        )
        for tensor, number in index.items():
            if tensor.data is not None:
                buffers.append(_AlignedBuffer(tensor.data))
            body.tensors.append(
                schema.TensorT(
                    shape=list(tensor.shape),
                    type=getattr(schema.TensorType, tensor.dtype.upper()),
                    buffer=0 if tensor.data is None else len(buffers) - 1,
                    name=tensor.name or str(number),
                    quantization=tensor.quantisation,
                    hasRank=True,
                )
            )
        signature = schema.SignatureDefT(
            inputs=[schema.TensorMapT("image", index[self.image])],
            outputs=[schema.TensorMapT(name, index[t]) for name, t in self.outputs.items()],
            signatureKey="serving_default",
        )
        model = schema.ModelT(
            version=3,
            operatorCodes=[_stored_code(*code) for code in codes],
            subgraphs=[body],
            buffers=buffers,
            signatureDefs=[signature],
        )
        size = sum(tensor.data.nbytes for tensor in index if tensor.data is not None)
        builder = _SharingBuilder(size + size // 16 + 1024 * len(index))
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(memoryview(builder.Bytes)[builder.Head() :])


def _stored_code(kind: str, version: int) -> Any:
    code = getattr(schema.BuiltinOperator, kind)
    return schema.OperatorCodeT(min(code, 127), None, version, code)


def _stored_operator(
    operator: Operator, index: dict[Tensor, int], codes: list[tuple[str, int]]
) -> Any:
    options = type(operator.options).__name__.removesuffix("T") if operator.options else "NONE"
    return schema.OperatorT(
        opcodeIndex=codes.index((operator.kind, operator.version)),
        inputs=[index[tensor] for tensor in operator.inputs],
        outputs=[index[tensor] for tensor in operator.outputs],
        builtinOptionsType=getattr(schema.BuiltinOptions, options),
        builtinOptions=operator.options,
    )


class _AlignedBuffer(schema.BufferT):
    def __init__(self, array: NDArray[Any]) -> None:
        super().__init__(np.ascontiguousarray(array).reshape(-1).view(np.uint8))

    def Pack(self, builder: Any) -> int:  # noqa: N802
        builder.Prep(_ALIGNMENT, self.data.size)  # The generated code ignores the schema's rule.
        return super().Pack(builder)


class _SharingBuilder(flatbuffers.Builder):
    """Writes equal lists once. Zero points alone, at eight bytes a channel, add 3 MB to FM6."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self._written: dict[tuple[str, bytes], int] = {}

    def CreateNumpyVector(self, array: NDArray[Any]) -> int:  # noqa: N802
        if array.dtype == np.uint8:
            return super().CreateNumpyVector(array)
        if (key := (array.dtype.str, array.tobytes())) not in self._written:
            self._written[key] = super().CreateNumpyVector(array)
        return self._written[key]
