"""Every rewrite is exact: the graph gives what the checkpoint's Keras network gives."""

from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf

from convert.export import converted
from convert.export.folding import folded
from convert.export.graph_rewrites import REWRITES, rewrite_graph
from convert.graph import Graph
from convert.graph.blocks import GLUE, block_of, blocks, name_blocks
from convert.graph.delegation import delegation_of
from convert.graph.running import load
from convert.quantise.calibration import calibrate
from convert.quantise.planning import uniform_plan
from convert.quantise.quantiser import by_operator, quantise
from convert.quantise.simulation import constants_of, evaluate
from train.checkpoints.checkpoint import Checkpoint
from train.checkpoints.weights import named_variables
from train.models.networks import logits


@pytest.fixture(scope="module")
def fm6(fm6_run, small_backbones):
    """With normalisations that scale, shift and change sign, and biases, as after fine-tuning."""
    checkpoint, random = Checkpoint.load(fm6_run), np.random.default_rng(0)
    changed = {
        name: variable.numpy() + random.normal(0, 0.5, variable.shape).astype(np.float32)
        for name, variable in named_variables(checkpoint.network(small_backbones)).items()
        if name.startswith(("densenet/", "resnet/", "vit/"))
        and name.endswith(("gamma", "beta", "bias"))
    }
    return replace(checkpoint, weights=checkpoint.weights | changed)


@pytest.fixture(scope="module")
def expected(fm6, small_backbones, images):
    return keras_answer(fm6.network(small_backbones), images[0])


@pytest.fixture(scope="module")
def plain_graph(fm6, small_backbones):
    """After the folding and the layers' rewrites, and before the graph's."""
    graph = Graph.from_bytes(converted(folded(fm6).network(small_backbones), 224))
    name_blocks(graph)
    return graph


@pytest.fixture(scope="module")
def calibrated(plain_graph, images):
    rewrite_graph(graph := plain_graph.copy())
    return calibrate(graph, images).applied_to(graph)


def keras_answer(network, pixels):
    """The logits, and melanoma's Grad-CAM from real gradients."""
    layers = [network.get_layer("average").input, network.get_layer("logits").output]
    with tf.GradientTape() as tape:
        tape.watch(inputs := tf.constant(pixels[None], tf.float32))
        last_map, scores = keras.Model(network.input, layers)(inputs)
        melanoma = scores[0, 4]
    weights = tf.reduce_sum(tape.gradient(melanoma, last_map), (0, 1, 2)).numpy()
    return scores[0], last_map[0].numpy() @ weights


def assert_gives(graph, pixels, expected):
    (scores, gradcam), outputs = expected, load(graph).run(pixels)
    assert outputs.probabilities == pytest.approx(tf.nn.softmax(scores).numpy(), abs=1e-3)
    assert outputs.class_maps[..., 4] == pytest.approx(
        gradcam, abs=1e-3 * float(abs(gradcam).max())
    )


def test_lites_graph_gives_keras_probabilities_and_gradcam(lite_graph, released_lite, images):
    assert_gives(lite_graph, images[0], keras_answer(released_lite.network(), images[0]))


def test_folding_and_rewriting_layers_change_nothing(fm6, plain_graph, images, expected):
    assert not [name for name in folded(fm6).weights if "separable" in name]
    assert_gives(plain_graph, images[0], expected)


@pytest.mark.parametrize("rewrite", REWRITES)
def test_each_rewrite_applies_to_fm6_and_changes_nothing(plain_graph, images, expected, rewrite):
    def layout(graph):
        return [(o.kind, [tensor.shape for tensor in o.inputs]) for o in graph.operators]

    rewrite(graph := plain_graph.copy())
    assert layout(graph) != layout(plain_graph)
    assert_gives(graph, images[0], expected)


def test_fm5s_upsampling_is_exact_and_stays_on_xnnpack(images, tmp_path):
    pixels = keras.Input((224, 224, 3))
    coarse = keras.layers.Conv2D(4, 1)(keras.layers.AveragePooling2D(32)(pixels))
    network = keras.Model(pixels, logits(keras.layers.UpSampling2D(2)(coarse), 7))
    network.get_layer("logits").kernel.assign(np.random.default_rng(0).normal(0, 0.01, (4, 7)))
    expected = keras_answer(network, images[0])
    (path := tmp_path / "m.tflite").write_bytes(converted(network, 224))
    assert_gives(path.read_bytes(), images[0], expected)
    assert delegation_of(path).left_out == ["CAST"]


def test_equalising_evens_out_ranges_and_changes_nothing(calibrated, images, expected):
    assert_gives(calibrated.graph, images[0], expected)
    inner = [o.output for o in calibrated.graph.operators if o.output.name.endswith(":1_conv")]
    assert len(inner) == 8
    assert all(0.5 < calibrated.limits[tensor][1] < 1.5 for tensor in inner)


def test_equalising_lite_changes_nothing(lite_graph, released_lite, images):
    equalised = calibrate(lite_graph, images).applied_to(lite_graph).graph
    assert_gives(equalised, images[0], keras_answer(released_lite.network(), images[0]))


def test_the_simulation_computes_what_litert_does(calibrated, images):
    graph = calibrated.graph
    values = evaluate(graph, images[0], constants_of(graph))
    features = load(graph).run(images[0]).features
    found = values[graph.outputs["features"]].numpy()[0]
    assert found == pytest.approx(features, abs=1e-3 * float(abs(features).max()))


def test_blocks_follow_the_backbones(plain_graph):
    assert {
        "densenet/stack2_block1",
        "resnet/stack3_block0",
        "vit/transformer_block_2",
        "vit_scores/transformer_block_2",
    } <= blocks(plain_graph).keys()
    assert block_of(plain_graph.writers()[plain_graph.outputs["class_maps"]]) == GLUE


def test_static_cnns_and_attention_scores_stay_on_xnnpack(calibrated, tmp_path):
    plan = uniform_plan(calibrated.graph, "static")
    plan |= {block: "dynamic" for block in plan if block.startswith("vit/transformer")}
    graph = quantise(calibrated, by_operator(calibrated.graph, plan))
    (path := tmp_path / "m.tflite").write_bytes(graph.to_bytes())
    delegation = delegation_of(path)
    assert (delegation.partitions, delegation.left_out) == (1, ["CAST"])
    requantised = [
        o for o in graph.operators if o.kind == "QUANTIZE" and o.inputs[0].dtype == "int8"
    ]
    assert not [o for o in requantised if o.output.name.startswith("densenet/stack")]
