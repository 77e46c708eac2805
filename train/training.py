"""From a labelled data set to a checkpoint."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np

from edge_runtime.datasets import Dataset, Split
from edge_runtime.errors import EdgeDermError
from edge_runtime.support.progress import note
from train.backends import Backend, open_backend
from train.checkpoints import run_folder
from train.checkpoints.checkpoint import Checkpoint
from train.checkpoints.locations import CHECKPOINT_FILE
from train.checkpoints.run import Run
from train.checkpoints.warm_start import (
    drawn_back,
    freeze_inherited_norms,
    inherited_weights,
    same_labels,
    starting_values,
)
from train.checkpoints.weights import assign_weights, followed_by
from train.data.anchors import anchors_for, thin_classes
from train.data.examples import Examples, in_batches, read_examples
from train.fit.history import History
from train.fit.loop import Job
from train.fit.stages import train_network
from train.models import networks
from train.models.mobilenets import freeze_stages
from train.models.pretrained import WeightSource

_BATCH_SIZE = 16


def train_model(
    run: Run,
    dataset: Dataset,
    split: Split,
    out: Path,
    backbones: Path | None,
    start: Checkpoint | None,
    teachers: Sequence[Checkpoint],
) -> Checkpoint:
    """Train into `out`, carrying on from whatever an interrupted run left there."""
    backend = open_backend()
    if any(_side_of(each) not in (None, run.architecture.input_side) for each in teachers):
        raise EdgeDermError("--teacher: a fusion model teaches only at its own input_side")
    note(f"Training with {backend.description}, in {backend.policy}")
    keras.utils.set_random_seed(run.recipe.seed)
    source = WeightSource(backbones, start.run.backbone_checksums if start else None)
    with _precision_of(backend):
        with backend.building():
            network = networks.build(
                run.architecture, len(run.labels), source, restoring=bool(start)
            )
            teaching = [networks.up_to(each.network(backbones), "logits") for each in teachers]
        inherited = inherited_weights(network, run.labels, start) if start else {}
        assign_weights(network, inherited)
        if run.recipe.frozen_norms:
            freeze_inherited_norms(network, inherited)
        if start:  # A MobileNet's checkpoint holds every weight, so a frozen one must be inherited.
            freeze_stages(network, run.recipe.frozen_stages)
        run = replace(run, backbone_checksums=source.checksums)
        job = _job(run, dataset, split, out, backend)
        if start and not teachers:  # A teacher keeps every class in view by itself.
            job = replace(job, train=_anchored(job, start, backbones))
        before = starting_values(network, inherited) if run.recipe.parent_share else {}
        fitted = train_network(network, teaching, job)

    weights = fitted.weights
    if not run.architecture.description.stands_in_for:  # That must keep its teacher's numbers.
        weights = job.calibration(fitted.validation_logits).of_weights(weights)
    keeps_features = start is not None and start.run.architecture == run.architecture
    if start and keeps_features and (known := same_labels(start.run, run.labels)).any():
        weights = drawn_back(weights, before, run.recipe.parent_share, known.sum(0))
    weights = followed_by(inherited, weights)
    data_paths = tuple(path.resolve() for path in dataset.sources)
    probes = start.probes if start and keeps_features else {}
    checkpoint = Checkpoint(run, split, weights, data_paths, probes)
    if backend.worker == 0:
        checkpoint.save(out / CHECKPOINT_FILE)
    backend.agreed(0)  # No worker clears up before the checkpoint is safe.
    shutil.rmtree(job.folder, ignore_errors=True)
    return checkpoint


def _side_of(checkpoint: Checkpoint) -> int | None:
    architecture = checkpoint.run.architecture
    return None if architecture.description.takes_any_size else architecture.input_side


def _anchored(job: Job, start: Checkpoint, backbones: Path | None) -> Examples:
    same_label = same_labels(start.run, job.labels)
    inherited = np.asarray(same_label.any(axis=0))
    if not (thin := thin_classes(job.train.truth, inherited)).any():
        return job.train
    note(f"Keeping what the earlier model knows of {', '.join(np.array(job.labels)[thin])}")
    parent = networks.up_to(start.network(backbones), "logits")
    logits = in_batches(parent.predict_on_batch, job.train.inputs, _BATCH_SIZE) @ same_label
    is_malignant = np.isin(job.labels, job.malignant)
    return replace(job.train, anchors=anchors_for(logits, job.train.truth, inherited, is_malignant))


@contextmanager
def _precision_of(backend: Backend) -> Iterator[None]:
    keras.config.set_dtype_policy(backend.policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy("float32")


def _job(run: Run, dataset: Dataset, split: Split, out: Path, backend: Backend) -> Job:
    # Decode first: a bad image stops the run before it has claimed the folder or taken any time.
    out.mkdir(parents=True, exist_ok=True)
    train = read_examples(split.samples(dataset, "train"), run, out)
    diagnosed = [s for s in split.samples(dataset, "validation") if s.label in run.labels]
    validation = read_examples(diagnosed, run, out)
    folder = out / run_folder.UNFINISHED_FOLDER
    if backend.worker == 0:
        run_folder.claim(out, run, dataset, split)
    backend.agreed(0)  # The first worker must find the folder as it was.
    folder.mkdir(exist_ok=True)
    history = History(None if backend.worker else out)
    return Job(run.recipe, run.labels, run.malignant, train, validation, backend, folder, history)
