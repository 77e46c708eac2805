"""What every model must do, from its shapes to the device."""

from itertools import product

import keras
import numpy as np
import pytest
import tensorflow as tf

from convert.pipeline import convert_checkpoint
from edge_runtime import Classifier
from edge_runtime.companion import open_companion
from edge_runtime.datasets import read_dataset
from edge_runtime.datasets.metrics import softmax
from edge_runtime.datasets.pixels import read_pixels, truth_of
from edge_runtime.explanation import Explainer
from train import training
from train.checkpoints.checkpoint import Checkpoint
from train.fit.stages import branch_ends
from train.synthetic import draw_lesion

CNN, VIT = 2048, 32  # The small ViT's width.
# What goes into the fusion layer, and what comes out.
FUSION_SHAPES = {
    "fm1": ([(7, 7, CNN)] * 2, (7, 7, 2 * CNN)),
    "fm2": ([(14, 14, CNN)] * 2, (14, 14, CNN)),
    "fm3": ([(14, 14, CNN), (14, 14, VIT)], (14, 14, CNN + VIT)),
    "fm4": ([(14, 14, VIT)], (196, VIT)),
    "fm5": ([(14, 14, CNN), (14, 14, CNN), (14, 14, VIT)], (14, 14, 2 * CNN + VIT)),
    "fm6": ([(7, 7, CNN), (7, 7, CNN), (7, 7, VIT)], (7, 7, 2 * CNN + VIT)),
}
FUSION_SHAPES["fm6-fast"] = FUSION_SHAPES["fm6"]


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def change_by_quarter(classifier):
    """Lesion's quarter x quarter of the map x cells x label, against the lesion lying elsewhere."""
    centres = list(product((0.25, 0.75), repeat=2))
    photos = (np.asarray(draw_lesion("vasc", 0, centre)) for centre in centres)
    maps = np.array([classifier.predict(photo).class_maps for photo in photos])
    maps -= maps.mean((1, 2), keepdims=True)
    maps -= np.median(maps, axis=0)
    half = maps.shape[1] // 2
    sides = {0.25: slice(half), 0.75: slice(-half, None)}
    quarters = [maps[:, sides[down], sides[across]] for across, down in centres]
    return np.stack(quarters, axis=1).reshape(4, 4, half * half, -1)


def taped_gradcam(network, pixels, label):
    """At the last map, or at the branches' ends where the head mixes places."""
    mixes = network.name in ("fm3", "fm4")
    layers = [*branch_ends(network).values()] if mixes else [network.get_layer("average").input]
    with tf.GradientTape() as tape:
        tape.watch(inputs := tf.constant(pixels[None], tf.float32))
        logits, *maps = keras.Model(network.input, [network.get_layer("logits").output, *layers])(
            inputs
        )
        logit = logits[0, label]
    pairs = zip(maps, tape.gradient(logit, maps), strict=True)
    parts = [each[0].numpy() @ slope.numpy().sum((0, 1, 2)) for each, slope in pairs]
    side = len(parts[0])
    return sum(part.reshape(side, len(part) // side, side, -1).mean((1, 3)) for part in parts)


@pytest.mark.parametrize("model", [*FUSION_SHAPES, "lite"])
def test_a_model_learns_reloads_converts_and_runs(
    model, train, tuned_fm6, three_classes, small_backbones, tmp_path, monkeypatch
):
    train_network, seen = training.train_network, {}

    def remembering(network, teacher, job):
        fitted = train_network(network, teacher, job)
        logits = fitted.validation_logits
        seen["validation"] = softmax(
            logits if teacher else job.calibration(logits).of_logits(logits)
        )
        return fitted

    monkeypatch.setattr(training, "train_network", remembering)
    if model == "lite":
        run = train(model, epochs=12)
    elif model == "fm6":
        run = train(model, start=tuned_fm6, epochs=1, rank=2)
    elif model == "fm6-fast":
        blocks = {"full_vit_blocks": 1, "pooled_vit_blocks": 1}
        run = train(model, start=tuned_fm6, teacher=tuned_fm6, epochs=3, rank=2, **blocks)
    else:
        run = train(model, "head", start=tuned_fm6, head_epochs=10, learning_rate=2e-3)
    checkpoint, dataset = Checkpoint.load(run), read_dataset(three_classes)
    backbones = None if model == "lite" else small_backbones
    network = checkpoint.network(backbones)

    if model != "lite":
        fusion = network.get_layer("fusion")
        inputs = fusion.input if isinstance(fusion.input, list) else [fusion.input]
        assert ([x.shape[1:] for x in inputs], fusion.output.shape[1:]) == FUSION_SHAPES[model]

    images = np.stack(list(read_pixels(dataset.samples, 224, "whole")))
    probabilities = np.array(network(images.astype(np.float32)))
    right = probabilities.argmax(1) == truth_of(dataset.samples, dataset.labels)
    assert right.mean() >= 0.85

    # Training may have computed in bfloat16.
    validation = [checkpoint.split.part_of[s.key] == "validation" for s in dataset.samples]
    assert probabilities[validation] == pytest.approx(seen["validation"], abs=0.03)

    convert_checkpoint(checkpoint, "int8", dataset, tmp_path / "model.tflite", backbones)
    answers = list(Classifier(tmp_path / "model.tflite").predict_many(images))
    on_device = np.array([list(answer.scores.values()) for answer in answers])
    assert np.abs(on_device - probabilities).mean() < 0.02
    side = 14 if model == "fm5" else 7
    assert answers[0].class_maps.shape == (side, side, 3)

    device = Classifier(tmp_path / "model.tflite")
    exact = open_companion(device).predict(images[-1])
    assert device.info.maps_from_companion == (model in ("fm3", "fm4"))
    mapper = open_companion(device) if device.info.maps_from_companion else device
    assert correlation(exact.class_maps[..., 2], taped_gradcam(network, images[-1], 2)) > 0.999
    assert (
        correlation(exact.class_maps[..., 2], mapper.predict(images[-1]).class_maps[..., 2]) > 0.95
    )
    explained = Explainer(device).explain(images[-1], answers[-1], "vasc").gradcam
    assert np.array_equal(explained, mapper.predict(images[-1]).gradcam("vasc"))
    assert answers[-1].class_maps.any() != device.info.maps_from_companion
    branches = {"fm1": 2, "fm5": 3, "fm6": 3, "fm6-fast": 3}.get(model, 0)
    assert list(answers[0].branch_maps) == ["densenet", "resnet", "vit"][:branches]
    if branches:
        assert sum(exact.branch_maps.values()) == pytest.approx(exact.class_maps, abs=1e-3)

    change = change_by_quarter(mapper)
    heat = (change**2).sum((2, 3))
    assert (heat.diagonal() > 0.6 * heat.sum(1)).all(), "the maps change where the lesion is"
    if not device.info.maps_from_companion:  # A tiny FM3 or FM4 may read it with either sign.
        assert change[..., 2].max(2).argmax(1).tolist() == [0, 1, 2, 3]
