"""What a run takes over from the model that it starts from."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from edge_runtime.diagnoses import canonical_label
from train.checkpoints.checkpoint import Checkpoint
from train.checkpoints.run import Run
from train.checkpoints.tensor_file import Arrays
from train.checkpoints.weights import UP, named_variables, variable_name

if TYPE_CHECKING:
    import keras


def same_labels(parent: Run, labels: Sequence[str]) -> NDArray[np.bool_]:
    """A row for each of the parent's labels, and a column for each of `labels`."""
    return np.equal.outer([canonical_label(label) for label in parent.labels], labels)


def inherited_weights(network: "keras.Model", labels: Sequence[str], start: Checkpoint) -> Arrays:
    """Every layer that both networks have, and the dense layer's columns for shared labels."""
    variables = named_variables(network)
    weights = {
        name: array.astype(np.float32)
        for name, array in start.weights.items()
        if variable_name(name) in variables
    }
    kernel, bias = weights.pop("logits/kernel"), weights.pop("logits/bias")
    if len(kernel) == variables["logits/kernel"].shape[0]:
        same_label = same_labels(start.run, labels).astype(np.float32)
        weights |= {"logits/kernel": kernel @ same_label, "logits/bias": bias @ same_label}
    return weights


def freeze_inherited_norms(network: "keras.Model", inherited: Arrays) -> None:
    """One clinic's batch statistics would shift the answers for every other camera."""
    settled = {id(v) for name, v in named_variables(network).items() if name in inherited}
    for layer in network._flatten_layers():
        if id(getattr(layer, "moving_mean", None)) in settled:
            layer.trainable = False


def starting_values(network: "keras.Model", inherited: Arrays) -> Arrays:
    """Of all but the backbones' kernels, which change through adapters."""
    variables = named_variables(network).items()
    return {name: v.numpy() for name, v in variables if name in inherited or len(v.shape) == 1}


def drawn_back(fitted: Arrays, before: Arrays, share: float, is_known: NDArray[np.int_]) -> Arrays:
    """`share` of the way back to the parent, which keeps most of what a new clinic's photos taught
    and little of what they cost elsewhere (Wortsman et al. 2022). A new class has no way back."""
    weights = {}
    for name, array in fitted.items():
        back = share * is_known if name.startswith("logits/") else share
        start = 0 if name.endswith(UP) else before.get(name, array)
        weights[name] = (array + back * (start - array)).astype(np.float32)
    return weights
