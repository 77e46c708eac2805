"""int8 from the pixels to the last map, as NPUs need."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from convert.graph import Graph, Operator
from convert.graph.blocks import block_of
from convert.quantise.calibration import CalibratedGraph
from convert.quantise.quantiser import quantise
from convert.quantise.recipes import Arithmetic
from edge_runtime.errors import CheckFailedError

_PASSING = ("QUANTIZE", "DEQUANTIZE", "RESHAPE")


def quantise_integer_only(calibrated: CalibratedGraph) -> Graph:
    """The head stays float, since int8 class maps are coarse and int8 probabilities tie."""
    original = calibrated.graph
    (cast,) = original.readers()[original.image]
    calibrated.limits[cast.output] = [0, 255]
    body = _body(original)
    chosen: dict[Operator, Arithmetic] = {
        o: "static" if o in body and o is not cast else "unchanged" for o in original.operators
    }
    graph = quantise(calibrated, chosen)

    readers = graph.readers()
    (cast,) = readers[graph.image]
    graph.image.quantisation = schema.QuantizationParametersT(
        scale=np.ones(1, np.float32), zeroPoint=np.zeros(1, np.int64)
    )
    for reader in readers[cast.output]:
        if reader.kind == "QUANTIZE":
            reader.inputs[0] = graph.image
    graph.drop_unused()

    for operator in _body(graph):
        if operator.kind not in _PASSING and operator.output.dtype == "float32":
            raise CheckFailedError(
                f"block {block_of(operator)} prevents --integer-only: "
                f"its {operator.kind} has no int8 form"
            )
    return graph


def _body(graph: Graph) -> list[Operator]:
    last_map = graph.writers()[graph.outputs["features"]].inputs[0]
    body = Graph(graph.image, {"last_map": last_map}, graph.operators)
    body.drop_unused()
    return body.operators
