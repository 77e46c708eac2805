"""Calibration, sensitivity and the plan, on the released `lite`."""

from dataclasses import replace

import numpy as np
import pytest

from convert.graph import Operator, Tensor, constant
from convert.graph.blocks import blocks
from convert.graph.running import load
from convert.quantise.calibration import calibrate, calibration_sample
from convert.quantise.drift import remove_drift
from convert.quantise.planning import choose_plan, noisiest_layers, uniform_plan
from convert.quantise.quantiser import by_operator, quantise
from convert.quantise.rounding import rounded_weights
from convert.quantise.sensitivity import measure_sensitivity
from edge_runtime.datasets import read_dataset
from edge_runtime.datasets.metrics import softmax
from edge_runtime.errors import CheckFailedError

STEM = "mobilenet_v3_large/conv_stem"


@pytest.fixture(scope="module")
def calibration(lite_graph, images):
    return calibrate(lite_graph, images)


@pytest.fixture(scope="module")
def calibrated(calibration, lite_graph):
    return calibration.applied_to(lite_graph)


@pytest.fixture(scope="module")
def sensitivity(calibrated, images):
    return measure_sensitivity(calibrated, images[:10])


def noise_of(plan, calibrated, images):
    """How far the real int8 kernels move the top class's lead."""
    graphs = (calibrated.graph, quantise(calibrated, by_operator(calibrated.graph, plan)))
    exact, rounded = (
        np.log([engine.run(pixels).probabilities for pixels in images])
        for engine in map(load, graphs)
    )
    moves = np.diff(np.take_along_axis(rounded - exact, exact.argsort(1)[:, -2:], 1))
    return np.sqrt(np.mean(moves**2))


def test_calibration_ignores_the_order_of_images(calibration, lite_graph, images):
    backwards = calibrate(lite_graph, images[::-1])
    for name in ("scales", "limits", "means"):
        np.testing.assert_array_equal(getattr(backwards, name), getattr(calibration, name))


def test_calibration_draws_evenly_from_the_classes(real_data, released_lite):
    train = released_lite.split.samples(read_dataset(real_data / "ham10000"), "train")
    drawn = [sample.label for sample in calibration_sample(train, seed=0)]
    assert [drawn.count(label) for label in set(drawn)] == [20] * 7


def test_a_stored_calibration_is_refused_for_another_graph(calibration, lite_graph):
    with pytest.raises(CheckFailedError, match="belongs to another graph"):
        replace(calibration, graph_digest="another").applied_to(lite_graph)


def test_sensitivity_predicts_what_the_real_kernels_do(calibrated, sensitivity, images):
    plan = uniform_plan(calibrated.graph, "static")
    assert noisiest_layers(sensitivity, plan)[0][0].startswith(STEM)
    predicted = sum(square for (_, source), square in sensitivity.items() if source != "dynamic")
    assert 0.4 < noise_of(plan, calibrated, images[:10]) / predicted**0.5 < 2.5


def test_a_smaller_budget_gives_fewer_static_blocks_and_less_noise(calibrated, sensitivity, images):
    loose, tight = (choose_plan(calibrated.graph, "int8", sensitivity, b) for b in (10, 0.1))
    assert [*tight.values()].count("static") < [*loose.values()].count("static")
    assert tight[STEM] != "static"
    assert noise_of(tight, calibrated, images) < noise_of(loose, calibrated, images) / 2


def test_a_block_measured_as_sensitive_loses_its_static_activations(calibrated):
    graph, block = calibrated.graph, "mobilenet_v3_large/blocks.1.1"
    calm = choose_plan(graph, "int8", {}, 0.1)
    noisy = choose_plan(graph, "int8", {(blocks(graph)[block][0], "static"): 1}, 0.1)
    assert calm[block] == "static"
    assert noisy == calm | {block: "dynamic"}
    assert "static" not in choose_plan(graph, "dynamic", {}, 0.1).values()


def test_rounding_keeps_each_filters_sum_and_the_bias_keeps_its_mean():
    random = np.random.default_rng(0)
    kernel, means = constant(random.normal(size=(4, 3, 3, 5))), random.random(5)
    inputs = [Tensor((1, 9, 9, 5)), kernel, constant(np.zeros(4))]
    rounded, shift = rounded_weights(Operator("CONV_2D", inputs, [Tensor((1, 7, 7, 4))]), means)
    step = np.abs(kernel.data).max((1, 2, 3), keepdims=True) / 127
    assert rounded / step == pytest.approx(np.rint(rounded / step), abs=1e-4)
    errors = (rounded - kernel.data) / step
    assert np.abs(errors).max() < 1 and np.abs(errors.sum((1, 2))).max() <= 0.501
    exact = (kernel.data * means).sum((1, 2, 3))
    assert (rounded * means).sum((1, 2, 3)) + shift == pytest.approx(exact, abs=1e-5)


def test_a_dead_filter_keeps_its_bias(lite_graph, images):
    graph = lite_graph.copy()
    (last,) = (o for o in blocks(graph)["mobilenet_v3_large/blocks.6.0"] if o.kind == "CONV_2D")
    _, kernel, bias = last.inputs
    kernel.data, bias.data = kernel.data.copy(), bias.data.copy()
    kernel.data[0], bias.data[0] = 1e-12, 5
    calibrated = calibrate(graph, images).applied_to(graph)
    plan = {"mobilenet_v3_large/blocks.6.0": "static"}
    rounded = quantise(calibrated, by_operator(calibrated.graph, plan))
    assert load(rounded).run(images[0]).features[0] == pytest.approx(5, abs=0.2)


def test_drift_comes_out_of_the_logits(lite_graph, images):
    remove_drift(corrected := lite_graph.copy(), drift := [0.5, 0, 0, 0, -1, 0, 0, 0])
    before, after = (load(g).run(images[0]).probabilities for g in (lite_graph, corrected))
    assert after == pytest.approx(softmax(np.log(before) - drift), abs=1e-5)
