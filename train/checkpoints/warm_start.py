"""What a run takes over from the model that it starts from."""

from collections.abc import Sequence

import keras
import numpy as np

from edge_runtime.diagnoses import canonical_label
from train.checkpoints.checkpoint import Checkpoint
from train.checkpoints.tensor_file import Arrays
from train.checkpoints.weights import named_variables, variable_name


def inherited_weights(network: keras.Model, labels: Sequence[str], start: Checkpoint) -> Arrays:
    """Every layer that both networks have, and the dense layer's columns for shared labels."""
    variables = named_variables(network)
    weights = {
        name: array.astype(np.float32)
        for name, array in start.weights.items()
        if variable_name(name) in variables
    }
    kernel, bias = weights.pop("logits/kernel"), weights.pop("logits/bias")
    if len(kernel) == variables["logits/kernel"].shape[0]:
        before = np.array([canonical_label(label) for label in start.run.labels])
        same_label = np.equal.outer(before, np.array(labels)).astype(np.float32)
        weights |= {"logits/kernel": kernel @ same_label, "logits/bias": bias @ same_label}
    return weights
