"""Images a second in training, beside plain Keras `fit` on the same network."""

from collections.abc import Callable
from dataclasses import replace
from time import perf_counter
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
import typer

from benchmarks.studies.timing import in_fresh_process
from edge_runtime.support.extras import require_extra
from train.cli import BackbonesOption
from train.data.examples import Examples
from train.models.architecture import Architecture
from train.models.descriptions import DESCRIPTIONS
from train.recipes.files import read_recipe

if TYPE_CHECKING:
    import keras

Network = Literal["lite", "plus", "densenet", "resnet", "vit"]
_CLASSES = 7
_WARM_UP_STEPS = 2


def training(
    network: Annotated[Network, typer.Argument(help="lite, plus, or a branch of FM6.")],
    batch_size: Annotated[int, typer.Option(min=2)] = 32,
    steps: Annotated[int, typer.Option(min=1)] = 6,
    backbones: BackbonesOption = None,
) -> None:
    """Time steps at 224 px. Only edge-derm's include drawing and augmenting the batch."""
    require_extra("train", "this benchmark")
    rates = {}
    for name, contender in {"Keras fit": _plain_fit, "edge-derm": _own_steps}.items():
        # Each has a process of its own, since the tuning changes the allocator.
        seconds = in_fresh_process(_timed, contender, network, batch_size, steps, backbones)
        rates[name] = batch_size / seconds
        print(f"{name:<10} {rates[name]:6.1f} images a second", flush=True)
    print(f"ratio      {rates['edge-derm'] / rates['Keras fit']:6.2f}")


def _timed(
    contender: Callable[["keras.Model", Examples, int], list[float]],
    network: Network,
    batch_size: int,
    steps: int,
    backbones: BackbonesOption,
) -> float:
    """The median step, in seconds."""
    from train.fit import stages
    from train.models import networks
    from train.models.convnext import prepare_for_tuning
    from train.models.pretrained import WeightSource

    name = network if network in DESCRIPTIONS else "fm6"
    architecture = Architecture(name, DESCRIPTIONS[name].backbones[0])
    whole = networks.build(architecture, _CLASSES, WeightSource(backbones))
    model = (
        stages.branch_model(whole, network) if name == "fm6" else networks.up_to(whole, "logits")
    )
    if name == "plus":  # Plain Keras gets the same frozen layers.
        recipe = read_recipe(name, ["default"])
        prepare_for_tuning(
            whole.get_layer("convnext"), recipe.frozen_stages, recipe.stochastic_depth
        )
    side = DESCRIPTIONS[name].input_side
    shape = (batch_size * (_WARM_UP_STEPS + steps), side, side, 3)
    images = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    truth = np.arange(len(images)) % _CLASSES
    ends = contender(model, Examples(images, truth, 0 * truth), batch_size)
    return float(np.median(np.diff(ends[_WARM_UP_STEPS - 1 :])))


def _plain_fit(model: "keras.Model", examples: Examples, batch_size: int) -> list[float]:
    import keras

    ends: list[float] = []
    clock = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: ends.append(perf_counter())
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.AdamW(1e-4), loss)
    model.fit(examples.inputs, examples.truth, batch_size, verbose=0, callbacks=[clock])
    return ends


def _own_steps(model: "keras.Model", examples: Examples, batch_size: int) -> list[float]:
    from train.backends import open_backend
    from train.data.batches import Batches
    from train.fit.step import Learner

    recipe = read_recipe(model.name, ["default"])
    recipe = replace(recipe, batch_size=batch_size, epochs=1, small_share=0.0)
    backend, ends = open_backend(), []
    batches = Batches(examples, np.zeros(_CLASSES, np.bool_), recipe, backend.replicas, recipe.seed)
    with backend.computing([model]):
        learner = Learner(model, [], recipe, backend)
        for step in range(batches.steps):
            float(learner.learn(batches.at(step), step, batches.steps))
            ends.append(perf_counter())
    return ends
