"""One step of learning and one batch of predictions, as pure functions for any back end."""

import math
from collections.abc import Sequence
from functools import partial

import keras
import numpy as np
from keras import layers, ops
from numpy.typing import NDArray

from train.backends import Backend, Tensor
from train.checkpoints.tensor_file import Arrays
from train.data.anchors import Anchors
from train.data.augmentation import apply_changes, warped
from train.data.batches import Batch, Rows
from train.data.examples import in_batches
from train.fit.parameters import Parameters, Values
from train.recipes import Recipe

_WARM_UP_SHARE = 0.05
_MOMENTUM, _SQUARES_MOMENTUM, _NORM_MOMENTUM = 0.9, 0.999, 0.9
# Keeps small gradients alive in float16, and changes nothing in other precisions.
_LOSS_SCALE = 256.0
_ANCHOR_PULL = 0.05

State = dict[str, Tensor]


class Learner:
    """AdamW on a cosine schedule, with a running average of the weights. Models give logits."""

    def __init__(
        self, model: keras.Model, teachers: Sequence[keras.Model], recipe: Recipe, backend: Backend
    ) -> None:
        self._model, self._teachers, self._recipe, self._backend = model, teachers, recipe, backend
        model.get_layer("dropout").rate = recipe.dropout
        for layer in model._flatten_layers():
            if isinstance(layer, layers.BatchNormalization):
                layer.momentum = 0.0  # It gives the batch's statistics, and the step blends them.
        self._parameters = Parameters(model, recipe)
        learned, statistics = self._parameters.start()
        self.state = {
            "learned": learned,
            "statistics": statistics,
            "mean_learned": learned,
            "mean_statistics": statistics,
            "momentum": np.zeros_like(learned),
            "squares": np.zeros_like(learned),
        }
        self._rates = ops.convert_to_tensor(self._parameters.rates(recipe.first_layer_rate))
        self._decays = ops.convert_to_tensor(self._parameters.decays() * recipe.weight_decay)
        self._step = backend.compile(self._next_state, [model, *teachers])
        self._predict = backend.compile(self._logits, [model])

    def learn(self, batch: Batch, step: int, steps: int) -> Tensor:
        """Returns the loss, which the device may still be working out."""
        schedule = self._schedule(step, steps)
        loss, self.state = self._step(self.state, batch, schedule, self._rates, self._decays)
        return loss

    def predict(self, inputs: NDArray[np.generic], batch_size: int) -> NDArray[np.float32]:
        averages = (self.state["mean_learned"], self.state["mean_statistics"])
        return in_batches(partial(self._predict, *averages), inputs, batch_size)

    def weights(self) -> Arrays:
        averages = (self.state["mean_learned"], self.state["mean_statistics"])
        return self._parameters.arrays(*map(ops.convert_to_numpy, averages))

    def _schedule(self, step: int, steps: int) -> NDArray[np.float32]:
        warm_up = max(1, int(steps * _WARM_UP_SHARE))
        cooled = max(0, step - warm_up) / max(1, steps - warm_up)
        share = min(1, (step + 1) / warm_up) * (1 + math.cos(math.pi * cooled)) / 2
        unbiased = math.sqrt(1 - _SQUARES_MOMENTUM ** (step + 1)) / (1 - _MOMENTUM ** (step + 1))
        # Early on, the average covers the last tenth of the steps so far.
        averaged_steps = max(1, min(self._recipe.averaging * steps, step / 10))
        # A short run must not be left with a trace of the statistics that it began with.
        freshness = max(1 - _NORM_MOMENTUM, 2 / (step + 2))
        rate = self._recipe.learning_rate * share
        return np.array([rate, unbiased, 1 / averaged_steps, freshness], np.float32)

    def _next_state(
        self,
        fixed: Values,
        state: State,
        batch: Batch,
        schedule: Tensor,
        rates: Tensor,
        decays: Tensor,
    ) -> tuple[Tensor, State]:
        loss, statistics, gradient = self._backend.gradient(
            partial(self._scaled_loss, fixed, state["statistics"], batch),
            state["learned"],
            batch.rows,
        )
        updated = self._backend.fused(_updated)
        return loss / _LOSS_SCALE, updated(state, statistics, gradient, schedule, rates, decays)

    def _scaled_loss(
        self, fixed: Values, statistics: Tensor, batch: Batch, learned: Tensor, rows: Rows
    ) -> tuple[Tensor, Tensor]:
        """`rows` are this device's share of the batch's."""
        recipe, inputs = self._recipe, rows.inputs
        if rows.changes is not None:
            inputs = self._backend.fused(apply_changes)(inputs, rows.changes, batch.grain)
        shown = inputs = ops.cast(inputs, "float32")
        if rows.originals is not None:  # The student learns to see through what the camera changed.
            shown = self._backend.fused(warped)(rows.originals, rows.changes, inputs.shape[1])
        if recipe.mixup:
            inputs, shown = (_mixed_with_next(each, rows.mixed) for each in (inputs, shown))
        values = self._parameters.values(learned, statistics, fixed)
        values.append((self._model.get_layer("dropout").seed_generator.state, batch.seed))
        with keras.StatelessScope(values) as scope:
            logits = self._model(inputs, training=True)
        losses = _losses(logits, rows.offsets, rows.possible, rows.anchors)
        if recipe.mixup:
            possible = ops.roll(rows.possible, 1, axis=0)
            anchors = rows.anchors and Anchors(*(ops.roll(a, 1, axis=0) for a in rows.anchors))
            losses = _towards(losses, _losses(logits, rows.offsets, possible, anchors), rows.mixed)
        loss = ops.mean(losses)
        if self._teachers:
            with keras.StatelessScope(fixed):
                votes = [teacher(shown, training=False) for teacher in self._teachers]
            taught = ops.softmax(sum(votes) / (len(votes) * recipe.temperature))
            imitation = _cross_entropy(taught, logits / recipe.temperature)
            imitation += ops.mean(ops.sum(taught * ops.log(taught + 1e-12), axis=1))
            loss = _towards(loss, recipe.temperature**2 * imitation, recipe.teacher_share)
        return loss * _LOSS_SCALE, self._parameters.statistics_after(scope)

    def _logits(self, fixed: Values, learned: Tensor, statistics: Tensor, inputs: Tensor) -> Tensor:
        with keras.StatelessScope(self._parameters.values(learned, statistics, fixed)):
            return self._model(ops.cast(inputs, "float32"), training=False)


def _updated(
    state: State,
    statistics: Tensor,
    gradient: Tensor,
    schedule: Tensor,
    rates: Tensor,
    decays: Tensor,
) -> State:
    gradient /= _LOSS_SCALE
    rate, unbiased, novelty, freshness = ops.unstack(schedule)
    statistics = _towards(state["statistics"], statistics, freshness)
    momentum = _towards(state["momentum"], gradient, 1 - _MOMENTUM)
    squares = _towards(state["squares"], gradient * gradient, 1 - _SQUARES_MOMENTUM)
    change = unbiased * momentum / (ops.sqrt(squares) + 1e-8) + decays * state["learned"]
    learned = state["learned"] - rate * rates * change
    following = {
        "learned": learned,
        "statistics": statistics,
        "mean_learned": _towards(state["mean_learned"], learned, novelty),
        "mean_statistics": _towards(state["mean_statistics"], statistics, novelty),
        "momentum": momentum,
        "squares": squares,
    }
    # float16 overflows now and then, and such a step is left out.
    sound = ops.isfinite(ops.sum(gradient))
    return {n: ops.where(sound, following[n], state[n]) for n in state}


def _towards(start: Tensor, end: Tensor, share: Tensor) -> Tensor:
    return start + share * (end - start)


def _mixed_with_next(rows: Tensor, shares: Tensor) -> Tensor:
    shares = ops.reshape(shares, (-1, *[1] * (len(rows.shape) - 1)))
    return _towards(rows, ops.roll(rows, 1, axis=0), shares)


def _cross_entropy(targets: Tensor, logits: Tensor) -> Tensor:
    return -ops.mean(ops.sum(targets * ops.log_softmax(logits), axis=1))


def _losses(logits: Tensor, offsets: Tensor, possible: Tensor, anchors: Anchors | None) -> Tensor:
    if anchors is None:
        return _surprise(possible, logits + offsets)
    free = logits - 1e4 * anchors.held
    drift = logits - ops.logsumexp(free, axis=1, keepdims=True) - anchors.log_odds
    return _surprise(possible, free + offsets) + _ANCHOR_PULL * ops.sum(anchors.held * drift**2, 1)


def _surprise(possible: Tensor, logits: Tensor) -> Tensor:
    """Cross-entropy where the truth is one of the classes marked, such as any benign one."""
    return ops.logsumexp(logits, axis=1) - ops.logsumexp(logits + 1e4 * (possible - 1), axis=1)
