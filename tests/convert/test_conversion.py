from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from convert import conversion
from convert.conversion import convert_checkpoint
from convert.drift import without_drift
from convert.folding import folded
from convert.graph import float_graph
from convert.ranges import calibration_sample, measure_ranges
from convert.record import Record, record_path
from edge_runtime import Classifier
from edge_runtime.datasets import read_dataset
from edge_runtime.engine import Engine
from edge_runtime.errors import CheckFailedError
from edge_runtime.metrics import softmax
from edge_runtime.model_file import read_split
from edge_runtime.photo import prepare
from train.checkpoint import Checkpoint


@pytest.fixture(scope="module")
def released_lite():
    return Checkpoint.load("lite")


@pytest.fixture(scope="module")
def lite_graph(released_lite):
    return float_graph(released_lite.network())


def assert_same_as_keras(graph, network, example):
    pixels = prepare(example, 224)
    outputs = Engine(graph, threads=1).run(pixels)
    layers = [network.get_layer("average").input, network.get_layer("logits").output]
    with tf.GradientTape() as tape:
        tape.watch(inputs := tf.constant(pixels[None], tf.float32))
        last_map, logits = keras.Model(network.input, layers)(inputs)
        melanoma = logits[0, 4]
    weights = tf.reduce_sum(tape.gradient(melanoma, last_map), (0, 1, 2)).numpy()
    assert outputs.probabilities == pytest.approx(tf.nn.softmax(logits[0]).numpy(), abs=1e-3)
    assert outputs.class_maps[..., 4] == pytest.approx(last_map[0].numpy() @ weights, abs=1e-2)


def test_lites_graph_gives_keras_probabilities_and_gradcam(lite_graph, released_lite, example):
    assert_same_as_keras(lite_graph, released_lite.network(), example)


def test_folding_fm6_changes_neither_probabilities_nor_gradcam(fm6_run, small_backbones, example):
    checkpoint = Checkpoint.load(fm6_run)
    graph = float_graph(folded(checkpoint).network(small_backbones))
    assert_same_as_keras(graph, checkpoint.network(small_backbones), example)


def test_the_packaged_lite_is_one_xnnpack_partition_of_int8_weights(classifier, lite_graph):
    interpreter = Interpreter(str(classifier.path))
    interpreter.allocate_tensors()
    operators = interpreter._get_ops_details()
    assert [operator["op_name"] for operator in operators].count("DELEGATE") == 1
    assert classifier.path.stat().st_size < 0.31 * len(lite_graph)


def test_replaying_lite_gives_the_packaged_model(edge_derm, classifier, example, tmp_path):
    done = edge_derm("convert", "lite", "--quantize", "int8", "--out", tmp_path)
    assert (done.status, done.err) == (0, "Building the network\nConverting it\n")
    rebuilt = Classifier(tmp_path / "lite-int8.tflite")
    assert rebuilt.info == classifier.info
    expected = classifier.predict(example).probabilities
    assert rebuilt.predict(example).probabilities == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("form", "bytes_a_weight"), [("dynamic", 1), ("fp16", 2), ("none", 4)])
def test_other_forms_keep_the_answer_and_claim_no_unmeasured_score(
    released_lite, lite_graph, example, tmp_path, monkeypatch, form, bytes_a_weight
):
    monkeypatch.setattr(conversion, "_float_graph", lambda *_: lite_graph)
    path = tmp_path / "m.tflite"
    convert_checkpoint(released_lite, form, Record.load(record_path("lite")), path)
    assert path.stat().st_size == pytest.approx(len(lite_graph) * bytes_a_weight / 4, rel=0.3)
    model, expected = Classifier(path), Engine(lite_graph, 1).run(prepare(example, 224))
    found = [*model.predict(example).probabilities.values()]
    assert found == pytest.approx(expected.probabilities, abs=0.05)
    assert model.info.measured is None


def test_a_replay_with_wrong_weights_writes_nothing(released_lite, tmp_path):
    kernel = released_lite.weights["logits/kernel"] * 1.05
    wrong = replace(released_lite, weights=released_lite.weights | {"logits/kernel": kernel})
    with pytest.raises(CheckFailedError, match="does not give the released outputs"):
        convert_checkpoint(wrong, "int8", Record.load(record_path("lite")), tmp_path / "m.tflite")
    assert list(tmp_path.iterdir()) == []


def test_stored_ranges_are_refused_for_another_graph(lite_graph):
    with pytest.raises(CheckFailedError, match="belongs to another graph"):
        replace(Record.load(record_path("lite")).ranges, graph_digest="another").for_quantizer(
            lite_graph
        )


def test_calibration_ignores_the_order_of_images(lite_graph, synthetic_data):
    images = [prepare(sample.path, 224) for sample in read_dataset(synthetic_data).samples[:9]]
    assert measure_ranges(lite_graph, images) == measure_ranges(lite_graph, images[::-1])


def test_calibration_draws_evenly_from_the_classes(real_data, released_lite):
    train = released_lite.split.samples(read_dataset(real_data / "ham10000"), "train")
    drawn = [sample.label for sample in calibration_sample(train, seed=0)]
    assert [drawn.count(label) for label in released_lite.run.labels] == [30] * 7


def test_a_trained_fm6_converts_and_runs(
    edge_derm, fm6_run, small_backbones, synthetic_data, tmp_path
):
    done = edge_derm("convert", fm6_run, "--backbones", small_backbones, cwd=tmp_path)
    assert done.status == 0, done.err
    model = Classifier(tmp_path / "small-fm6-int8.tflite")
    assert read_split(model.path) == Checkpoint.load(fm6_run).split
    options = ("--data", synthetic_data, "--part", "validation")
    scored = edge_derm("evaluate", model.path, *options).out.split()
    assert scored[2:4] == ["accuracy", f"{model.info.measured['accuracy']:.3f}"]


def test_conversion_never_opens_a_test_image(lite_run, synthetic_data, tmp_path):
    checkpoint, dataset = Checkpoint.load(lite_run), read_dataset(synthetic_data)
    hidden = checkpoint.split.samples(dataset, "test")
    samples = [replace(s, path=tmp_path / "gone") if s in hidden else s for s in dataset.samples]
    record = convert_checkpoint(
        checkpoint, "int8", replace(dataset, samples=tuple(samples)), tmp_path / "m.tflite"
    )
    assert record.measured["images"] == len(checkpoint.split.samples(dataset, "validation"))
    assert record.measured["agreement"] >= 0.85


@pytest.mark.parametrize(
    ("size", "cause"), [(5e3, "validation accuracy fell"), (1e6, "LiteRT cannot run the result")]
)
def test_a_model_that_int8_ruins_is_not_written(lite_run, synthetic_data, tmp_path, size, cause):
    # One early channel made huge, and ignored: float is unharmed, a shared range is not.
    checkpoint = Checkpoint.load(lite_run)
    weights = {name: array.copy() for name, array in checkpoint.weights.items()}
    weights["blocks.1.0.bn1/beta"][0] = size
    weights["blocks.1.0.conv_dw/kernel"][:, :, 0] = 0
    (path := tmp_path / "m.tflite").write_text("the earlier file")
    with pytest.raises(CheckFailedError, match=f"not written: {cause}"):
        broken = replace(checkpoint, weights=weights)
        convert_checkpoint(broken, "int8", read_dataset(synthetic_data), path)
    assert path.read_text() == "the earlier file"


def test_other_data_is_refused(edge_derm, synthetic_data):
    done = edge_derm("convert", "lite", "--data", synthetic_data)
    assert done.status == 2
    assert "holds none of the checkpoint's train images" in done.err


def test_drift_comes_out_of_the_logits(released_lite, lite_graph, example):
    drift, pixels = [0.5, 0, 0, 0, -1, 0, 0], prepare(example, 224)
    corrected = without_drift(lite_graph, released_lite.weights["logits/bias"], drift)
    before, after = (Engine(g, 1).run(pixels).probabilities for g in (lite_graph, corrected))
    assert after == pytest.approx(softmax(np.log(before) - drift), abs=1e-5)
