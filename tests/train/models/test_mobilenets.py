import pytest

from train.models import networks
from train.models.architecture import Architecture
from train.models.mobilenets import freeze_stages
from train.models.pretrained import WeightSource


@pytest.mark.parametrize(("count", "first"), [(0, "conv_stem"), (3, "blocks.3.0.conv_pw")])
def test_frozen_stages_count_from_the_input(count, first):
    architecture = Architecture("lite", "mobilenet_v3_large")
    network = networks.build(architecture, 2, WeightSource(None), restoring=True)
    freeze_stages(network, count)
    layers = [each for each in network.get_layer("mobilenet_v3_large").layers if each.weights]
    names = [each.name for each in layers]
    assert [each.name for each in layers if each.trainable] == names[names.index(first) :]
