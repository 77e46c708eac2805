import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from edge_runtime.datasets import read_dataset
from edge_runtime.datasets.pixels import read_pixels, truth_of
from train.checkpoints.checkpoint import Checkpoint
from train.checkpoints.warm_start import drawn_back, inherited_weights
from train.checkpoints.weights import named_variables
from train.models.networks import build
from train.models.pretrained import WeightSource
from train.synthetic import draw_lesion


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
    assert files == ["checkpoint.safetensors", "curves.html", "history.csv", "split.csv"]


def test_the_released_model_learns_a_clinics_own_labels(edge_derm, synthetic_data, tmp_path):
    for label, folder in {"mel": "cáncer", "vasc": "angioma"}.items():
        (tmp_path / "data" / folder).mkdir(parents=True)
        for photo in synthetic_data.glob(f"images/*_{label}_*_0.jpg"):
            shutil.copy(photo, tmp_path / "data" / folder)
    for command in (
        "train lite --from lite --data data --malignant cáncer",
        "convert runs/lite --quantize fp16",
    ):
        done = edge_derm(*command.split(), cwd=tmp_path)
        assert done.status == 0, done.err
    draw_lesion("mel", seed=99).save(tmp_path / "new.jpg")
    (answer,) = edge_derm("infer", "new.jpg", "--model", "lite-fp16", "--json", cwd=tmp_path).lines
    assert (answer["top"], answer["triage"]) == ("cáncer", "urgent")
    assert answer["malignant_probability"] == answer["probabilities"]["cáncer"]

    tuned, released = Checkpoint.load(tmp_path / "runs/lite"), Checkpoint.load("lite")
    assert tuned.run.licence == "CC-BY-NC-4.0; that of the training data"
    learned = [key for key, part in released.split.part_of.items() if part != "test"]
    assert {tuned.split.part_of[key] for key in learned} == {"train"}

    done = edge_derm("evaluate", "lite", "--data", "data", cwd=tmp_path)
    assert done.status == 2
    assert "labels that the model does not know: angioma (10), cáncer (10)" in done.err


def test_lite_follows_its_teacher_and_not_wrong_labels(train, tuned_fm6, three_classes):
    dataset, split = read_dataset(three_classes), Checkpoint.load(tuned_fm6).split
    wrong = {"akiec": "mel", "mel": "vasc", "vasc": "akiec"}
    samples = [
        replace(s, label=wrong[s.label]) if split.part_of[s.key] == "train" else s
        for s in dataset.samples
    ]
    mislabelled = replace(dataset, samples=tuple(samples))
    settings = {"epochs": 10, "teacher_share": 1.0, "learning_rate": 1e-3}
    run = train("lite", start="lite", teacher=tuned_fm6, dataset=mislabelled, **settings)

    images = np.stack(list(read_pixels(dataset.samples, 224, "trim"))).astype(np.float32)
    answers = np.argmax(Checkpoint.load(run).network()(images), axis=1)
    assert np.mean(answers == truth_of(dataset.samples, dataset.labels)) >= 0.8


def test_a_teacher_must_know_every_label(edge_derm, three_classes):
    options = ("--data", three_classes, "--teacher", "fm6", "--map-label", "vasc=wart")
    done = edge_derm("train", "lite", *options)
    assert done.status == 2
    assert "nv, vasc, wart, and the teacher fm6 has akiec, bcc" in done.err


def test_fine_tuning_starts_from_the_columns_of_shared_labels():
    released = Checkpoint.load("lite")
    network = build(released.run.architecture, 3, WeightSource(None), restoring=True)
    kernel = inherited_weights(network, ("mel", "nv", "wart"), released)["logits/kernel"]
    assert np.array_equal(kernel[:, :2], released.weights["logits/kernel"][:, 4:6])
    assert not kernel[:, 2].any()


def test_fine_tuned_weights_are_drawn_back_but_a_new_class_is_not():
    ten = np.full(2, 10.0)
    fitted = dict.fromkeys(("logits/bias", "vit/bias", "vit/kernel/down", "vit/kernel/up"), ten)
    before = {"logits/bias": np.array([5.0, 0]), "vit/bias": np.full(2, 20.0)}
    weights = drawn_back(fitted, before, 0.6, np.array([1, 0]))
    assert [array.tolist() for array in weights.values()] == [[7, 10], [16, 16], [10, 10], [4, 4]]


def test_the_papers_recipe_changes_every_weight_at_once(train, small_backbones):
    run = train("fm6", "paper", epochs=1)
    with (run / "history.csv").open() as file:
        assert [row["stage"] for row in csv.DictReader(file)] == ["fm6"]
    checkpoint = Checkpoint.load(run)
    network = checkpoint.network(small_backbones)
    assert set(checkpoint.weights) == set(named_variables(network))
    white = np.array(network.get_layer("vit_normalise")(np.full((1, 1, 1, 3), 255.0)))
    assert white.ravel() == pytest.approx([1, 1, 1])


def test_a_finished_run_is_never_overwritten(edge_derm, lite_run, synthetic_data):
    done = edge_derm("train", "lite", "--data", synthetic_data, "--out", lite_run)
    assert done.status == 2
    assert "already holds a finished run" in done.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--malignant", "scc"], "--malignant: no label 'scc'"),
        (["--backbone", "resnet50"], "lite takes"),
        (["--from", "fm6"], "lite cannot start from fm6"),
        (["--teacher", "nowhere"], "nowhere: no such checkpoint"),
        (["--recipe", "nowhere.toml"], "nowhere.toml: no such recipe"),
        (["--backbones", "nowhere"], "expected config.json and model.safetensors"),
    ],
)
def test_a_wrong_call_is_explained(edge_derm, synthetic_data, options, message):
    done = edge_derm("train", "lite", "--data", synthetic_data, *options)
    assert done.status == 2
    assert message in done.err


def test_plus_learns_both_photo_types_from_several_data_sets(
    edge_derm, three_classes, synthetic_data, tmp_path
):
    (phone := tmp_path / "phone").mkdir()
    rows = ["image,diagnosis,image_type"]
    for label, name in (("mel", "Melanoma"), ("nv", "benign")):
        for photo in sorted(synthetic_data.glob(f"images/*_{label}_*_0.jpg"))[:4]:
            (phone / photo.name).write_bytes(photo.read_bytes() + b"another file")
            rows.append(f"{photo.name},{name},clinical: close-up")
    (phone / "labels.csv").write_text("\n".join(rows))
    (recipe := tmp_path / "quick.toml").write_text(
        "batch_size = 8\nsmall_share = 1\nrank = 2\nfrozen_stages = 3"
    )
    data = ("--data", three_classes, "--data", phone)
    done = edge_derm("train", "plus", *data, "--recipe", recipe, "--epochs", 4, cwd=tmp_path)
    assert done.status == 0, done.err
    assert [line.split()[1] for line in done.err.splitlines() if "  loss " in line] == [
        "3/4",
        "4/4",
    ]
    checkpoint = Checkpoint.load(tmp_path / "runs/plus")
    assert (checkpoint.run.labels, checkpoint.run.framing) == (("akiec", "mel", "vasc"), "trim")
    assert checkpoint.run.photo_types == ("close_up", "dermoscopy")
    assert checkpoint.data_paths == (three_classes, phone)
    done = edge_derm(
        "evaluate", "runs/plus", *data, "--include-trained", "--out", ".", cwd=tmp_path
    )
    by_set = json.loads((tmp_path / "evaluation.json").read_text())["by"]["data_set"]
    assert (
        by_set["phone, close_up"]["malignant_images"]
        == 4
        == by_set["phone, close_up"]["images"] / 2
    )
    assert by_set[three_classes.name]["accuracy"]["value"] >= 0.85
