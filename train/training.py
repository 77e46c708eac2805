"""From a labelled data set to a checkpoint."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import keras

from edge_runtime.datasets import Dataset, Split
from edge_runtime.support.progress import note
from train.backends import Backend, open_backend
from train.checkpoints import run_folder
from train.checkpoints.checkpoint import Checkpoint
from train.checkpoints.locations import CHECKPOINT_FILE
from train.checkpoints.run import Run
from train.checkpoints.warm_start import inherited_weights
from train.checkpoints.weights import assign_weights, followed_by
from train.data.examples import read_examples
from train.fit.history import History
from train.fit.loop import Job
from train.fit.stages import train_network
from train.models import networks
from train.models.pretrained import WeightSource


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
        run = replace(run, backbone_checksums=source.checksums)
        job = _job(run, dataset, split, out, backend)
        fitted = train_network(network, teaching, job)

    weights = followed_by(inherited, fitted.weights)
    if not run.architecture.description.stands_in_for:  # That must keep its teacher's numbers.
        weights = job.calibration(fitted.validation_logits).of_weights(weights)
    checkpoint = Checkpoint(run, split, weights, tuple(path.resolve() for path in dataset.sources))
    if backend.worker == 0:
        checkpoint.save(out / CHECKPOINT_FILE)
    backend.agreed(0)  # No worker clears up before the checkpoint is safe.
    shutil.rmtree(job.folder, ignore_errors=True)
    return checkpoint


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
