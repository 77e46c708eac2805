"""The loop that fits one model, scoring it after each epoch and saving its state as it goes."""

import json
import math
import time
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from pathlib import Path

import keras
import numpy as np
from numpy.typing import NDArray

from edge_runtime.datasets.metrics import score, softmax
from edge_runtime.errors import EdgeDermError
from edge_runtime.support.parallel import map_ahead
from edge_runtime.support.progress import note, track
from train.backends import Backend, Tensor
from train.checkpoints.tensor_file import Arrays, read_tensors, write_tensors
from train.data.batches import Batches
from train.data.examples import Examples
from train.fit.calibration import Calibration, fit_calibration
from train.fit.history import History, Row
from train.fit.step import Learner
from train.recipes import Recipe

_SECONDS_BETWEEN_SAVES = 60
_DRAWING_THREADS = 3
"""A GPU takes a batch in less time than one thread needs to draw on it."""


@dataclass(frozen=True)
class Job:
    """What every stage of a run shares."""

    recipe: Recipe
    labels: tuple[str, ...]
    malignant: tuple[str, ...]
    train: Examples
    validation: Examples
    backend: Backend
    folder: Path
    """For what a resumed run needs."""
    history: History

    def calibration(self, validation_logits: NDArray[np.float32]) -> Calibration:
        sizes = np.bincount(self.train.truth[self.train.truth >= 0], minlength=len(self.labels))
        prior = sizes.clip(1) ** self.recipe.prior_power
        return fit_calibration(validation_logits, self.validation.truth, prior)


@dataclass(frozen=True)
class Fitted:
    weights: Arrays
    validation_logits: NDArray[np.float32]


@dataclass
class _Progress:
    step: int = 0
    seconds: float = 0
    best_epoch: int = 0
    finished: bool = False
    losses: list[float] = field(default_factory=list)
    """Of this epoch's steps."""
    rows: list[Row] = field(default_factory=list)


def fit(stage: str, model: keras.Model, job: Job, teachers: Sequence[keras.Model] = ()) -> Fitted:
    """The best epoch of `model`, which gives logits. Carries on from a state that was saved."""
    with job.backend.computing([model, *teachers]):
        return _Fitting(stage, Learner(model, teachers, job.recipe, job.backend), job).run()


class _Fitting:
    def __init__(self, stage: str, learner: Learner, job: Job) -> None:
        self._stage, self._learner, self._job = stage, learner, job
        seed = job.recipe.seed << 32 | zlib.crc32(stage.encode())
        is_malignant = np.isin(job.labels, job.malignant)
        self._batches = Batches(job.train, is_malignant, job.recipe, job.backend.replicas, seed)
        self._path = job.folder / f"{stage}.safetensors"
        self._progress = _Progress()
        self._best: Arrays = {}
        self._pending_losses: list[Tensor] = []
        if self._path.exists():
            self._restore()
        if not math.isclose(job.backend.agreed(self._progress.step), self._progress.step):
            raise EdgeDermError(f"{job.folder.parent}: to resume, all workers must share it")
        self._saved_at = self._counted_until = time.monotonic()

    def run(self) -> Fitted:
        progress, batches = self._progress, self._batches
        steps_between = batches.per_epoch * self._job.recipe.validate_every
        remaining = range(batches.steps if progress.finished else progress.step, batches.steps)
        drawn = zip(remaining, map_ahead(batches.at, remaining, _DRAWING_THREADS), strict=True)
        for step, batch in track(drawn, f"Training {self._stage}", len(remaining)):
            self._pending_losses.append(self._learner.learn(batch, step, batches.steps))
            progress.step = step + 1
            if progress.step % steps_between == 0 or progress.step == batches.steps:
                self._end_epoch(progress.step // batches.per_epoch)
            if progress.finished or time.monotonic() - self._saved_at >= _SECONDS_BETWEEN_SAVES:
                self._save()
            if progress.finished:
                break
        weights = dict(self._best)
        return Fitted(weights, weights.pop("validation_logits"))

    def _end_epoch(self, epoch: int) -> None:
        job, progress = self._job, self._progress
        logits = self._learner.predict(job.validation.inputs, self._batches.size)
        self._catch_up()
        loss = float(np.mean(progress.losses))
        progress.losses.clear()
        if not math.isfinite(job.backend.agreed(loss + float(logits.sum()))):
            problem = f"{job.folder.parent}: the loss became NaN in epoch {epoch} of {self._stage}"
            if not self._best:
                raise EdgeDermError(f"{problem}; begin again with a lower learning_rate")
            note(f"warning: {problem}; keeping epoch {progress.best_epoch}")
            progress.finished = True
            return
        row = self._scored(epoch, loss, logits)
        patience, lowest = job.recipe.patience, [r["validation_loss"] for r in progress.rows]
        if not patience or row["validation_loss"] < min(lowest, default=math.inf):
            progress.best_epoch = epoch
            self._best = {**self._learner.weights(), "validation_logits": logits}
        progress.rows.append(row)
        job.history.record(self._stage, progress.rows)
        # By the last stretch alone, since the first one includes compiling.
        before = progress.rows[-2] if len(progress.rows) > 1 else {"seconds": 0, "epoch": 0}
        pace = (progress.seconds - before["seconds"]) / (epoch - before["epoch"])
        left = timedelta(seconds=round(pace * (job.recipe.epochs - epoch)))
        note(
            f"{self._stage} {epoch}/{job.recipe.epochs}  loss {loss:.3f}  validation: "
            f"loss {row['validation_loss']:.3f}  accuracy {row['accuracy']:.3f}  "
            f"balanced {row['balanced_accuracy']:.3f}  {left} left"
        )
        progress.finished = (
            epoch == job.recipe.epochs or 0 < patience <= epoch - progress.best_epoch
        )
        if progress.finished:
            note(f"{self._stage}: keeping epoch {progress.best_epoch}")

    def _scored(self, epoch: int, loss: float, logits: NDArray[np.float32]) -> Row:
        """As calibrated, so that growing overconfidence does not pass for a worse model."""
        job, calibration = self._job, self._job.calibration(logits)
        scores = score(job.validation.truth, softmax(calibration.of_logits(logits)), job.labels)
        return {
            "epoch": epoch,
            "loss": loss,
            "accuracy": scores.accuracy,
            "balanced_accuracy": scores.balanced_accuracy,
            "macro_auc": scores.macro_auc or 0.0,
            "validation_loss": job.backend.agreed(calibration.loss),
            "seconds": round(self._progress.seconds, 1),
        }

    def _catch_up(self) -> None:
        """Wait for the device, which runs on while the next batches are drawn."""
        self._progress.losses += map(float, self._pending_losses)
        self._pending_losses.clear()
        self._progress.seconds += time.monotonic() - self._counted_until
        self._counted_until = time.monotonic()

    def _save(self) -> None:
        self._catch_up()
        if self._job.backend.worker == 0:
            state = {} if self._progress.finished else self._learner.state
            arrays = {f"state/{name}": np.asarray(vector) for name, vector in state.items()}
            arrays |= {f"best/{name}": array for name, array in self._best.items()}
            write_tensors(self._path, arrays, {"progress": json.dumps(asdict(self._progress))})
        self._saved_at = time.monotonic()

    def _restore(self) -> None:
        arrays, text = read_tensors(self._path)
        for path, array in arrays.items():
            group, name = path.split("/", 1)
            (self._best if group == "best" else self._learner.state)[name] = array
        self._progress = _Progress(**json.loads(text["progress"]))
        self._job.history.record(self._stage, self._progress.rows)
        note(f"Resuming {self._stage} after step {self._progress.step:,}")
