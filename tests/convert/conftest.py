import numpy as np
import pytest

from convert.export import export
from edge_runtime.datasets import read_dataset
from edge_runtime.photo import prepare
from train.checkpoints.checkpoint import Checkpoint


@pytest.fixture(scope="session")
def released_lite():
    return Checkpoint.load("lite")


@pytest.fixture(scope="session")
def lite_graph(released_lite):
    return export(released_lite)


@pytest.fixture(scope="session")
def images(synthetic_data):
    samples = read_dataset(synthetic_data).samples
    order = np.random.default_rng(0).permutation(len(samples))
    return [prepare(samples[index].path, 224) for index in order[:24]]
