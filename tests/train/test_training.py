import csv
import json
import shutil
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

from edge_runtime.datasets import read_dataset
from edge_runtime.errors import EdgeDermError, ModelError
from edge_runtime.photo import prepare
from train import fitting, fusion_head
from train.checkpoint import Checkpoint, assign_weights
from train.synthetic import draw_lesion
from train.training import train_model


def evaluation(edge_derm, model, data, out, *options):
    done = edge_derm("evaluate", model, "--data", data, "--out", out, *options)
    assert done.status == 0, done.err
    return json.loads((out / "evaluation.json").read_text())


def test_lite_learns_and_is_scored_on_its_stored_test_part(
    edge_derm, lite_run, synthetic_data, tmp_path
):
    report = evaluation(edge_derm, lite_run, synthetic_data, tmp_path)
    with (lite_run / "split.csv").open() as file:
        assert report["images"] == sum(row["part"] == "test" for row in csv.DictReader(file))
    assert report["accuracy"] >= 0.7
    files = sorted(path.name for path in lite_run.iterdir())
    assert files == ["checkpoint.safetensors", "history.csv", "split.csv"]


def test_fm6_learns(edge_derm, fm6_run, synthetic_data, small_backbones, tmp_path):
    report = evaluation(
        edge_derm, fm6_run, synthetic_data, tmp_path, "--backbones", small_backbones
    )
    assert report["accuracy"] >= 0.5


def test_fm6_has_the_papers_shapes(fm6_run, small_backbones):
    network = Checkpoint.load(fm6_run).network(small_backbones)
    assert network.get_layer("vit_map").output.shape == (None, 14, 14, 32)
    fused = [branch.shape[1:] for branch in network.get_layer("fusion").input]
    assert fused == [(7, 7, 2048), (7, 7, 2048), (7, 7, 32)]


def test_the_head_on_cached_features_is_the_whole_network(
    fm6_run, small_backbones, synthetic_data, tmp_path, monkeypatch
):
    monkeypatch.setattr(fusion_head, "bfloat16_where_native", nullcontext)
    checkpoint = Checkpoint.load(fm6_run)
    network = checkpoint.network(small_backbones)
    images = np.stack([prepare(s.path, 224) for s in read_dataset(synthetic_data).samples[:6]])
    features = fusion_head.cached_features(network, images, tmp_path)
    head = fusion_head.head_on_features(network, features)
    assign_weights(head, checkpoint.weights)
    assert np.array(head(features)) == pytest.approx(np.array(network(images)), abs=0.01)


def test_a_resumed_run_ends_where_an_unbroken_one_does(
    lite_run, synthetic_data, tmp_path, monkeypatch
):
    earlier, dataset = Checkpoint.load(lite_run), read_dataset(synthetic_data)
    run = replace(earlier.run, recipe=replace(earlier.run.recipe, epochs=2, batch_size=16))
    # Training must never open a test image.
    samples = [
        replace(s, path=tmp_path / "unreadable") if earlier.split.part_of[s.key] == "test" else s
        for s in dataset.samples
    ]
    dataset = replace(dataset, samples=tuple(samples))
    unbroken = train_model(run, dataset, earlier.split, tmp_path / "unbroken")

    save, steps_saved = fitting._save, []

    def save_and_stop_once(path, state, progress):
        save(path, state, progress)
        steps_saved.append(progress.step)
        if steps_saved == [1, 2, 3, 4]:
            raise KeyboardInterrupt

    monkeypatch.setattr(fitting, "_SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(fitting, "_save", save_and_stop_once)
    with pytest.raises(KeyboardInterrupt):
        train_model(run, dataset, earlier.split, tmp_path / "broken")
    other_seed = replace(run, recipe=replace(run.recipe, seed=1))
    with pytest.raises(EdgeDermError, match="began with another recipe"):
        train_model(other_seed, dataset, earlier.split, tmp_path / "broken")
    resumed = train_model(run, dataset, earlier.split, tmp_path / "broken")

    assert steps_saved == list(range(1, len(steps_saved) + 1))
    for name, weights in unbroken.weights.items():
        assert resumed.weights[name] == pytest.approx(weights, abs=1e-4), name


def test_a_clinics_own_labels_reach_the_device(edge_derm, synthetic_data, tmp_path):
    for label, folder in {"mel": "cáncer", "vasc": "angioma"}.items():
        (tmp_path / "data" / folder).mkdir(parents=True)
        for photo in synthetic_data.glob(f"images/*_{label}_*_0.jpg"):
            shutil.copy(photo, tmp_path / "data" / folder)
    for command in (
        "train lite --data data --epochs 40 --malignant cáncer",
        "convert runs/lite --quantize fp16",
    ):
        done = edge_derm(*command.split(), cwd=tmp_path)
        assert done.status == 0, done.err
    draw_lesion("mel", seed=99).save(tmp_path / "new.jpg")
    (answer,) = edge_derm("infer", "new.jpg", "--model", "lite-fp16", "--json", cwd=tmp_path).lines
    assert (answer["top"], answer["triage"]) == ("cáncer", "urgent")
    assert answer["malignant_probability"] == answer["probabilities"]["cáncer"]

    done = edge_derm("evaluate", "lite", "--data", "data", cwd=tmp_path)
    assert done.status == 2
    assert "labels that the model does not know: angioma (10), cáncer (10)" in done.err


def test_a_finished_run_is_never_overwritten(edge_derm, lite_run, synthetic_data):
    done = edge_derm("train", "lite", "--data", synthetic_data, "--out", lite_run)
    assert done.status == 2
    assert "already holds a finished run" in done.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--malignant", "scc"], "--malignant: no label 'scc'"),
        (["--backbone", "resnet50"], "lite takes"),
        (["--backbones", "nowhere"], "expected config.json and model.safetensors"),
    ],
)
def test_a_wrong_call_is_explained(edge_derm, synthetic_data, options, message):
    done = edge_derm("train", "lite", "--data", synthetic_data, *options)
    assert done.status == 2
    assert message in done.err


def test_other_backbone_weights_are_refused(fm6_run, small_backbones, tmp_path):
    shutil.copytree(small_backbones, tmp_path / "changed")
    with (tmp_path / "changed/densenet201.tv_in1k/model.weights.h5").open("ab") as file:
        file.write(b"\0")
    with pytest.raises(ModelError, match="not the weights that the model was trained on"):
        Checkpoint.load(fm6_run).network(tmp_path / "changed")


@pytest.mark.parametrize("damage", [lambda b: b[:-100], lambda b: b[:-1] + bytes([b[-1] ^ 1])])
def test_a_damaged_checkpoint_is_refused(lite_run, tmp_path, damage):
    path = tmp_path / "checkpoint.safetensors"
    path.write_bytes(damage((lite_run / path.name).read_bytes()))
    with pytest.raises(ModelError, match="damaged"):
        Checkpoint.load(tmp_path)
