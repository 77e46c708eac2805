"""FM6 is linear from its pointwise convolutions to its logits, so they fold into one layer."""

from dataclasses import replace

import numpy as np

from train.checkpoints.checkpoint import Checkpoint
from train.models.descriptions import CNN_BRANCHES
from train.models.fusion import NORM_EPSILON


def folded(checkpoint: Checkpoint) -> Checkpoint:
    """The same logits and class maps from 8 M fewer weights. Other models come back as they are."""
    architecture = checkpoint.run.architecture
    if not architecture.description.folds_head or architecture.folded:
        return checkpoint
    folded_layers = tuple(f"{b}_{layer}/" for b in CNN_BRANCHES for layer in ("separable", "norm"))
    kept = {k: v for k, v in checkpoint.weights.items() if not k.startswith(folded_layers)}
    head = (*folded_layers, "logits/")
    old = {k: v.astype(np.float64) for k, v in checkpoint.weights.items() if k.startswith(head)}
    dense, bias = old["logits/kernel"], old["logits/bias"]
    new, kernels = {}, []
    for branch in CNN_BRANCHES:
        norm = f"{branch}_norm"
        scale = old[f"{norm}/gamma"] / np.sqrt(old[f"{norm}/moving_variance"] + NORM_EPSILON)
        own_rows, dense = np.split(dense, [len(scale)])
        kernels.append((old[f"{branch}_separable/pointwise_kernel"][0, 0] * scale) @ own_rows)
        # The normalisation's shift is part of the class maps, so it cannot join the dense bias.
        shift = (old[f"{norm}/beta"] - old[f"{norm}/moving_mean"] * scale) @ own_rows
        new[f"{branch}_depthwise/bias"] = np.linalg.lstsq(kernels[-1].T, shift, rcond=1e-6)[0]
        new[f"{branch}_depthwise/kernel"] = old[f"{branch}_separable/depthwise_kernel"]
    new["logits/kernel"], new["logits/bias"] = np.concatenate([*kernels, dense]), bias
    return replace(
        checkpoint,
        run=replace(checkpoint.run, architecture=replace(architecture, folded=True)),
        weights=kept | {name: array.astype(np.float32) for name, array in new.items()},
    )
