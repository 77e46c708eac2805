import json
import shutil
from dataclasses import replace

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_runtime.errors import ModelError
from train.checkpoints.checkpoint import Checkpoint
from train.checkpoints.tensor_file import read_tensors, write_tensors
from train.checkpoints.weights import assign_weights, at_most_rank, changes_since, followed_by

KERNEL = "vit/mix/kernel"
CHANGES = st.lists(st.sampled_from(["whole", "adapter", "nothing"]), min_size=2, max_size=4)


def change(kind, random):
    if kind == "adapter":
        shapes = {f"{KERNEL}/down": (4, 2), f"{KERNEL}/up": (2, 3)}
    else:
        shapes = {KERNEL: (4, 3)} if kind == "whole" else {}
    return {name: random.normal(size=shape).astype("f") for name, shape in shapes.items()}


def kernel_after(*assignments):
    inner, outer = keras.Input((4,)), keras.Input((4,))
    dense = keras.layers.Dense(3, kernel_initializer="ones", name="mix")
    model = keras.Model(outer, keras.Model(inner, dense(inner), name="vit")(outer))
    for weights in assignments:
        assign_weights(model, weights)
    return dense.kernel.numpy()


def test_an_adapter_adds_its_product_to_the_kernel():
    adapter = change("adapter", np.random.default_rng(0))
    assert kernel_after(adapter) == pytest.approx(1 + np.matmul(*adapter.values()), abs=1e-6)


@given(CHANGES, st.integers(0, 99))
def test_generations_of_training_fit_in_one_set_of_weights(kinds, seed):
    random, joined = np.random.default_rng(seed), {}
    generations = [change(kind, random) for kind in kinds]
    for weights in generations:
        earlier, joined = joined, followed_by(joined, weights)
    assert kernel_after(joined) == pytest.approx(kernel_after(*generations), abs=1e-5)
    np.testing.assert_equal(changes_since(earlier, joined), generations[-1])


@given(st.integers(1, 5), st.integers(0, 99))
def test_cutting_stacked_adapters_loses_only_their_weakest_directions(rank, seed):
    random = np.random.default_rng(seed)
    stacked = followed_by(change("adapter", random), change("adapter", random))
    cut = at_most_rank(stacked, rank)
    assert len(cut[f"{KERNEL}/up"]) <= rank
    sizes = np.linalg.svd(kernel_after(stacked) - 1, compute_uv=False)
    lost = np.linalg.norm(kernel_after(cut) - kernel_after(stacked))
    assert lost == pytest.approx(np.linalg.norm(sizes[rank:]), abs=1e-4)


def test_a_model_on_top_of_a_released_one_stores_only_its_changes(tmp_path):
    released = Checkpoint.load("lite")
    weights = {**released.weights, "logits/bias": np.arange(7, dtype="f")}
    replace(released, weights=weights, probes={}).save(tmp_path / "new.safetensors", "lite")
    assert list(read_tensors(tmp_path / "new.safetensors")[0]) == ["logits/bias"]
    np.testing.assert_equal(Checkpoint.load(tmp_path / "new.safetensors").weights, weights)


def test_a_checkpoint_of_format_1_opens_whole(small_backbones, tmp_path):
    shutil.copytree(small_backbones, tmp_path / "backbones")
    (tmp_path / "backbones/resnet50.tv_in1k").rename(tmp_path / "backbones/resnet50.a1_in1k")
    run = {
        "architecture": {"model": "fm6", "backbone": "resnet50", "folded": False},
        "recipe": {"epochs": 8, "batch_size": 256, "learning_rate": 0.002, "weight_decay": 0.1}
        | {"sampling_power": 1.0, "prior_power": 0.25, "seed": 0},
        "labels": ["mel", "nv"],
        "malignant": ["mel"],
        "backbone_checksums": {},
        "trained_on": "3 images in clinic",
        "licence": "that of the training data",
    }
    split = {"method": "lesion", "seed": 0, "train": ["a"], "validation": ["b"], "test": ["c"]}
    shapes = {"logits/kernel": (4128, 2), "logits/bias": (2,)}
    for branch, channels in {"densenet": 23, "resnet": 32}.items():
        shapes[f"{branch}_separable/depthwise_kernel"] = (3, 3, channels, 1)
        shapes[f"{branch}_separable/pointwise_kernel"] = (1, 1, channels, 2048)
        for part in ("gamma", "beta", "moving_mean", "moving_variance"):
            shapes[f"{branch}_norm/{part}"] = (2048,)
    weights = {name: np.random.default_rng(0).random(shape, "f") for name, shape in shapes.items()}
    text = {"format_version": "1", "run": json.dumps(run), "split": json.dumps(split)}
    write_tensors(tmp_path / "old.safetensors", weights, {**text, "data_path": "clinic"})

    checkpoint = Checkpoint.load(tmp_path / "old.safetensors")
    assert (checkpoint.run.labels, checkpoint.run.recipe.prior_power) == (("mel", "nv"), 0.25)
    assert checkpoint.split.part_of == {"a": "train", "b": "validation", "c": "test"}
    network = checkpoint.network(tmp_path / "backbones")
    head = {v.path: v.numpy() for v in network.weights if v.path in weights}
    np.testing.assert_equal(head, weights)


def test_a_later_format_is_refused(tmp_path):
    write_tensors(tmp_path / "new.safetensors", {}, {"format_version": "4"})
    with pytest.raises(ModelError, match="format 4 needs a newer edge-derm"):
        Checkpoint.load(tmp_path / "new.safetensors")


def test_other_backbone_weights_are_refused(tuned_fm6, small_backbones, tmp_path):
    shutil.copytree(small_backbones, tmp_path / "changed")
    with (tmp_path / "changed/densenet201.tv_in1k/model.weights.h5").open("ab") as file:
        file.write(b"\0")
    with pytest.raises(ModelError, match="not the weights that the model was trained on"):
        Checkpoint.load(tuned_fm6).network(tmp_path / "changed")


@pytest.mark.parametrize("damage", [lambda b: b[:-100], lambda b: b[:-1] + bytes([b[-1] ^ 1])])
def test_a_damaged_checkpoint_is_refused(tuned_fm6, tmp_path, damage):
    path = tmp_path / "checkpoint.safetensors"
    path.write_bytes(damage((tuned_fm6 / path.name).read_bytes()))
    with pytest.raises(ModelError, match="damaged"):
        Checkpoint.load(tmp_path)
