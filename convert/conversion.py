"""From a checkpoint to a model file, checked on data or against a record."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from convert import checks
from convert.drift import mean_logits, without_drift
from convert.folding import folded
from convert.forms import Form, plan_for
from convert.graph import float_graph
from convert.quantisation import quantise
from convert.ranges import calibration_sample, measure_ranges
from convert.record import Record
from edge_runtime import Classifier
from edge_runtime.datasets import Dataset, Part, Sample
from edge_runtime.datasets.pixels import read_pixels, truth_of
from edge_runtime.engine import Engine, Outputs
from edge_runtime.errors import CheckFailedError, DataError
from edge_runtime.files import replacing
from edge_runtime.metrics import Probabilities
from edge_runtime.model_file import ModelInfo, write_model
from edge_runtime.parallel import usable_cores
from edge_runtime.progress import note, track
from edge_runtime.self_test import SelfTest, pattern
from edge_runtime.triage import Thresholds
from train.architecture import INPUT_SIDE
from train.checkpoint import Checkpoint
from train.pretrained import PRETRAINED


def convert_checkpoint(
    checkpoint: Checkpoint,
    form: Form,
    evidence: Dataset | Record,
    path: Path,
    backbones: Path | None = None,
) -> Record:
    """Write `path` only if the result passes: on the data's validation part, or on a record."""
    checkpoint = folded(checkpoint)
    try:
        if isinstance(evidence, Record):
            graph, record = _replayed(checkpoint, form, evidence, backbones)
        else:
            graph, record = _measured(checkpoint, form, evidence, backbones)
    except CheckFailedError as error:
        raise CheckFailedError(f"{path}: not written: {error}") from error
    except RuntimeError as error:  # XNNPACK refuses scales that lie too far apart.
        raise CheckFailedError(
            f"{path}: not written: LiteRT cannot run the result ({error}); try --quantize fp16"
        ) from error
    run = checkpoint.run
    info = ModelInfo(
        name=path.stem,
        quantisation=form,
        labels=run.labels,
        malignant=run.malignant,
        input_size=INPUT_SIDE,
        thresholds=Thresholds(),
        measured=record.measured,
        trained_on=run.trained_on,
        trained_from={PRETRAINED[n].repository: sha for n, sha in run.backbone_checksums.items()},
        licence=run.licence,
        self_test=record.outputs,
    )
    with replacing(path) as scratch:
        write_model(scratch, graph, info, checkpoint.split)
        Classifier(scratch)  # The device runtime must accept it.
    return record


def _measured(
    checkpoint: Checkpoint, form: Form, dataset: Dataset, backbones: Path | None
) -> tuple[bytes, Record]:
    train, validation = (
        _part(checkpoint, dataset, "train"),
        _part(checkpoint, dataset, "validation"),
    )
    reference = _float_graph(checkpoint, backbones)
    plan, ranges = plan_for(checkpoint.run.architecture, form), None
    sample = list(read_pixels(calibration_sample(train, checkpoint.run.recipe.seed), INPUT_SIDE))
    if "static" in plan.values():
        ranges = measure_ranges(reference, track(sample, "Calibrating"))
    graph = quantise(reference, plan, ranges)
    before, after = (mean_logits(g, track(sample, "Measuring drift")) for g in (reference, graph))
    drift = (after - before).round(5).tolist()
    graph = without_drift(graph, checkpoint.weights["logits/bias"], drift)
    note(f"Checking on {len(validation):,} validation images")
    measured = checks.compare_with_float(
        truth_of(validation, checkpoint.run.labels),
        _probabilities(reference, validation, "Scoring float"),
        _probabilities(graph, validation, f"Scoring {form}"),
        checkpoint.run.labels,
    )
    expected = (SelfTest.expecting(_on_pattern(each)) for each in (reference, graph))
    return graph, Record(ranges, drift, measured, *expected)


def _replayed(
    checkpoint: Checkpoint, form: Form, record: Record, backbones: Path | None
) -> tuple[bytes, Record]:
    reference = _float_graph(checkpoint, backbones)
    checks.check_float_rebuild(record.float_outputs, _on_pattern(reference))
    plan = plan_for(checkpoint.run.architecture, form)
    graph = quantise(reference, plan, record.ranges if form == "int8" else None)
    if form == "int8":
        graph = without_drift(graph, checkpoint.weights["logits/bias"], record.drift)
        checks.check_quantised_rebuild(record.outputs, _on_pattern(graph))
        return graph, record
    outputs = _on_pattern(graph)
    checks.check_quantised_rebuild(record.float_outputs, outputs)
    return graph, Record(None, [], None, record.float_outputs, SelfTest.expecting(outputs))


def _part(checkpoint: Checkpoint, dataset: Dataset, part: Part) -> list[Sample]:
    samples = checkpoint.split.samples(dataset, part)
    if not samples:
        raise DataError(
            f"{dataset.source}: holds none of the checkpoint's {part} images; "
            "give --data the data that it was trained on"
        )
    if unknown := sorted({sample.label for sample in samples} - set(checkpoint.run.labels)):
        raise DataError(f"{dataset.source}: the checkpoint has no label {', '.join(unknown)}")
    expected = sum(stored == part for stored in checkpoint.split.part_of.values())
    if len(samples) < expected:
        note(f"warning: {dataset.source}: {len(samples):,} of the {expected:,} {part} images found")
    return samples


def _float_graph(checkpoint: Checkpoint, backbones: Path | None) -> bytes:
    note("Building the network")
    network = checkpoint.network(backbones)
    note("Converting it")
    return float_graph(network)


def _on_pattern(graph: bytes) -> Outputs:
    return Engine(graph, usable_cores()).run(pattern(INPUT_SIDE))


def _probabilities(graph: bytes, samples: Sequence[Sample], activity: str) -> Probabilities:
    engine = Engine(graph, usable_cores())
    images = track(read_pixels(samples, INPUT_SIDE), activity, len(samples))
    return np.array([engine.run(pixels).probabilities for pixels in images])
