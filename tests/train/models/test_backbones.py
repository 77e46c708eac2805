"""Each real backbone that `--backbone` offers, on its downloaded weights."""

import keras
import numpy as np
import pytest

from edge_runtime import Classifier
from edge_runtime.photo import prepare
from train.models import networks
from train.models.architecture import Architecture
from train.models.backbones import hub_backbone
from train.models.descriptions import DESCRIPTIONS
from train.models.pretrained import WeightSource
from train.synthetic import draw_lesion

CHANNELS = {
    "mobilenet_v3_large": 960,
    "efficientnet_lite0": 1280,
    "mobilenet_v4_small": 960,
    "convnext_tiny": 768,
    "resnet50_tv": 2048,
    "resnet50": 2048,
}
NEVER_DOWNLOADED = {"resnet50v2"}


def test_every_backbone_is_listed_here():
    offered = {name for each in DESCRIPTIONS.values() for name in each.backbones}
    assert offered == CHANNELS.keys() | NEVER_DOWNLOADED


@pytest.mark.parametrize("name", CHANNELS)
def test_a_backbone_builds_and_tells_a_lesion_from_another_kind(name):
    photos = [prepare(draw_lesion(label, 0), 224) for label in ("mel", "vasc")]
    batch = np.float32([photos[0], photos[0][:, ::-1], photos[1]])
    model = next(model for model, each in DESCRIPTIONS.items() if name in each.backbones)
    if DESCRIPTIONS[model].branches:  # The rest of a fusion model is 430 MB more.
        maps = hub_backbone(name, WeightSource(None), name)(batch / 58 - 2)
    else:
        network = networks.build(Architecture(model, name), 2, WeightSource(None))
        maps = keras.Model(network.input, network.get_layer("average").input)(batch)
    assert maps.shape == (3, 7, 7, CHANNELS[name])
    first, mirrored, other = np.mean(maps, (1, 2))
    assert np.linalg.norm(first - mirrored) < 0.7 * np.linalg.norm(first - other)


def test_a_timm_preset_trains_and_converts_at_a_size_of_its_own(edge_derm, three_classes, tmp_path):
    (tmp_path / "small.toml").write_text("input_side = 128\nbatch_size = 8\nepochs = 2")
    options = ("--backbone", "timm/resnet18.a1_in1k", "--recipe", "small.toml")
    for command in (
        ("train", "lite", "--data", three_classes, *options),
        ("convert", "runs/lite", "--quantize", "fp16"),
    ):
        done = edge_derm(*command, cwd=tmp_path)
        assert done.status == 0, done.err
    model = Classifier(tmp_path / "lite-fp16.tflite")
    assert model.info.input_size == 128 and "timm/resnet18.a1_in1k" in model.info.trained_from
    assert model.predict(draw_lesion("mel", 0)).class_maps.shape == (4, 4, 3)
