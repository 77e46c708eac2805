"""Runs that are stopped, run out of disk, diverge or stall."""

import csv
import errno
import signal
import subprocess
import sys
from dataclasses import replace

import keras
import numpy as np
import pytest

from edge_runtime.datasets import read_dataset
from edge_runtime.errors import EdgeDermError
from edge_runtime.support import files
from train.backends import open_backend
from train.checkpoints.checkpoint import Checkpoint
from train.data.batches import Batches
from train.data.examples import Examples
from train.data.splitting import make_split
from train.fit import loop
from train.fit.history import History
from train.fit.map_cache import MapCache
from train.models.networks import logits
from train.recipes import Recipe

# The command, saving after every step, and killed as it is about to replace its third save.
KILLED_WHILE_SAVING = """
import os, signal, pathlib
from edge_runtime.cli.app import main
from train.fit import loop
loop._SECONDS_BETWEEN_SAVES, replace, saves = 0, pathlib.Path.replace, []
def replace_or_die(path, target):
    if target.name == "resnet.safetensors" and (saves.append(1) or len(saves) == 3):
        os.kill(os.getpid(), signal.SIGKILL)
    return replace(path, target)
pathlib.Path.replace = replace_or_die
main()
"""


def rows_of(folder):
    with (folder / "history.csv").open() as file:
        return [(row["stage"], row["epoch"], row["loss"]) for row in csv.DictReader(file)]


def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(
    edge_derm, train, three_classes, small_backbones, tmp_path
):
    (tmp_path / "small.toml").write_text("batch_size = 8\nrank = 2")
    call = ["train", "fm1", "--data", three_classes, "--backbones", small_backbones]
    call += ["--recipe", tmp_path / "small.toml", "--epochs", "2", "--out", tmp_path / "run"]
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, *call])
    assert killed.returncode == -signal.SIGKILL

    assert "add --resume" in edge_derm(*call).err
    resumed = edge_derm(*call, "--resume")
    assert resumed.status == 0, resumed.err
    assert "Resuming resnet after step 2" in resumed.err
    assert "densenet 1/2" not in resumed.err

    # Training must never open a test image.
    dataset = read_dataset(three_classes)
    tests = make_split(dataset, "lesion", 0).samples(dataset, "test")
    samples = [replace(s, path=tmp_path / "absent") if s in tests else s for s in dataset.samples]
    unbroken = train("fm1", dataset=replace(dataset, samples=tuple(samples)), epochs=2, rank=2)
    weights = Checkpoint.load(tmp_path / "run").weights
    for name, expected in Checkpoint.load(unbroken).weights.items():
        np.testing.assert_allclose(weights[name], expected, atol=1e-4, err_msg=name)
    assert rows_of(tmp_path / "run") == rows_of(unbroken)
    written = sorted(path.name for path in (tmp_path / "run").iterdir())
    assert written == ["checkpoint.safetensors", "curves.html", "history.csv", "split.csv"]


def test_a_run_is_resumed_only_with_its_own_settings(train, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(loop._Fitting, "run", interrupt)
    with pytest.raises(KeyboardInterrupt):
        train("fm1", out=tmp_path)
    with pytest.raises(EdgeDermError, match="began with another recipe"):
        train("fm1", out=tmp_path, dropout=0.5)


@pytest.fixture
def fit(tmp_path):
    """Fits a dense layer to two noisy classes, with five steps an epoch."""
    random = np.random.default_rng(0)
    truth = np.arange(80) % 2
    inputs = (random.normal(size=(80, 1, 1, 30)) + 0.3 * truth[:, None, None, None]).astype("f")
    train, validation = (
        Examples(inputs[rows], truth[rows], 0 * truth[rows]) for rows in (np.s_[:40], np.s_[40:])
    )

    def run(name, **settings):
        rows = keras.Input((1, 1, 30))
        recipe = Recipe(**{"epochs": 6, "batch_size": 8, "learning_rate": 0.05, **settings})
        folder = tmp_path / name / "unfinished"
        history = History(folder.parent)
        job = loop.Job(recipe, ("a", "b"), (), train, validation, open_backend(), folder, history)
        fitted = loop.fit("dense", keras.Model(rows, logits(rows, 2), name="lite"), job)
        with (folder.parent / "history.csv").open() as file:
            losses = [float(row["validation_loss"]) for row in csv.DictReader(file)]
        kernel, bias = fitted.weights["logits/kernel"], fitted.weights["logits/bias"]
        kept_loss = job.calibration(validation.inputs[:, 0, 0] @ kernel + bias).loss
        return kept_loss, losses

    return run


def test_a_stalled_run_stops_and_keeps_its_best_epoch(fit):
    kept_loss, losses = fit("run", epochs=60, patience=3)
    assert len(losses) == np.argmin(losses) + 1 + 3 < 60
    assert kept_loss == pytest.approx(min(losses), abs=1e-5)


def spoil_batches_from(first_step, monkeypatch):
    at = Batches.at

    def spoiled(batches, step):
        batch = at(batches, step)
        inputs = batch.rows.inputs * (np.nan if step >= first_step else 1)
        return batch._replace(rows=batch.rows._replace(inputs=inputs))

    monkeypatch.setattr(Batches, "at", spoiled)


def test_a_nan_loss_leaves_the_best_epoch(fit, monkeypatch, capsys):
    _, sound_losses = fit("sound", patience=6)
    spoil_batches_from(17, monkeypatch)
    kept_loss, losses = fit("spoiled", patience=6)
    assert losses == sound_losses[:3]
    assert kept_loss == pytest.approx(min(losses), abs=1e-5)
    assert "the loss became NaN in epoch 4 of dense; keeping epoch" in capsys.readouterr().err


def test_a_nan_loss_before_any_epoch_is_an_error(fit, monkeypatch):
    spoil_batches_from(2, monkeypatch)
    with pytest.raises(EdgeDermError, match="NaN in epoch 1 of dense; begin again"):
        fit("run")


def test_a_full_disk_costs_only_the_steps_since_the_last_save(fit, monkeypatch, capsys):
    unbroken = fit("unbroken")
    monkeypatch.setattr(loop, "_SECONDS_BETWEEN_SAVES", 0)
    write, saves = files.Path.write_bytes, []

    def write_until_full(path, content):
        if path.parent.name == "unfinished" and (saves.append(path) or len(saves) == 13):
            write(path, content[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(files.Path, "write_bytes", write_until_full)
    with pytest.raises(OSError, match=r"No space left on device.*dense\.safetensors"):
        fit("run")
    assert fit("run") == unbroken
    assert "Resuming dense after step 12" in capsys.readouterr().err


@pytest.mark.parametrize("bytes_kept", [0, 5, 128 * 24, 300 * 24 - 7, 300 * 24])
def test_the_cache_of_maps_carries_on_from_any_length(tmp_path, bytes_kept):
    images = np.random.default_rng(0).integers(0, 256, (300, 2, 2, 3), np.uint8)
    pixels = keras.Input((2, 2, 3))
    cache = MapCache(keras.Model(pixels, [pixels[:, :1], pixels[:, 1:]]), open_backend())
    expected = images.reshape(300, -1).astype(np.float16)
    (tmp_path / "maps").write_bytes(expected.tobytes()[:bytes_kept])
    assert np.array_equal(cache.rows(images, tmp_path / "maps"), expected)
