"""The training loop. It saves its state as it goes, and carries on from it."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from edge_runtime.errors import EdgeDermError
from edge_runtime.metrics import score, softmax
from edge_runtime.progress import note, track
from train.calibration import calibrate
from train.checkpoint import Run
from train.cpu_tuning import fuse_batch_norm
from train.examples import Examples, in_batches
from train.networks import up_to
from train.recipes import Recipe
from train.tensor_file import read_tensors, write_tensors

Augment = Callable[[tf.Tensor, tf.Tensor, bool], tf.Tensor]

_SECONDS_BETWEEN_SAVES = 60
_WARM_UP_SHARE = 0.05
_EARLY_SHARE = 0.65


@dataclass
class _Progress:
    step: int = 0
    history: list[dict[str, float]] = field(default_factory=list)


def fit(
    model: keras.Model,
    run: Run,
    train: Examples,
    validation: Examples,
    augment: Augment,
    state_file: Path,
) -> list[dict[str, float]]:
    """Train and calibrate `model`. Returns a row an epoch."""
    recipe = run.recipe
    batch_size = min(recipe.batch_size, len(train.truth))
    steps_per_epoch = len(train.truth) // batch_size
    steps = steps_per_epoch * recipe.epochs
    fuse_batch_norm(model)
    logits = up_to(model, "logits")
    optimizer = _optimizer(logits, recipe, steps)
    take_step = _step_function(logits, optimizer, augment)
    predict = tf.function(logits, reduce_retracing=True, autograph=False)

    state = [*logits.variables, *optimizer.variables]
    progress = _restore(state_file, state) if state_file.exists() else _Progress()
    class_sizes = np.bincount(train.truth, minlength=len(run.labels))
    chances = class_sizes[train.truth] ** (recipe.sampling_power - 1.0)
    chances /= chances.sum()

    losses, saved_at = [], time.monotonic()
    for step in track(range(progress.step, steps), "Training"):
        # Each step has its own seed, so a resumed run sees the batches that it would have seen.
        rows = np.random.default_rng([recipe.seed, step]).choice(
            chances.size, batch_size, p=chances
        )
        seed, early = np.array([recipe.seed, step]), step < _EARLY_SHARE * steps
        losses.append(float(take_step(train.inputs[rows], train.truth[rows], seed, early)))
        if not math.isfinite(losses[-1]):
            raise EdgeDermError(f"{state_file.parent}: the loss became NaN at step {step}")
        progress.step = step + 1
        if progress.step % steps_per_epoch == 0:
            probabilities = softmax(in_batches(predict, validation.inputs, batch_size))
            scores = score(validation.truth, probabilities, run.labels)
            row = {
                "epoch": progress.step // steps_per_epoch,
                "loss": float(np.mean(losses)),
                "accuracy": scores.accuracy,
                "balanced_accuracy": scores.balanced_accuracy,
                "macro_auc": scores.macro_auc or 0.0,
            }
            note("  ".join(f"{name} {value:.4g}" for name, value in row.items()))
            progress.history.append(row)
            losses.clear()
        if time.monotonic() - saved_at >= _SECONDS_BETWEEN_SAVES:
            _save(state_file, state, progress)
            saved_at = time.monotonic()

    validation_logits = in_batches(predict, validation.inputs, batch_size)
    prior = class_sizes**recipe.prior_power
    calibrate(model.get_layer("logits"), validation_logits, validation.truth, prior)
    return progress.history


def _optimizer(model: keras.Model, recipe: Recipe, steps: int) -> keras.optimizers.Optimizer:
    warm_up = max(1, int(steps * _WARM_UP_SHARE))
    schedule = keras.optimizers.schedules.CosineDecay(
        recipe.learning_rate / 25,
        max(1, steps - warm_up),
        warmup_target=recipe.learning_rate,
        warmup_steps=warm_up,
    )
    optimizer = keras.optimizers.AdamW(schedule, weight_decay=recipe.weight_decay)
    optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
    optimizer.build(model.trainable_variables)
    return optimizer


def _step_function(
    logits: keras.Model, optimizer: keras.optimizers.Optimizer, augment: Augment
) -> Callable[..., tf.Tensor]:
    def step(inputs: tf.Tensor, truth: tf.Tensor, seed: tf.Tensor, early: bool) -> tf.Tensor:
        inputs = augment(inputs, seed, early)
        with tf.GradientTape() as tape:
            outputs = logits(inputs, training=True)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(truth, outputs))
        optimizer.apply(tape.gradient(loss, logits.trainable_variables), logits.trainable_variables)
        return loss

    return tf.function(step, autograph=False)


def _save(path: Path, state: list[keras.Variable], progress: _Progress) -> None:
    arrays = {f"state/{index}": np.asarray(v.numpy()) for index, v in enumerate(state)}
    write_tensors(path, arrays, {"progress": json.dumps(asdict(progress))})


def _restore(path: Path, state: list[keras.Variable]) -> _Progress:
    arrays, text = read_tensors(path)
    for index, variable in enumerate(state):
        variable.assign(arrays[f"state/{index}"])
    progress = _Progress(**json.loads(text["progress"]))
    note(f"Resuming after step {progress.step:,}")
    return progress
