import json
import os
import subprocess
import sys
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from hypothesis import settings

from edge_runtime import Classifier
from edge_runtime.model_file import read_info, read_split, write_model
from edge_runtime.model_file.store import find_model
from train import synthetic

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


CONVERTED = {"lite_run", "fm6_run", "lite_graph"}
TRAINING_FOLDERS = ["train", "convert"]
# They import TensorFlow, which the train extra does not bring on Python 3.10.
collect_ignore = TRAINING_FOLDERS if sys.version_info < (3, 11) else []


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share trained runs or a browser stay in one process.

    Those that train take two thirds of the time, so they make two groups, one for each process.
    """
    converting = {item.path for item in items if CONVERTED.intersection(item.fixturenames)}
    for item in items:
        trains = item.path.relative_to(Path(__file__).parent).parts[0] in TRAINING_FOLDERS
        group = "converting" if item.path in converting else "training" if trains else None
        item.add_marker(pytest.mark.xdist_group(group or item.path.stem))


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture(scope="session", autouse=True)
def private_model_store(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EDGE_DERM_HOME", str(tmp_path_factory.mktemp("store")))
        yield


@pytest.fixture(scope="session")
def edge_derm(tmp_path_factory):
    """Runs the installed command, and fails the test on any traceback."""
    elsewhere = tmp_path_factory.mktemp("cwd")
    installed = Path(sys.executable).with_name("edge-derm")

    def run(*arguments, stdin=b"", cwd=elsewhere, program=installed):
        command = [program, *map(str, arguments)]
        done = subprocess.run(command, input=stdin, capture_output=True, cwd=cwd)
        assert b"Traceback" not in done.stderr, done.stderr.decode()
        return Finished(done.returncode, done.stdout.decode(), done.stderr.decode())

    return run


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("EDGE_DERM_DATA"):
        pytest.skip("set EDGE_DERM_DATA to the real data (see docs/development.md)")
    return Path(os.environ["EDGE_DERM_DATA"]).resolve()


@pytest.fixture(scope="session")
def example():
    return Path(__file__).parents[1] / "examples" / "lesion.jpg"


@pytest.fixture(scope="session")
def harmless(tmp_path_factory):
    """A photo that `lite` calls routine by a wide margin."""
    synthetic.draw_lesion("vasc", 0).save(path := tmp_path_factory.mktemp("photos") / "lesion.jpg")
    return path


@pytest.fixture(scope="session")
def classifier():
    """The quick model. tests/edge_runtime/test_default_model.py holds `plus` to its promises."""
    return Classifier("lite")


@pytest.fixture(scope="session")
def synthetic_data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("synthetic")
    synthetic.write_dataset(folder, per_class=10)
    return folder


@pytest.fixture(scope="session")
def lite_run(edge_derm, synthetic_data, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "clinic"
    done = edge_derm("train", "lite", "--data", synthetic_data, "--out", out, "--epochs", 30)
    assert done.status == 0, done.err
    return out


@pytest.fixture(scope="session")
def small_backbones(tmp_path_factory):
    """FM6's three backbones at a fraction of their width and depth, with random weights."""
    import keras
    from keras_hub import models

    keras.utils.set_random_seed(0)
    folder = tmp_path_factory.mktemp("backbones")
    models.DenseNetBackbone([1, 1, 1, 1], growth_rate=8).save_to_preset(
        str(folder / "densenet201.tv_in1k")
    )
    models.ResNetBackbone(
        [64], [7], [64, 8, 8, 8], [1] * 4, [1, 2, 2, 2], "bottleneck_block"
    ).save_to_preset(str(folder / "resnet50.tv_in1k"))
    models.ViTBackbone(
        (224, 224, 3), patch_size=16, num_layers=2, num_heads=2, hidden_dim=32, mlp_dim=64
    ).save_to_preset(str(folder / "vit-base-patch16-224"))
    return folder


@pytest.fixture(scope="session")
def fm6_run(edge_derm, synthetic_data, small_backbones, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "small-fm6"
    options = ("--data", synthetic_data, "--out", out, "--backbones", small_backbones)
    done = edge_derm("train", "fm6", *options, "--recipe", "head", "--epochs", 20)
    assert done.status == 0, done.err
    return out


@pytest.fixture
def lite_with(tmp_path):
    """Writes `lite` with other metadata, or another graph."""

    def write(graph=None, **changes):
        lite, path = find_model("lite"), tmp_path / "changed.tflite"
        info = replace(read_info(lite), **changes)
        with zipfile.ZipFile(lite) as archive:
            own_graph = lite.read_bytes()[: archive.infolist()[0].header_offset]
        write_model(path, graph or own_graph, info, read_split(lite))
        return path

    return write
