"""Make a form's graph from the float graph: from training images, or by replaying a record."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from convert.graph import Graph
from convert.graph.memory import release_memory
from convert.graph.running import load, on_pattern
from convert.quantise.calibration import CalibratedGraph, calibrate
from convert.quantise.drift import mean_maps, remove_drift
from convert.quantise.hard_swish import with_gates
from convert.quantise.integer_only import quantise_integer_only
from convert.quantise.planning import choose_plan, noisiest_layers, uniform_plan
from convert.quantise.quantiser import by_operator, quantise
from convert.quantise.recipes import CHOICES, Plan, Target
from convert.quantise.sensitivity import SENSITIVITY_IMAGES, measure_sensitivity
from convert.record import RECORDED_TARGETS, Record
from edge_runtime.errors import CheckFailedError
from edge_runtime.model_file.self_test import SelfTest
from edge_runtime.photo import Pixels
from edge_runtime.support.progress import note, track


@dataclass(frozen=True)
class Built:
    content: bytes
    record: Record
    noisiest: list[tuple[str, float]] = field(default_factory=list)


def build_from_images(
    graph: Graph, target: Target, images: Sequence[Pixels], noise_budgets: Sequence[float]
) -> Iterator[Built]:
    """A graph for each budget that gives a new plan, made only when it is asked for."""
    float_outputs = SelfTest.expecting(on_pattern(load(graph)))
    record = Record(None, {}, [], None, float_outputs, float_outputs)
    if target in ("fp16", "none"):
        yield _finished(*_with_float_activations(graph, target, record))
        return

    graph = with_gates(graph) if target == "integer" else graph
    note(f"Calibrating on {len(images)} training images")
    calibration = calibrate(graph, images, everywhere=target == "integer")
    calibrated = calibration.applied_to(graph)
    release_memory()
    note("Measuring each layer's sensitivity")
    probed = track(images[:SENSITIVITY_IMAGES], "Measuring")
    sensitivity = measure_sensitivity(calibrated, probed)
    release_memory()
    record, last_plan = replace(record, calibration=calibration), None
    exact = mean_maps(graph, images)
    for budget in noise_budgets:
        plans: dict[Target, Plan] = {"integer": uniform_plan(graph, "static")}
        if target != "integer":
            plans = {t: choose_plan(calibrated.graph, t, sensitivity, budget) for t in CHOICES}
        if plans[target] == last_plan:
            continue
        last_plan = plans[target]
        note("Quantising")
        result = _quantised(calibrated, target, last_plan)
        drift = (mean_maps(result, images) - exact).round(5).tolist()
        remove_drift(result, drift)
        built = _finished(result, replace(record, plans=plans, drift=drift))
        yield replace(built, noisiest=noisiest_layers(sensitivity, last_plan))


def build_from_record(graph: Graph, target: Target, record: Record) -> Built:
    # Float arithmetic is nearly the same everywhere, so this catches any wrong weight or layer.
    maps = on_pattern(load(graph)).class_maps.ravel()
    expected = record.float_outputs.class_maps
    if len(maps) != len(expected) or not np.allclose(maps, expected, 0.001, 0.01):
        raise CheckFailedError("the rebuilt float network does not give the released outputs")
    note("Quantising")
    if target in ("fp16", "none"):
        result, record = _with_float_activations(graph, target, record)
    elif record.calibration and target in record.plans:
        graph = with_gates(graph) if target == "integer" else graph
        result = _quantised(record.calibration.applied_to(graph), target, record.plans[target])
    else:
        raise CheckFailedError(f"the record holds no plan for the {target} form; give --data")

    if is_recorded := target in RECORDED_TARGETS:
        remove_drift(result, record.drift)
        built = Built(result.to_bytes(), record)
    else:  # The drift, the scores and the outputs on record are those of int8.
        built = _finished(result, replace(record, drift=[], measured=None))
    released = record.outputs if is_recorded else record.float_outputs
    if not released.accepts(on_pattern(load(built.content))):
        raise CheckFailedError("the quantised network does not give the released outputs")
    return built


def _quantised(calibrated: CalibratedGraph, target: Target, plan: Plan) -> Graph:
    if target == "integer":
        return quantise_integer_only(calibrated)
    return quantise(calibrated, by_operator(calibrated.graph, plan))


def _with_float_activations(graph: Graph, target: Target, record: Record) -> tuple[Graph, Record]:
    plan = uniform_plan(graph, "fp16" if target == "fp16" else "unchanged")
    result = quantise(CalibratedGraph(graph, {}, {}), by_operator(graph, plan))
    return result, replace(record, plans={target: plan})


def _finished(graph: Graph, record: Record) -> Built:
    content = graph.to_bytes()
    return Built(content, replace(record, outputs=SelfTest.expecting(on_pattern(load(content)))))
