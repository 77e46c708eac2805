"""Every back end, precision and cluster must learn what one CPU in float32 learns."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from edge_runtime.errors import EdgeDermError
from train.backends import gpu_policy
from train.checkpoints.checkpoint import Checkpoint
from train.cluster import read_cluster

SCRIPT = Path(__file__).with_name("fit_on_devices.py")


def start(command, **variables):
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "", **variables}
    return subprocess.Popen(list(map(str, command)), env=environment, stderr=subprocess.PIPE)


def finish(*processes):
    try:
        for process in processes:
            _, errors = process.communicate(timeout=300)
            assert process.returncode == 0, errors.decode()
    finally:
        for process in processes:
            process.kill()


def fit(folder, cpus=1, policy="float32", backend="tensorflow", **variables):
    return start([sys.executable, SCRIPT, folder, cpus, policy], KERAS_BACKEND=backend, **variables)


def two_workers():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        addresses = [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]
    return [
        json.dumps({"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}})
        for index in range(2)
    ]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("one-cpu")
    finish(fit(folder))
    logits = np.load(folder / "0.npz")["logits"]
    assert logits.argmax(1).tolist() == [0, 1] * 8
    return logits


@pytest.mark.parametrize(
    ("options", "replicas", "dtype", "tolerance"),
    [
        ({"cpus": 2}, 2, "float32", 1e-3),
        ({"backend": "jax"}, 1, "float32", 1e-3),
        ({"policy": "mixed_bfloat16"}, 1, "bfloat16", 0.1),
        ({"policy": "mixed_float16"}, 1, "float16", 0.1),
    ],
)
def test_other_devices_learn_the_same(expected, tmp_path, options, replicas, dtype, tolerance):
    finish(fit(tmp_path, **options))
    result = np.load(tmp_path / "0.npz")
    assert (result["replicas"], result["dtype"]) == (replicas, dtype)
    assert result["logits"] == pytest.approx(expected, abs=tolerance)


def test_two_workers_learn_the_same(expected, tmp_path):
    finish(*(fit(tmp_path, TF_CONFIG=config) for config in two_workers()))
    for worker in range(2):
        result = np.load(tmp_path / f"{worker}.npz")
        assert result["replicas"] == 2
        assert result["logits"] == pytest.approx(expected, abs=1e-3)


def test_two_workers_write_one_run(three_classes, small_backbones, tmp_path):
    command = [Path(sys.executable).with_name("edge-derm"), "train", "fm2", "--epochs", 1]
    command += ["--data", three_classes, "--backbones", small_backbones, "--out", tmp_path]
    finish(*(start(command, TF_CONFIG=config) for config in two_workers()))
    written = sorted(path.name for path in tmp_path.iterdir())
    assert written == ["checkpoint.safetensors", "curves.html", "history.csv", "split.csv"]
    stages = [line.split(",")[-1] for line in (tmp_path / "history.csv").read_text().split()]
    assert stages == ["stage", "densenet", "resnet", "head", "head", "head"]
    assert np.abs(Checkpoint.load(tmp_path).weights["logits/kernel"]).max() > 0


@pytest.mark.parametrize(
    "config",
    [
        "{",
        "[]",
        '{"cluster": {"worker": ["a:1"]}, "task": {"type": "worker", "index": 1}}',
        '{"cluster": {"chief": ["a:1"], "worker": ["b:1"]}, "task": {"type": "chief", "index": 0}}',
    ],
)
def test_a_cluster_that_cannot_work_is_refused(monkeypatch, config):
    monkeypatch.setenv("TF_CONFIG", config)
    with pytest.raises(EdgeDermError, match="TF_CONFIG: expected"):
        read_cluster()


def test_each_generation_of_gpu_gets_its_precision():
    policies = [gpu_policy(generation) for generation in (6, 7, 8, 9)]
    assert policies == ["float32", "mixed_float16", "mixed_bfloat16", "mixed_bfloat16"]
