"""Apply a plan to a float graph with ai-edge-quantizer."""

import io
import warnings
from contextlib import redirect_stderr

import numpy as np
from ai_edge_quantizer.quantizer import Quantizer
from numpy.typing import NDArray

from convert.graph import WEIGHTED, Graph, Operator, constant
from convert.graph.blocks import block_of
from convert.quantise.calibration import CalibratedGraph
from convert.quantise.planning import arithmetic_of
from convert.quantise.recipes import RECIPES, Arithmetic, Plan
from convert.quantise.rounding import has_one_scale, make_room_for_bias, rounded_weights

_LARGE_TABLE = 100_000


def by_operator(graph: Graph, plan: Plan) -> dict[Operator, Arithmetic]:
    return {o: arithmetic_of(o, plan.get(block_of(o), "unchanged")) for o in graph.operators}


def quantise(calibrated: CalibratedGraph, chosen: dict[Operator, Arithmetic]) -> Graph:
    graph = calibrated.graph.copy()
    if set(chosen.values()) == {"unchanged"}:
        return graph
    statistics, used = {}, set()
    for number, original in enumerate(calibrated.graph.operators):
        operator, arithmetic = graph.operators[number], chosen[original]
        if arithmetic not in ("fp16", "unchanged") and operator.kind in WEIGHTED:
            source = original.inputs[0]
            if arithmetic == "static" and len(operator.inputs) == 3:
                make_room_for_bias(operator, float(np.ptp(calibrated.limits[source])) / 255)
            _round_weights(operator, calibrated.means.get(source))
        one_scale = arithmetic == "static" and has_one_scale(operator)
        used.add(recipe := "static with one scale" if one_scale else arithmetic)
        for place, tensor in enumerate(operator.outputs):
            # Recipes find their operators by name, and names must be unique.
            tensor.name = f"{tensor.name} {number}.{place} <{recipe}>"
            if limits := calibrated.limits.get(original.outputs[place]):
                low, high = np.array(limits, np.float32).reshape(2, *[1] * len(tensor.shape))
                statistics[tensor.name] = {"min": low, "max": high}
    rules = [
        {"regex": f"<{name}>", "operation": "*", "algorithm_key": algorithm, "op_config": config}
        for name, (algorithm, config) in RECIPES.items()
        if name in used
    ]
    tool = Quantizer(graph.to_bytes(), rules)
    # One of its progress bars has no switch, and it warns of its own use of LiteRT.
    with redirect_stderr(io.StringIO()), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*experimental_preserve_all_tensors")
        done = tool.quantize(
            statistics or None, enable_progress_bar=False, enable_progress_report=False
        )
    graph = Graph.from_bytes(bytes(done.quantized_model))
    _halve_embeddings(graph)
    for tensor in graph.tensors():
        tensor.name = tensor.name.partition(" ")[0] if tensor.data is None else ""
    return graph


def _halve_embeddings(graph: Graph) -> None:
    """The quantiser leaves the ViT's positions in float32, since they are added and not weights."""
    for add in [operator for operator in graph.operators if operator.kind == "ADD"]:
        table = add.inputs[1]
        if table.data is not None and table.dtype == "float32" and table.size > _LARGE_TABLE:
            widen = Operator("DEQUANTIZE", [constant(table.data, "float16")], [table], version=3)
            table.data, table.name = None, add.output.name
            graph.operators.insert(graph.operators.index(add), widen)


def _round_weights(operator: Operator, means: NDArray[np.float32] | None) -> None:
    """The quantiser then finds them on its grid already."""
    operator.inputs[1].data, shift = rounded_weights(operator, means)
    for bias in operator.inputs[2:]:
        bias.data = bias.values + shift
