"""From a checkpoint to a model file, checked on data or against a record."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from convert import gate
from convert.export import export
from convert.export.gradient_maps import with_gradient_maps
from convert.foreign.from_keras import KerasCheckpoint
from convert.graph import Graph
from convert.graph.memory import release_memory
from convert.graph.running import run_many
from convert.model_writer import as_shipped, write_bare, write_finished
from convert.quantise.calibration import calibration_sample
from convert.quantise.forms import Built, build_from_images, build_from_record
from convert.quantise.recipes import NOISE_BUDGETS, Target
from convert.record import Record
from convert.safeguards import fit_safeguards
from convert.safeguards.feature_checks import Readings, ScopeExamples, probed
from edge_runtime.companion import companion_path, needs_companion
from edge_runtime.datasets import Dataset, Part, Sample
from edge_runtime.datasets.pixels import read_pixels
from edge_runtime.engines.litert import Engine
from edge_runtime.engines.outputs import Outputs
from edge_runtime.errors import CheckFailedError, DataError, ModelError
from edge_runtime.model_file import read_info
from edge_runtime.photo.framing import Framing
from edge_runtime.support.files import replacing
from edge_runtime.support.progress import note, track
from train.checkpoints.checkpoint import Checkpoint
from train.evaluation.outcomes import Outcomes
from train.evaluation.selection import check_labels
from train.evaluation.thresholds import at_temperature

_LAYERS_BLAMED = 3
_IMAGES_RUN_AGAIN, _SAME_WITHIN = 32, 0.002


class Conversion(NamedTuple):
    record: Record
    validation: Outcomes | None
    """The file's own answers, if there was data."""


def convert_checkpoint(
    checkpoint: Checkpoint,
    target: Target,
    evidence: Dataset | Record,
    path: Path,
    backbones: Path | None = None,
    noise_budget: float | None = None,
    examples: ScopeExamples | None = None,
) -> Conversion:
    """Write `path` only if the result passes: on the data's validation part, or on a record.

    A quantised file gets its float companion beside it.
    """
    try:
        with replacing(path) as scratch:
            if isinstance(evidence, Record):
                graph = export(checkpoint, backbones)
                built, outcomes = build_from_record(graph, target, evidence), None
            else:
                budgets = NOISE_BUDGETS if noise_budget is None else [noise_budget]
                found = _gated(checkpoint, target, evidence, backbones, budgets, examples)
                graph, built, outcomes = found
            release_memory()
            engine = write_finished(scratch, path.stem, checkpoint, graph, built, target)
            if isinstance(evidence, Dataset) and outcomes:
                _check_same_answers(engine, checkpoint, evidence, outcomes)
            del engine
            if needs_companion(info := read_info(scratch), path):
                is_exact = not info.maps_from_companion
                mapping = graph if is_exact else with_gradient_maps(checkpoint, backbones)
                with replacing(companion := companion_path(path)) as beside:
                    write_bare(beside, companion.stem, checkpoint, graph, mapping, "none")
    except CheckFailedError as error:
        raise CheckFailedError(f"{path}: not written: {error}") from error
    return Conversion(built.record, outcomes)


def _check_same_answers(
    finished: Engine, checkpoint: Checkpoint, dataset: Dataset, scored: Outcomes
) -> None:
    samples = checkpoint.split.samples(dataset, "validation")[:_IMAGES_RUN_AGAIN]
    images = read_pixels(samples, finished.input_side, checkpoint.run.framing)
    found = [finished.run(pixels).probabilities for pixels in images]
    if not np.allclose(found, scored.probabilities[: len(found)], atol=_SAME_WITHIN):
        raise CheckFailedError("the finished file does not give the answers that the gate scored")


def _gated(
    checkpoint: Checkpoint,
    target: Target,
    dataset: Dataset,
    backbones: Path | None,
    budgets: Sequence[float],
    examples: ScopeExamples | None,
) -> tuple[Graph, Built, Outcomes]:
    """The float graph, the first form that passes the gate, and that form's calibrated answers."""
    run, side = checkpoint.run, checkpoint.run.architecture.input_side
    train = _part(checkpoint, dataset, "train")
    validation = _part(checkpoint, dataset, "validation")
    images = list(read_pixels(calibration_sample(train, run.recipe.seed), side, run.framing))

    def scored(graph: Graph, name: str) -> tuple[Outcomes, list[Outputs]]:
        answers = answers_for(graph, validation, run.framing, name)
        probabilities = np.array([each.probabilities for each in answers])
        return Outcomes.of(validation, probabilities, run.labels, run.malignant), answers

    before = None
    if teacher := _teacher(checkpoint):  # First, so that two networks are never in memory.
        before, _ = scored(export(teacher, backbones), "float")
    graph = export(checkpoint, backbones)
    for built in build_from_images(graph, target, images, budgets):
        if before is None and target != "none":
            before, _ = scored(graph, "float")
        result = probed(as_shipped(built, graph))
        after, answers = scored(result, "the result")
        before = before or after
        if isinstance(checkpoint, KerasCheckpoint):
            checkpoint.foreign.check_skill(before)
        if not (failures := "; ".join(gate.failures(before, after))):
            measured = {name: round(v, 4) for name, v in gate.compare(before, after).items()}
            features = np.array([each.features for each in answers])
            readings = Readings(validation, features, np.array([each.checks for each in answers]))
            safeguards = fit_safeguards(
                result, checkpoint, train, readings, after, examples or ScopeExamples()
            )
            record = replace(built.record, measured=measured, safeguards=safeguards)
            calibrated = at_temperature(after, safeguards.temperature)
            return graph, replace(built, record=record), calibrated
        note(f"That plan fails the gate: {failures}")
    raise CheckFailedError(failures + _blame(built, target, bool(teacher)))


def _teacher(checkpoint: Checkpoint) -> Checkpoint | None:
    """`fm6-fast` stands in for FM6, so FM6 is what it must match."""
    run = checkpoint.run
    if not run.architecture.description.stands_in_for:
        return None
    if not run.teachers:
        raise ModelError("this fm6-fast checkpoint names no teacher to be checked against")
    teacher = Checkpoint.load(run.teachers[0])
    if teacher.run.labels != run.labels:
        raise ModelError(f"{run.teachers[0]}: the teacher's labels are no longer those of fm6-fast")
    return teacher


def _blame(built: Built, target: Target, distilled: bool) -> str:
    layers = ", ".join(f"{name} ({share:.0%})" for name, share in built.noisiest[:_LAYERS_BLAMED])
    blame = f". Most of the rounding noise comes from {layers}" if layers else ""
    if distilled:
        return f"{blame}. Float here is the teacher; --quantize none shows the gap without rounding"
    advice = {"integer": "without --integer-only", "fp16": "--quantize none"}
    return f"{blame}. Try {advice.get(target, '--noise-budget 0, or --quantize fp16')}"


def _part(checkpoint: Checkpoint, dataset: Dataset, part: Part) -> list[Sample]:
    samples = checkpoint.split.samples(dataset, part)
    if not samples:
        raise DataError(
            f"{dataset.name}: holds none of the checkpoint's {part} images; "
            "give --data the data that it was trained on"
        )
    check_labels(dataset, samples, checkpoint.run.labels, checkpoint.run.malignant)
    expected = sum(stored == part for stored in checkpoint.split.part_of.values())
    # A fine-tuned model's training part also lists what its first model learned from.
    if part == "validation" and len(samples) < expected:
        note(f"warning: {dataset.name}: {len(samples):,} of the {expected:,} {part} images found")
    return samples


def answers_for(
    graph: Graph, samples: Sequence[Sample], framing: Framing, name: str
) -> list[Outputs]:
    release_memory()
    note(f"Scoring {name} on {len(samples):,} validation images")
    images = read_pixels(samples, graph.image.shape[1], framing)
    answers = list(track(run_many(graph, images), "Scoring", len(samples)))
    if not all(np.isfinite(each.probabilities).all() for each in answers):
        raise CheckFailedError("some of its probabilities are not numbers")
    return answers
