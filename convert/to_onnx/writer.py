"""From a finished float .tflite file to a checked ONNX model file with the same metadata."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from convert import gate
from convert.graph import Graph
from convert.graph.memory import release_memory
from convert.graph.running import open_draft
from convert.quantise.recipes import Form
from convert.to_onnx.operators import to_onnx
from edge_runtime.datasets import Sample
from edge_runtime.engines.outputs import Outputs
from edge_runtime.errors import CheckFailedError
from edge_runtime.model_file import read_info, read_split, write_model
from edge_runtime.model_file.self_test import pattern
from edge_runtime.support.files import replacing
from edge_runtime.support.progress import note
from train.evaluation.models import classify_samples
from train.evaluation.outcomes import Outcomes

# How far each output may lie from float's on the self-test's pattern, as a share of its norm.
_TOLERANCES = {"fp16": 0.05, "none": 0.001}


def write_onnx(
    source: Path,
    form: Form,
    path: Path,
    validation: Sequence[Sample] = (),
    before: Outcomes | None = None,
) -> None:
    """Write `path` only if it matches `source` on the pattern, and passes the gate if it can.

    `before` are the answers of `source` to `validation`.
    """
    info, split = read_info(source), read_split(source)
    plan = dict.fromkeys(info.plan, "fp16") if form == "fp16" else info.plan
    info = replace(info, name=path.name, quantisation=form, plan=plan, measured=None)
    try:
        expected, _ = _answers(source, ())
        note("Translating it to ONNX")
        content = to_onnx(Graph.from_bytes(source.read_bytes()), half=form == "fp16")
        with replacing(path) as scratch:
            write_model(scratch, content, info, split)
            found, after = _answers(scratch, validation)
            _compare(expected, found, _TOLERANCES[form])
            if before and after:
                if failures := gate.failures(before, after):
                    raise CheckFailedError("; ".join(failures))
                measured = {name: round(v, 4) for name, v in gate.compare(before, after).items()}
                write_model(scratch, content, replace(info, measured=measured), split)
    except CheckFailedError as error:
        advice = ". Try --quantize none" if form == "fp16" else ""
        raise CheckFailedError(f"{path}: not written: {error}{advice}") from error


def _answers(model: Path, validation: Sequence[Sample]) -> tuple[Outputs, Outcomes | None]:
    release_memory()
    classifier = open_draft(model)
    info = classifier.info
    on_pattern = classifier.runner.engine.run(pattern(info.input_size))
    if not validation:
        return on_pattern, None
    note(f"Scoring the ONNX file on {len(validation):,} validation images")
    probabilities = classify_samples(classifier, validation)
    if not np.isfinite(probabilities).all():
        raise CheckFailedError("some of its probabilities are not numbers")
    return on_pattern, Outcomes.of(validation, probabilities, info.labels, info.malignant)


def _compare(expected: Outputs, found: Outputs, tolerance: float) -> None:
    for name, want, have in zip(Outputs._fields, expected, found, strict=True):
        if want is None or have is None:
            continue
        if not np.linalg.norm(have - want) <= tolerance * np.linalg.norm(want):
            raise CheckFailedError(f"its {name} are not those of the float network")
