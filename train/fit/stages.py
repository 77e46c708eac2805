"""The order in which a network's parts are trained."""

import math
from collections.abc import Sequence
from dataclasses import replace

import keras
import numpy as np
from keras import KerasTensor, layers

from train.checkpoints.weights import assign_weights, followed_by
from train.fit.loop import Fitted, Job, fit
from train.fit.map_cache import MapCache
from train.models import networks
from train.models.convnext import prepare_for_tuning
from train.models.descriptions import CNN_BRANCHES, DESCRIPTIONS


def train_network(network: keras.Model, teachers: Sequence[keras.Model], job: Job) -> Fitted:
    description = DESCRIPTIONS[network.name]
    if description.tuned_layers:
        for layer in network.layers:
            layer.trainable = layer.name in description.tuned_layers
    for backbone in _layers(network, ["convnext"]):
        prepare_for_tuning(backbone, job.recipe.frozen_stages, job.recipe.stochastic_depth)
    if description.trains == "whole" or job.recipe.joint:
        return fit(network.name, networks.up_to(network, "logits"), job, teachers)
    if not job.recipe.epochs:
        return _head(network, job)
    branches = _branches(network, job)
    if description.trains == "branches":
        return branches
    head = _head(network, job)
    return replace(head, weights=followed_by(branches.weights, head.weights))


def branch_model(network: keras.Model, branch: str) -> keras.Model:
    """One branch of a fusion model, with a dense layer of its own."""
    logits = networks.logits(branch_ends(network)[branch], network.output.shape[-1])
    return keras.Model(network.input, logits, name=branch)


def _branches(network: keras.Model, job: Job) -> Fitted:
    """Each branch learns to classify alone. Together they then vote, as an ensemble does."""
    ends, additive = branch_ends(network), DESCRIPTIONS[network.name].trains == "branches"
    kernel, bias = network.get_layer("logits").get_weights()
    results, first_row = [], 0
    for branch, end in ends.items():
        with job.backend.building():
            model = branch_model(network, branch)
        if additive:
            own_rows = kernel[first_row : first_row + end.shape[-1]]
            model.get_layer("logits").set_weights([own_rows * len(ends), bias])
            first_row += len(own_rows)
        results.append(fit(branch, model, job))
    kernels = [result.weights.pop("logits/kernel") for result in results]
    biases = [result.weights.pop("logits/bias") for result in results]
    weights = {name: array for result in results for name, array in result.weights.items()}
    if additive:
        weights["logits/kernel"] = np.concatenate(kernels) / len(ends)
        weights["logits/bias"] = np.mean(biases, axis=0)
    assign_weights(network, weights)
    return Fitted(weights, np.mean([result.validation_logits for result in results], axis=0))


def _head(network: keras.Model, job: Job) -> Fitted:
    """Everything after the backbones, on their cached maps."""
    names = [f"{branch}_{kind}" for branch in CNN_BRANCHES for kind in ("separable", "depthwise")]
    maps = [layer.input for layer in _layers(network, [*names, "vit_patches"])]
    cache = MapCache(keras.Model(network.input, maps), job.backend)
    train, validation = (
        replace(part, inputs=cache.rows(part.inputs, job.folder / f"{name}.{job.backend.worker}"))
        for name, part in (("train", job.train), ("validation", job.validation))
    )
    recipe = replace(job.recipe, epochs=job.recipe.head_epochs)
    head = _reading_rows(keras.Model(maps, network.get_layer("logits").output), cache.width)
    return fit("head", head, replace(job, recipe=recipe, train=train, validation=validation))


def _reading_rows(head: keras.Model, width: int) -> keras.Model:
    """The layers of `head`, taking its maps from one cached row."""
    rows, maps, start = keras.Input((width,)), [], 0
    for shape in (each.shape[1:] for each in head.inputs):
        maps.append(layers.Reshape(shape)(rows[:, start : start + math.prod(shape)]))
        start += math.prod(shape)
    # A Function has no layer of its own, so the layers keep their names in the new model.
    return keras.Model(rows, keras.Function(head.inputs, head.outputs).call(maps)[0], name="head")


def branch_ends(network: keras.Model) -> dict[str, KerasTensor]:
    candidates = {branch: [f"{branch}_norm", f"{branch}_depthwise"] for branch in CNN_BRANCHES}
    candidates["vit"] = ["vit_pool", "vit_map"]
    found = {branch: _layers(network, names) for branch, names in candidates.items()}
    return {branch: ends[0].output for branch, ends in found.items() if ends}


def _layers(network: keras.Model, names: list[str]) -> list[layers.Layer]:
    """Those of the named layers that this network has."""
    by_name = {layer.name: layer for layer in network.layers}
    return [by_name[name] for name in names if name in by_name]
