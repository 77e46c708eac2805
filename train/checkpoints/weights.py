"""What training changed, by name: whole arrays, and low-rank adapters that add to a kernel."""

from typing import TYPE_CHECKING

import numpy as np

from edge_runtime.errors import ModelError
from train.checkpoints.tensor_file import Arrays
from train.models.descriptions import ADAPTED_BACKBONES

if TYPE_CHECKING:
    import keras

DOWN, UP = "/down", "/up"


def named_variables(model: "keras.Model") -> dict[str, "keras.Variable"]:
    return {
        f"{layer.name}/{variable.path}"
        if layer.name in ADAPTED_BACKBONES
        else variable.path: variable
        for layer in model.layers
        for variable in layer.weights
    }


def variable_name(name: str) -> str:
    """The variable that a stored array changes."""
    return name.removesuffix(DOWN).removesuffix(UP)


def assign_weights(model: "keras.Model", weights: Arrays) -> None:
    """Adapters are merged, so the same ones must not be assigned twice."""
    for name, variable in named_variables(model).items():
        if name in weights:
            variable.assign(weights[name].astype(np.float32))
        if name + DOWN in weights:
            down, up = (weights[name + part].astype(np.float32) for part in (DOWN, UP))
            variable.assign(variable.numpy() + (down @ up).reshape(variable.shape))


def followed_by(earlier: Arrays, later: Arrays) -> Arrays:
    """One set of weights with the effect of assigning `earlier` and then `later`."""
    weights = {name: array for name, array in earlier.items() if variable_name(name) not in later}
    for name, array in later.items():
        if name in weights:  # Adapters on top of adapters are adapters of a higher rank.
            array = np.concatenate([weights[name], array], axis=int(name.endswith(DOWN)))
        weights[name] = array
    return weights


def at_most_rank(weights: Arrays, rank: int) -> Arrays:
    """Adapters that runs have stacked, cut to the nearest ones of `rank`."""
    cut = dict(weights)
    for name in {variable_name(name) for name in weights if name.endswith(DOWN)}:
        down, up = (weights[name + part].astype(np.float64) for part in (DOWN, UP))
        if len(up) > rank:
            basis, small = np.linalg.qr(down)
            left, sizes, right = np.linalg.svd(small @ up, full_matrices=False)
            cut[name + DOWN] = (basis @ left[:, :rank]).astype(np.float32)
            cut[name + UP] = (sizes[:rank, None] * right[:rank]).astype(np.float32)
    return cut


def changes_since(earlier: Arrays, weights: Arrays) -> Arrays:
    """What must follow `earlier` to give `weights`, which were trained on top of it."""
    later = {}
    for name, array in weights.items():
        if name not in earlier:
            later[name] = array
        elif name != variable_name(name):
            axis = int(name.endswith(DOWN))
            inherited, added = np.split(array, [earlier[name].shape[axis]], axis)
            if not np.array_equal(inherited, earlier[name]):
                raise ModelError(f"{name}: was not trained on top of the model named")
            later |= {name: added} if added.size else {}
        elif not np.array_equal(array, earlier[name]):
            later[name] = array
    return later
