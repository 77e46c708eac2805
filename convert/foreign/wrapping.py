"""A `.tflite` or `.onnx` classifier, unchanged inside a model file's inputs and outputs."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from convert import gate
from convert.foreign import LICENCE, ORIGIN, Foreign
from convert.foreign.cores import Core, open_core
from convert.graph import Graph, Tensor, constant
from convert.graph.appending import appended, concatenated
from convert.graph.running import open_draft
from convert.safeguards.check_operators import MIN_SIDE, flags_of
from convert.safeguards.feature_checks import Readings, fit_pixel_limits
from convert.safeguards.pixel_checks import PIXEL_CHECKS, pixel_measures
from edge_runtime.answers.refusal import Check
from edge_runtime.answers.triage import PhotoType
from edge_runtime.datasets import Dataset, Split
from edge_runtime.datasets.metrics import softmax
from edge_runtime.datasets.pixels import read_pixels
from edge_runtime.engines.outputs import Outputs
from edge_runtime.engines.runtimes import Job
from edge_runtime.errors import CheckFailedError, ModelError
from edge_runtime.model_file import ModelInfo, write_model
from edge_runtime.model_file.self_test import SelfTest, pattern
from edge_runtime.photo import Pixels
from edge_runtime.support.files import replacing
from edge_runtime.support.parallel import usable_cores
from edge_runtime.support.progress import track
from train.evaluation import thresholds
from train.evaluation.outcomes import Outcomes

_LEAST_PROBABILITY = 1e-6


def wrap(foreign: Foreign, dataset: Dataset, path: Path) -> None:
    """Write `path`, with a temperature, triage and pixel checks fitted on all of `dataset`."""
    core, samples = open_core(foreign), dataset.samples
    try:
        with replacing(path) as scratch:
            raw = _opened(foreign, core.finish(_around(core, foreign)), scratch)
            takes_logarithm = foreign.gives_probabilities(raw(pattern(core.side)).features)
            images = track(read_pixels(samples, core.side, "whole"), "Scoring", len(samples))
            answers = [raw(pixels) for pixels in images]
            values = np.array([answer.features for answer in answers])
            logits = np.log(values + _LEAST_PROBABILITY) if takes_logarithm else values
            outcomes = Outcomes.of(samples, softmax(logits), foreign.labels, foreign.malignant)
            foreign.check_skill(outcomes)

            temperature = thresholds.fit_temperature(outcomes)
            fitted = thresholds.at_temperature(outcomes, temperature)
            # With nothing to tell the types apart, one set of thresholds must hold for both.
            kinds = [sample.photo_type for sample in samples]
            kind: PhotoType = max(sorted(set(kinds)), key=kinds.count)
            rules = thresholds.fit_rules(samples, fitted, np.arange(len(samples)), kind)
            measures = np.array([answer.checks for answer in answers])
            limits = fit_pixel_limits(Readings(samples, values, measures))

            graph = _around(core, foreign, takes_logarithm, temperature)
            checks = _add_checks(graph, limits)
            content = core.finish(graph)
            expected = _opened(foreign, content, scratch)(pattern(core.side))
            info = ModelInfo(
                name=path.name if path.suffix == ".onnx" else path.stem,
                quantisation="wrapped",
                labels=foreign.labels,
                malignant=foreign.malignant,
                input_size=core.side,
                thresholds=rules.thresholds,
                measured={k: round(v, 4) for k, v in gate.compare(outcomes, fitted).items()},
                trained_on=ORIGIN,
                trained_from={"checkpoint": foreign.digest},
                licence=LICENCE,
                self_test=SelfTest.expecting(expected),
                checks=checks,
                min_side=MIN_SIDE,
                candidate_floors=rules.candidate_floors,
                photo_types=(kind,),
                has_maps=False,
            )
            split = Split("lesion", 0, {sample.key: "validation" for sample in samples})
            write_model(scratch, content, info, split)
            open_draft(scratch)
    except CheckFailedError as error:
        raise CheckFailedError(f"{path}: not written: {error}") from error


def _around(
    core: Core, foreign: Foreign, takes_logarithm: bool = False, temperature: float = 1
) -> Graph:
    """`features` are the model's own output, and `checks` the measures of the pixels."""
    graph = Graph(Tensor((1, core.side, core.side, 3), "uint8", name="image"), {})
    x = appended(graph, "CAST", [graph.image])
    x = appended(graph, "MUL", [x, constant(foreign.scale)])
    x = appended(graph, "ADD", [x, constant(foreign.offset)])
    if core.channels_first:
        order = constant([0, 3, 1, 2], "int32")
        x = appended(graph, "TRANSPOSE", [x, order], (1, 3, core.side, core.side))
    own = logits = core.append(graph, x)
    if takes_logarithm:
        logits = appended(
            graph, "LOG", [appended(graph, "ADD", [own, constant(_LEAST_PROBABILITY)])]
        )
    logits = appended(graph, "MUL", [logits, constant(1 / temperature)])
    cell = (1, 1, 1, own.size)
    graph.outputs = {
        "probabilities": appended(graph, "SOFTMAX", [logits], options=schema.SoftmaxOptionsT(1.0)),
        "class_maps": appended(graph, "RESHAPE", [logits, constant(cell, "int32")], cell),
        "features": own,
        "checks": concatenated(graph, pixel_measures(graph)),
    }
    return graph


def _add_checks(graph: Graph, limits: dict[str, float]) -> tuple[Check, ...]:
    flags = flags_of(limits)
    weights = constant([PIXEL_CHECKS[name].weights for name in flags])
    inputs = [graph.outputs["checks"], weights, constant([0] * len(flags))]
    graph.outputs["checks"] = appended(graph, "FULLY_CONNECTED", inputs, (1, len(flags)))
    return tuple(Check(flag, round(limits[name], 4)) for name, flag in flags.items())


def _opened(foreign: Foreign, content: bytes, scratch: Path) -> Callable[[Pixels], Outputs]:
    scratch.unlink()  # An earlier engine may still have it mapped.
    scratch.write_bytes(content)
    job = Job(scratch, usable_cores(), {}, cache=False)
    try:
        return job.runtime.open("cpu", job).run
    except (RuntimeError, ValueError) as error:
        raise ModelError(
            f"{foreign.path}: cannot be run ({' '.join(str(error).split())})"
        ) from error
