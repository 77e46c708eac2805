"""A model's changing weights as two flat vectors: what is learned, and batch statistics.

The optimiser, the running average and the exchange between devices then each take a few
operations, not a few for each of a thousand arrays.
"""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from train.backends import Tensor
from train.checkpoints.tensor_file import Arrays
from train.checkpoints.weights import DOWN, UP, named_variables, variable_name
from train.models.descriptions import ADAPTED_BACKBONES
from train.recipes import Recipe

Values = list[tuple[keras.Variable, Tensor]]
Vector = NDArray[np.float32]

# A step moves a logit in proportion to the dense layer's inputs; wider ones are slowed to this.
_DENSE_WIDTH = 1024


class Parameters:
    """Covers the trainable layers of `model`, whose own variables are never changed."""

    def __init__(self, model: keras.Model, recipe: Recipe) -> None:
        frozen_layers = [layer for layer in model._flatten_layers() if not layer.trainable]
        frozen = {id(variable) for layer in frozen_layers for variable in layer.weights}
        self._variables = {n: v for n, v in named_variables(model).items() if id(v) not in frozen}
        random = np.random.default_rng(recipe.seed)
        self._learned: Arrays = {}
        self._statistics: Arrays = {}
        for name, variable in self._variables.items():
            if variable.name.startswith("moving_"):
                self._statistics[name] = variable.numpy()
            elif (
                recipe.rank
                and variable.name == "kernel"
                and name.split("/")[0] in ADAPTED_BACKBONES
            ):
                inputs, outputs = _as_matrix(variable.shape)
                self._learned[name + DOWN] = random.normal(0, inputs**-0.5, (inputs, recipe.rank))
                self._learned[name + UP] = np.zeros((recipe.rank, outputs))
            else:
                self._learned[name] = variable.numpy()

    def start(self) -> tuple[Vector, Vector]:
        return _flat(list(self._learned.values())), _flat(list(self._statistics.values()))

    def rates(self, first_layer_rate: float) -> Vector:
        """Each number's share of the learning rate, growing from the first layer to the last."""
        shares = dict(
            zip(self._learned, np.geomspace(first_layer_rate, 1, len(self._learned)), strict=True)
        )
        shares["logits/kernel"] *= min(1, _DENSE_WIDTH / len(self._learned["logits/kernel"]))
        return _flat([np.full(array.size, shares[name]) for name, array in self._learned.items()])

    def decays(self) -> Vector:
        """1 where weight decay applies."""
        return _flat(
            [np.full(a.size, variable_name(n).endswith("kernel")) for n, a in self._learned.items()]
        )

    def values(self, learned: Tensor, statistics: Tensor, fixed: Values) -> Values:
        """For `keras.StatelessScope`. `fixed` stands in for the variables' own values."""
        parts = {**_unpacked(learned, self._learned), **_unpacked(statistics, self._statistics)}
        stand_in, values = {id(variable): value for variable, value in fixed}, list(fixed)
        for name, variable in self._variables.items():
            if name not in parts:
                change = ops.reshape(parts[name + DOWN] @ parts[name + UP], variable.shape)
                parts[name] = stand_in.get(id(variable), variable.value) + change
            values.append((variable, parts[name]))
        return values

    def statistics_after(self, scope: keras.StatelessScope) -> Tensor:
        updated = [scope.get_current_value(self._variables[name]) for name in self._statistics]
        return ops.concatenate([ops.zeros((0,)), *updated])

    def arrays(self, learned: Vector, statistics: Vector) -> Arrays:
        parts = {**_unpacked(learned, self._learned), **_unpacked(statistics, self._statistics)}
        return {name: ops.convert_to_numpy(part) for name, part in parts.items()}


def _as_matrix(shape: Sequence[int]) -> tuple[int, int]:
    """Attention's input kernels are (width, heads, depth); every other ends in its outputs."""
    inputs = shape[0] if len(shape) == 3 and shape[0] > shape[2] else math.prod(shape[:-1])
    return inputs, math.prod(shape) // inputs


def _flat(arrays: list[NDArray[Any]]) -> Vector:
    return np.concatenate([np.zeros(0), *(array.ravel() for array in arrays)], dtype=np.float32)


def _unpacked(vector: Tensor, like: Arrays) -> dict[str, Tensor]:
    if not like:
        return {}
    library = np if isinstance(vector, np.ndarray) else ops
    parts = library.split(vector, np.cumsum([array.size for array in like.values()])[:-1].tolist())
    return {
        name: library.reshape(part, array.shape)
        for (name, array), part in zip(like.items(), parts, strict=True)
    }
