"""From a checkpoint to a model file, checked on data or against a record."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from convert import gate
from convert.building import Built, build_from_images, build_from_record
from convert.calibration import calibration_sample
from convert.export import export
from convert.graph import Graph
from convert.memory import release_memory
from convert.recipes import NOISE_BUDGETS, Target
from convert.record import Record
from convert.running import run_many
from edge_runtime import Classifier
from edge_runtime.datasets import Dataset, Part, Sample
from edge_runtime.datasets.pixels import read_pixels
from edge_runtime.errors import CheckFailedError, DataError, ModelError
from edge_runtime.files import replacing
from edge_runtime.metrics import Probabilities
from edge_runtime.model_file import ModelInfo, write_model
from edge_runtime.progress import note, track
from edge_runtime.triage import Thresholds
from train.architecture import INPUT_SIDE
from train.checkpoint import Checkpoint
from train.evaluation.models import classify_samples
from train.evaluation.outcomes import Outcomes
from train.pretrained import PRETRAINED

_LAYERS_BLAMED = 3


def convert_checkpoint(
    checkpoint: Checkpoint,
    target: Target,
    evidence: Dataset | Record,
    path: Path,
    backbones: Path | None = None,
    noise_budget: float | None = None,
) -> Record:
    """Write `path` only if the result passes: on the data's validation part, or on a record."""
    try:
        with replacing(path) as scratch:
            file = _Draft(checkpoint, target, path.stem, scratch)
            if isinstance(evidence, Record):
                built = build_from_record(export(checkpoint, backbones), target, evidence)
            else:
                budgets = NOISE_BUDGETS if noise_budget is None else [noise_budget]
                built = _gated(file, evidence, backbones, budgets)
            file.write(built)
    except CheckFailedError as error:
        raise CheckFailedError(f"{path}: not written: {error}") from error
    return built.record


class _Draft:
    """The model file before it takes its name."""

    def __init__(self, checkpoint: Checkpoint, target: Target, name: str, path: Path) -> None:
        self.checkpoint, self.target, self._name, self._path = checkpoint, target, name, path

    def write(self, built: Built) -> Classifier:
        run = self.checkpoint.run
        info = ModelInfo(
            name=self._name,
            quantisation=self.target,
            labels=run.labels,
            malignant=run.malignant,
            input_size=INPUT_SIDE,
            thresholds=Thresholds(),
            measured=built.record.measured,
            trained_on=run.trained_on,
            trained_from={PRETRAINED[n].repository: s for n, s in run.backbone_checksums.items()},
            licence=run.licence,
            self_test=built.record.outputs,
            plan=dict(built.record.plans[self.target]),
        )
        write_model(self._path, built.content, info, self.checkpoint.split)
        try:
            return Classifier(self._path, cache=False)
        except ModelError as error:
            raise CheckFailedError(str(error).removeprefix(f"{self._path}: ")) from error


def _gated(
    file: _Draft, dataset: Dataset, backbones: Path | None, budgets: Sequence[float]
) -> Built:
    checkpoint, run = file.checkpoint, file.checkpoint.run
    train = _part(checkpoint, dataset, "train")
    validation = _part(checkpoint, dataset, "validation")
    images = list(read_pixels(calibration_sample(train, run.recipe.seed), INPUT_SIDE))

    expected = None
    if teacher := _teacher(checkpoint):  # First, so that two networks are never in memory.
        expected = _float_answers(export(teacher, backbones), validation)
    graph = export(checkpoint, backbones)
    for built in build_from_images(graph, file.target, images, budgets):
        if expected is None and file.target != "none":
            expected = _float_answers(graph, validation)
        note(f"Scoring the file on {len(validation):,} validation images")
        found = classify_samples(file.write(built), validation)
        if not np.isfinite(found).all():
            raise CheckFailedError("some of its probabilities are not numbers")
        before, after = (
            Outcomes.of(validation, answers, run.labels, run.malignant)
            for answers in (found if expected is None else expected, found)
        )
        if not (failures := "; ".join(gate.failures(before, after))):
            measured = {name: round(v, 4) for name, v in gate.compare(before, after).items()}
            return replace(built, record=replace(built.record, measured=measured))
        note(f"That plan fails the gate: {failures}")
    raise CheckFailedError(failures + _blame(built, file.target, bool(teacher)))


def _teacher(checkpoint: Checkpoint) -> Checkpoint | None:
    """`fm6-fast` stands in for FM6, so FM6 is what it must match."""
    run = checkpoint.run
    if run.architecture.model != "fm6-fast":
        return None
    if not run.teacher:
        raise ModelError("this fm6-fast checkpoint names no teacher to be checked against")
    teacher = Checkpoint.load(run.teacher)
    if teacher.run.labels != run.labels:
        raise ModelError(f"{run.teacher}: the teacher's labels are no longer those of fm6-fast")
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
            f"{dataset.source}: holds none of the checkpoint's {part} images; "
            "give --data the data that it was trained on"
        )
    if unknown := sorted({sample.label for sample in samples} - set(checkpoint.run.labels)):
        raise DataError(f"{dataset.source}: the checkpoint has no label {', '.join(unknown)}")
    expected = sum(stored == part for stored in checkpoint.split.part_of.values())
    # A fine-tuned model's training part also lists what its first model learned from.
    if part == "validation" and len(samples) < expected:
        note(f"warning: {dataset.source}: {len(samples):,} of the {expected:,} {part} images found")
    return samples


def _float_answers(graph: Graph, samples: Sequence[Sample]) -> Probabilities:
    release_memory()
    note(f"Scoring float on {len(samples):,} validation images")
    answers = run_many(graph, read_pixels(samples, INPUT_SIDE))
    return np.array([each.probabilities for each in track(answers, "Scoring", len(samples))])
