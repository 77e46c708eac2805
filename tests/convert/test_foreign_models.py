"""Classifiers that were trained elsewhere."""

import json

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
from keras import layers
from onnx import helper, numpy_helper
from sklearn.linear_model import LogisticRegression

from convert import convert_model
from edge_runtime import Classifier
from edge_runtime.datasets import read_dataset
from edge_runtime.datasets.pixels import read_pixels, truth_of
from edge_runtime.errors import CheckFailedError, EdgeDermError
from edge_runtime.photo import prepare
from train.synthetic import draw_lesion, save_photo

SIDE, LABELS = 96, ("vasc", "mel")
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
SAID = {"labels": "Vascular lesion,melanoma", "normalise": "imagenet"}


def normalised(pixels):
    return ((np.asarray(pixels) / 255 - MEAN) / DEVIATION).astype(np.float32)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two-classes")
    for label in LABELS:
        (folder / label).mkdir()
        for seed in range(12):
            save_photo(draw_lesion(label, seed), folder / label / f"{seed}.jpg")
    return folder


@pytest.fixture(scope="module")
def model(data):
    """Random filters under a fitted dense layer, pooled inside a nested model."""
    keras.utils.set_random_seed(0)
    filters = [
        layers.Conv2D(16, 3, 4, activation="relu"),
        layers.Conv2D(16, 3, 3, activation="relu"),
    ]
    body = keras.Sequential([keras.Input((SIDE, SIDE, 3)), *filters, layers.GlobalAvgPool2D()])
    model = keras.Sequential(
        [keras.Input((SIDE, SIDE, 3)), body, layers.Dropout(0.1), layers.Dense(2, "softmax")]
    )
    samples = read_dataset(data).samples
    features = body(normalised([*read_pixels(samples, SIDE, "whole")]))
    fit = LogisticRegression(C=50).fit(features, truth_of(samples, LABELS))
    model.layers[-1].set_weights([fit.coef_.T * [-0.5, 0.5], fit.intercept_ * [-0.5, 0.5]])
    return model


def assert_answers_as(model, path, data, within):
    classifier = Classifier(path)
    assert (classifier.info.labels, classifier.info.malignant) == (LABELS, ("mel",))
    for photo in (data / "mel/3.jpg", data / "vasc/5.jpg"):
        answer, expected = classifier.predict(photo), model(normalised([prepare(photo, SIDE)]))[0]
        assert [*answer.scores.values()] == pytest.approx(np.array(expected), abs=within)
    assert classifier.predict(np.zeros((300, 300, 3), np.uint8)).triage == "unassessable"
    return classifier


def test_a_keras_classifier_is_quantised_and_has_grad_cam(model, data, tmp_path):
    model.save(tmp_path / "mine.keras")
    done = convert_model(tmp_path / "mine.keras", data=[data], out=tmp_path, **SAID)
    assert (done.path.name, done.companion.name) == ("mine-int8.tflite", "mine-companion.tflite")
    heat = assert_answers_as(model, done.path, data, 0.05).predict(data / "mel/3.jpg").class_maps
    assert heat.shape == (8, 8, 2) and np.ptp(heat) > 0


def test_a_keras_classifier_with_a_hidden_layer_has_no_grad_cam(model, data, tmp_path):
    body, _, dense = model.layers
    hidden = layers.Dense(16, "relu", kernel_initializer="identity")
    keras.Sequential([keras.Input((SIDE, SIDE, 3)), body, hidden, dense]).save(tmp_path / "a.keras")
    done = convert_model(tmp_path / "a.keras", quantize="fp16", data=[data], out=tmp_path, **SAID)
    assert (done.info.has_maps, done.companion) == (False, None)
    assert_answers_as(model, done.path, data, 0.01)


def as_tflite(model, data, path, integers=False):
    call = tf.function(lambda x: model(x), autograph=False)
    function = call.get_concrete_function(tf.TensorSpec((1, SIDE, SIDE, 3)))
    frozen = tf.Module()
    frozen.weights = [variable.value for variable in model.variables]
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], frozen)
    if integers:
        images = [*read_pixels(read_dataset(data).samples, SIDE, "whole")]
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([normalised([each])] for each in images)
        converter.inference_input_type = converter.inference_output_type = tf.uint8
    path.write_bytes(converter.convert())
    return path


@pytest.mark.parametrize(("integers", "within"), [(False, 0.001), (True, 0.1)])
def test_a_tflite_classifier_is_wrapped_as_it_is(model, data, tmp_path, integers, within):
    source = as_tflite(model, data, tmp_path / "mine.tflite", integers)
    done = convert_model(source, data=[data], out=tmp_path, **SAID)
    assert_answers_as(model, done.path, data, within)


def as_onnx(model, path):
    """As PyTorch writes one: channels first, an open batch size, and logits."""
    first, first_bias, second, second_bias, kernel, bias = model.get_weights()
    arrays = {"k1": first.transpose(3, 2, 0, 1), "k2": second.transpose(3, 2, 0, 1), "k3": kernel}
    arrays |= {"b1": first_bias, "b2": second_bias, "b3": bias}
    nodes = [
        helper.make_node("Conv", ["image", "k1", "b1"], ["c1"], strides=[4, 4]),
        helper.make_node("Relu", ["c1"], ["r1"]),
        helper.make_node("Conv", ["r1", "k2", "b2"], ["c2"], strides=[3, 3]),
        helper.make_node("Relu", ["c2"], ["r2"]),
        helper.make_node("GlobalAveragePool", ["r2"], ["mean"]),
        helper.make_node("Flatten", ["mean"], ["features"]),
        helper.make_node("Gemm", ["features", "k3", "b3"], ["logits"]),
    ]
    shapes = {"image": ["batch", 3, SIDE, SIDE], "logits": ["batch", 2]}
    ends = [[helper.make_tensor_value_info(name, 1, shape)] for name, shape in shapes.items()]
    weights = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    graph, opset = helper.make_graph(nodes, "mine", *ends, weights), helper.make_opsetid("", 13)
    onnx.save(helper.make_model(graph, ir_version=7, opset_imports=[opset]), path)
    return path


def test_an_onnx_classifier_works_in_every_command(edge_derm, model, data, tmp_path):
    options = [word for name, value in SAID.items() for word in (f"--{name}", value)]
    source = as_onnx(model, tmp_path / "mine.onnx")
    done = edge_derm("convert", source, "--data", data, *options, cwd=tmp_path)
    assert done.status == 0 and "can give no Grad-CAM" in done.out, done.err
    assert_answers_as(model, wrapped := tmp_path / "mine-wrapped.onnx", data, 0.001)

    infer = ("infer", data / "mel/3.jpg", "--model", wrapped, "--json", "--explain")
    assert "this model can give no Grad-CAM" in edge_derm(*infer, "gradcam").err
    (answer,) = edge_derm(*infer, "shap", "--shap-budget", 64, cwd=tmp_path).lines
    assert answer["top"] == "mel" and (tmp_path / answer["shap"]).is_file()
    assert "no images are left" in edge_derm("evaluate", wrapped, "--data", data).err
    edge_derm("evaluate", wrapped, "--data", data, "--include-trained", "--out", tmp_path)
    assert json.loads((tmp_path / "evaluation.json").read_text())["accuracy"] > 0.9
    quick = ("--threads", 1, "--rounds", 1, "--seconds", 0.05, "--delegate", "cpu")
    assert "Recommended" in edge_derm("benchmark", wrapped, *quick, cwd=tmp_path).out


@pytest.mark.release
@pytest.mark.parametrize("dynamo", [False, True])
def test_a_model_exported_by_pytorch_is_wrapped(model, data, tmp_path, dynamo):
    torch = pytest.importorskip("torch", reason="needs `pip install torch onnxscript`")
    nn = torch.nn
    body = (nn.Conv2d(3, 16, 3, 4), nn.ReLU(), nn.Conv2d(16, 16, 3, 3), nn.ReLU())
    twin = nn.Sequential(*body, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 2)).eval()
    for parameter, array in zip(twin.parameters(), model.get_weights(), strict=True):
        parameter.data = torch.tensor(array.transpose(3, 2, 0, 1) if array.ndim == 4 else array.T)
    torch.onnx.export(twin, (torch.zeros(1, 3, SIDE, SIDE),), tmp_path / "t.onnx", dynamo=dynamo)
    done = convert_model(tmp_path / "t.onnx", data=[data], out=tmp_path, **SAID)
    assert_answers_as(model, done.path, data, 0.001)


def test_labels_in_the_wrong_order_write_nothing(model, data, tmp_path):
    source = as_onnx(model, tmp_path / "mine.onnx")
    with pytest.raises(CheckFailedError, match=r"malignant AUC is 0\.0.*order of --labels"):
        convert_model(source, data=[data], out=tmp_path, **SAID | {"labels": "mel,vasc"})
    assert [*tmp_path.iterdir()] == [source]


@pytest.mark.parametrize(
    ("said", "message"),
    [
        ({"labels": None}, "needs --labels"),
        ({"labels": "mel,vasc,nv"}, "gives 2 values, and --labels names 3"),
        ({"labels": "mel,melanoma"}, "each of another diagnosis"),
        ({"normalise": "0.5,0.5/1"}, "--normalise 0.5,0.5/1: give imagenet"),
        ({"quantize": "int8"}, "is wrapped as it is"),
        ({"data": []}, "give --data"),
    ],
)
def test_a_wrong_description_is_explained(model, data, tmp_path, said, message):
    with pytest.raises(EdgeDermError, match=message):
        source = as_onnx(model, tmp_path / "mine.onnx")
        convert_model(source, **{"data": [data], "out": tmp_path, **SAID, **said})


@pytest.mark.parametrize("name", ["a.keras", "a.onnx", "a.tflite"])
@pytest.mark.parametrize("content", [b"", b"\x08junk", b"\x1c\0\0\0TFL3junk"])
def test_a_damaged_file_is_named(data, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(EdgeDermError, match=name):
        convert_model(tmp_path / name, data=[data], out=tmp_path, **SAID)
