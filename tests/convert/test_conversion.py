import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from convert import convert_model, pipeline
from convert.export import export
from convert.graph import Graph
from convert.graph.delegation import delegation_of
from convert.graph.running import load
from convert.pipeline import convert_checkpoint
from convert.quantise import forms
from convert.quantise.drift import remove_drift
from convert.quantise.recipes import NOISE_BUDGETS
from convert.record import Record, record_path
from edge_runtime import Classifier, ModelError
from edge_runtime.companion import open_companion
from edge_runtime.datasets import read_dataset
from edge_runtime.errors import CheckFailedError
from edge_runtime.model_file import read_split
from edge_runtime.photo import prepare
from train.checkpoints.checkpoint import Checkpoint


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(forms, "SENSITIVITY_IMAGES", 4)


@pytest.fixture(scope="module")
def dataset(synthetic_data):
    return read_dataset(synthetic_data)


@pytest.fixture(scope="module")
def small_fm6(fm6_run, small_backbones):
    checkpoint = Checkpoint.load(fm6_run)
    return checkpoint, export(checkpoint, small_backbones)


def exported_as(monkeypatch, graph):
    monkeypatch.setattr(pipeline, "export", lambda *_: graph.copy())


def test_the_packaged_lite_is_one_xnnpack_partition_of_int8_weights(classifier, lite_graph):
    delegation = delegation_of(classifier.path)
    assert (delegation.partitions, delegation.left_out) == (1, ["CAST"])
    assert classifier.path.stat().st_size < 0.33 * len(lite_graph.to_bytes())


def test_replaying_lite_gives_the_packaged_model(edge_derm, classifier, example, tmp_path):
    done = edge_derm("convert", "lite", "--quantize", "int8", "--out", tmp_path)
    assert (done.status, done.err) == (0, "Building lite\nConverting it\nQuantising\n")
    rebuilt = Classifier(tmp_path / "lite-int8.tflite")
    assert replace(rebuilt.info, self_test=None) == replace(classifier.info, self_test=None)
    assert open_companion(rebuilt).path == tmp_path / "lite-companion.tflite"
    expected = classifier.predict(example).probabilities
    assert rebuilt.predict(example).probabilities == pytest.approx(expected, abs=0.02)
    for row in ("int8, dynamic", "size", "latency", "on XNNPACK", "accuracy", "same top class"):
        assert f"\n{row}  " in done.out


@pytest.mark.parametrize(("form", "bytes_a_weight"), [("dynamic", 1), ("fp16", 2), ("none", 4)])
def test_other_forms_keep_the_answer_and_claim_no_unmeasured_score(
    released_lite, lite_graph, example, tmp_path, monkeypatch, form, bytes_a_weight
):
    exported_as(monkeypatch, lite_graph)
    path = tmp_path / "m.tflite"
    convert_checkpoint(released_lite, form, Record.load(record_path("lite")), path)
    float_size = len(lite_graph.to_bytes())
    assert path.stat().st_size == pytest.approx(float_size * bytes_a_weight / 4, rel=0.3)
    model, expected = Classifier(path), load(lite_graph).run(prepare(example, 224))
    found = [*model.predict(example).probabilities.values()]
    assert found == pytest.approx(expected.probabilities, abs=0.05)
    assert model.info.measured is None
    assert delegation_of(path).partitions == 1


def test_a_replay_with_wrong_weights_writes_nothing(released_lite, tmp_path):
    kernel = released_lite.weights["logits/kernel"] * 1.05
    wrong = replace(released_lite, weights=released_lite.weights | {"logits/kernel": kernel})
    with pytest.raises(CheckFailedError, match="does not give the released outputs"):
        convert_checkpoint(wrong, "int8", Record.load(record_path("lite")), tmp_path / "m.tflite")
    assert list(tmp_path.iterdir()) == []


def test_a_damaged_record_is_named(tmp_path):
    Record.load(record_path("lite")).save(path := tmp_path / "r.json")
    arrays = path.with_suffix(".npz")
    arrays.write_bytes(arrays.read_bytes()[:-100])
    with pytest.raises(ModelError, match=r"r\.json: the conversion record is damaged"):
        Record.load(path)


def test_a_trained_fm6_converts_and_runs(
    edge_derm, fm6_run, small_backbones, synthetic_data, tmp_path
):
    done = edge_derm("convert", fm6_run, "--backbones", small_backbones, cwd=tmp_path)
    assert done.status == 0, done.err
    model = Classifier(tmp_path / "small-fm6-int8.tflite")
    assert model.info.thresholds.routine_below is None, "too few cancers to fit it"
    photo = synthetic_data / "images/synthetic_vasc_001_0.jpg"
    options = ("--model", model.path, "--explain", "gradcam", "--json")
    (answer,) = edge_derm("infer", photo, *options, cwd=tmp_path).lines
    shares, logits = answer["explanation"]["branches"], model.predict(photo).class_maps.mean((0, 1))
    assert list(shares) == ["densenet", "resnet", "vit"]
    lead = logits[model.info.labels.index(answer["top"])] - logits.mean()
    assert sum(shares.values()) == pytest.approx(lead, abs=1e-3)
    assert Image.open(tmp_path / answer["gradcam"]).height > 700
    assert read_split(model.path) == Checkpoint.load(fm6_run).split
    assert "resnet/stack1_block0" in model.info.plan
    options = ("--data", synthetic_data, "--part", "validation")
    scored = edge_derm("evaluate", model.path, *options).out.split()
    assert scored[scored.index("accuracy") + 1] == f"{model.info.measured['accuracy']:.3f}"


def test_conversion_never_opens_a_test_image(small_fm6, dataset, tmp_path, monkeypatch, quick):
    checkpoint, graph = small_fm6
    exported_as(monkeypatch, graph)
    hidden = checkpoint.split.samples(dataset, "test")
    samples = [replace(s, path=tmp_path / "gone") if s in hidden else s for s in dataset.samples]
    record, _ = convert_checkpoint(
        checkpoint, "dynamic", replace(dataset, samples=tuple(samples)), tmp_path / "m.tflite"
    )
    assert record.measured["images"] == len(checkpoint.split.samples(dataset, "validation"))


def test_a_plan_that_fails_the_gate_is_followed_by_a_more_precise_one(
    lite_run, dataset, tmp_path, monkeypatch, quick
):
    plans = []

    def recording(*arguments):
        for built in forms.build_from_images(*arguments):
            plans.append(list(built.record.plans["int8"].values()))
            yield built

    monkeypatch.setattr(pipeline, "build_from_images", recording)
    monkeypatch.setattr(pipeline, "NOISE_BUDGETS", (100, 100, 0))
    monkeypatch.setattr(pipeline.gate, "failures", lambda *_: ["noisy"] * (len(plans) == 1))
    convert_checkpoint(Checkpoint.load(lite_run), "int8", dataset, tmp_path / "m.tflite")
    failed, passed = plans
    assert failed.count("static") > passed.count("static")
    assert list(Classifier(tmp_path / "m.tflite").info.plan.values()) == passed
    shutil.copy(Classifier("lite-companion").path, tmp_path / "m-companion.tflite")
    with pytest.raises(ModelError, match=r"comes from other weights than m\.tflite"):
        open_companion(Classifier(tmp_path / "m.tflite"))


def test_a_model_that_int8_ruins_is_not_written_and_the_layer_is_named(
    lite_run, dataset, tmp_path, quick
):
    # Two equal channels, read with huge weights that cancel. Float is unharmed, but in int8 the
    # layer's other weights round to zero.
    checkpoint = Checkpoint.load(lite_run)
    weights = {name: array.astype(np.float32) for name, array in checkpoint.weights.items()}
    for name, array in weights.items():
        if name.startswith(("blocks.4.0.conv_pw/", "blocks.4.0.bn1/", "blocks.4.0.conv_dw/")):
            channels = array[..., 0] if "conv_dw" in name else array
            channels[..., 1] = channels[..., 0]
        elif name.startswith(("blocks.4.0.bn2/", "blocks.4.0.se.conv_expand/")):
            array[..., 1] = array[..., 0]
    kernel = weights["blocks.4.0.conv_pwl/kernel"]
    kernel[:, :, :2] += 100 * np.abs(kernel).max() * np.array([[1], [-1]], np.float32)
    broken = replace(checkpoint, weights=weights)

    (path := tmp_path / "m.tflite").write_text("the earlier file")
    blamed = r"not written: .*top class.* comes from mobilenet_v3_large/blocks\.4\.0:conv_pwl"
    with pytest.raises(CheckFailedError, match=blamed):
        convert_checkpoint(broken, "int8", dataset, path)
    assert path.read_text() == "the earlier file"
    assert list(tmp_path.iterdir()) == [path]


def test_integer_only_is_int8_from_the_pixels_to_the_last_map(small_fm6, images, quick):
    _, graph = small_fm6
    (built,) = forms.build_from_images(graph, "integer", images, NOISE_BUDGETS)
    result = Graph.from_bytes(built.content)
    in_float = [o.kind for o in result.operators if o.output.dtype == "float32"]
    assert sorted(in_float) == ["ADD", "CONV_2D", "DEQUANTIZE", "MEAN", "MEAN", "SOFTMAX"]
    assert (result.image.dtype, result.operators[0].kind) == ("uint8", "QUANTIZE")
    exact, rounded = (load(each).run(images[0]).features for each in (graph, built.content))
    assert np.corrcoef(exact, rounded)[0, 1] > 0.9


def test_integer_only_names_the_block_that_prevents_it(lite_graph, images, quick):
    graph = lite_graph.copy()
    swish = next(o for o in graph.operators if o.output.name.endswith("blocks.3.1:bn1.act"))
    swish.kind, swish.options = "RELU6", None  # The quantiser has no int8 form of it.
    with pytest.raises(CheckFailedError, match=r"blocks\.3\.1 prevents --integer-only"):
        next(forms.build_from_images(graph, "integer", images, NOISE_BUDGETS))


def test_fm6_fast_is_held_to_its_teacher(small_fm6, fm6_run, dataset, tmp_path, monkeypatch):
    teacher, graph = small_fm6
    remove_drift(other := graph.copy(), [0, 0, 0, -9, 0, 0, 0])
    architecture = replace(teacher.run.architecture, model="fm6-fast")
    student = replace(
        teacher, run=replace(teacher.run, architecture=architecture, teachers=(fm6_run,))
    )

    exported_as(monkeypatch, graph)
    assert convert_checkpoint(student, "none", dataset, tmp_path / "m.tflite").record.measured
    monkeypatch.setattr(pipeline, "export", lambda c, _: other if c is student else graph)
    with pytest.raises(CheckFailedError, match=r"agrees with float.*Float here is the teacher"):
        convert_checkpoint(student, "none", dataset, tmp_path / "m.tflite")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--integer-only", "--quantize", "fp16"), "goes with --quantize int8"),
        (("--noise-budget", "nan"), "must be a number"),
        (("--noise-budget", "1", "--quantize", "none"), "int8 and dynamic forms only"),
        (("--noise-budget", "1"), "give --data"),
        (("--out-of-scope", "nowhere"), "nowhere: No such file"),
        (("--format", "web", "--quantize", "fp16"), "takes a finished .tflite file"),
    ],
)
def test_a_wrong_call_is_explained(edge_derm, options, message):
    done = edge_derm("convert", "lite", *options)
    assert done.status == 2
    assert message in done.err


def test_only_lite_has_an_integer_form_on_record(edge_derm):
    done = edge_derm("convert", "plus", "--integer-only")
    assert (done.status, "give --data" in done.err) == (2, True)


def test_other_data_is_refused(edge_derm, synthetic_data):
    done = edge_derm("convert", "lite", "--data", synthetic_data)
    assert done.status == 2
    assert "holds none of the checkpoint's train images" in done.err


def test_plus_is_rebuilt_without_data_and_its_companion_is_then_found(
    example, tmp_path, monkeypatch
):
    monkeypatch.setenv("EDGE_DERM_HOME", str(tmp_path / "store"))
    converted = convert_model("plus", out=tmp_path)
    assert (converted.companion, converted.is_replay) == (tmp_path / "plus-companion.tflite", True)
    assert delegation_of(converted.path).partitions == 1
    shipped, rebuilt = Classifier(), Classifier(converted.path)
    assert rebuilt.info.close_ups == shipped.info.close_ups
    answer = shipped.predict(example)
    assert rebuilt.predict(example).scores == pytest.approx(answer.scores, abs=0.01)
    exact = open_companion(shipped).predict(example).class_maps
    assert np.corrcoef(exact.ravel(), answer.class_maps.ravel())[0, 1] > 0.99
