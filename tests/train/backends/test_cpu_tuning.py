from functools import partial

import keras
import numpy as np
import pytest
import tensorflow as tf

from train.backends.convnext_tuning import quicken_convnext, roughly_sloped_gelu
from train.backends.cpu_tuning import fuse_batch_norm, quicken_mobile_layers
from train.backends.int8_products import int8_dense
from train.models.convnext import Block


def after_and_before(quicken, model, inputs):
    """The outputs, and the gradient of each weight."""

    def outputs_and_gradients():
        with tf.GradientTape() as tape:
            outputs = model(inputs)
            loss = outputs**2
        return [outputs, *tape.gradient(loss, model.trainable_weights)]

    expected = outputs_and_gradients()
    quicken(model)
    return zip(tf.function(outputs_and_gradients)(), expected, strict=True)


def assert_changes_nothing(quicken, model, inputs, within):
    for found, wanted in after_and_before(quicken, model, inputs):
        assert found.numpy() == pytest.approx(wanted.numpy(), rel=1e-3, abs=within)


def relative_error(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


@pytest.fixture
def stage():
    model = keras.Sequential([keras.layers.Conv2D(8, 2, 2), Block(8, 1, "block")])
    model.build((None, None, None, 3))
    random = np.random.default_rng(1)
    model.set_weights([random.normal(0, 0.5, weight.shape) for weight in model.weights])
    return model, tf.random.stateless_normal((4, 18, 14, 3), (1, 2))


def test_a_quickened_stage_gives_keras_values_and_gradients(stage):
    assert_changes_nothing(partial(quicken_convnext, in_int8=False), *stage, within=1e-2)


def test_a_stage_in_int8_gives_them_within_its_rounding(stage):
    pairs = after_and_before(partial(quicken_convnext, in_int8=True), *stage)
    errors = [relative_error(*pair) for pair in pairs]
    assert len(errors) == 12
    assert min(errors) > 1e-4 and max(errors) < 0.03


@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_int8_products_hold_for_rows_and_columns_of_any_size(shape):
    """Stochastic depth and dead channels give rows and columns of zeros."""
    random = np.random.default_rng(2)
    rows, matrix, upstream = (
        random.normal(size=size).astype(np.float32)
        for size in ((40, shape[0]), shape, (40, shape[1]))
    )
    rows[1] *= 1e-3
    upstream[2] *= 1e-6
    matrix[:, 3] *= 1e-3
    rows[0] = upstream[0] = 0
    watched = [tf.constant(matrix), tf.constant(rows)]
    with tf.GradientTape() as tape:
        tape.watch(watched)
        outputs = int8_dense(tf.identity)(*watched)
    of_matrix, of_rows = tape.gradient(outputs, watched, tf.constant(upstream))
    assert not np.any(outputs[0]) and not np.any(of_rows[0])
    for row in range(1, 40):
        assert relative_error(outputs[row], rows[row] @ matrix) < 0.03
        assert relative_error(of_rows[row], matrix @ upstream[row]) < 0.03
    assert relative_error(outputs[:, 3], rows @ matrix[:, 3]) < 0.03
    errors = list(map(relative_error, tf.transpose(of_matrix), upstream.T @ rows))
    # A column of next to no weight may get no gradient, but never a wild one.
    assert errors.pop(3) <= 1.001
    assert max(errors) < 0.05


def test_the_rough_slope_of_gelu_is_within_one_level_of_int8():
    x = tf.linspace(-12.0, 12.0, 2001)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        rough, true = roughly_sloped_gelu(x, 0.5), keras.activations.gelu(x + 0.5)
    assert rough.numpy() == pytest.approx(true.numpy(), abs=1e-5)
    assert tape.gradient(rough, x).numpy() == pytest.approx(
        tape.gradient(true, x).numpy(), abs=1 / 255
    )


@pytest.mark.parametrize(("side", "stride"), [(7, 1), (8, 2), (9, 2)])
@pytest.mark.parametrize("padding", ["same", "valid"])
def test_quickened_layers_give_keras_values_and_gradients(side, stride, padding):
    inputs = tf.random.stateless_normal((4, side, side + 2, 3), (1, 2), stddev=3)
    model = keras.Sequential(
        [
            keras.layers.Conv2D(8, 1),
            keras.layers.Activation("hard_silu"),
            keras.layers.DepthwiseConv2D(5, stride, padding, use_bias=False),
            keras.layers.Activation("silu"),
        ]
    )
    assert_changes_nothing(quicken_mobile_layers, model, inputs, within=1e-3)


def test_fused_batch_norm_matches_keras():
    inputs = np.random.default_rng(0).normal(3, 2, (8, 16, 16, 4)).astype(np.float32)
    plain, fused = (keras.Sequential([keras.layers.BatchNormalization()]) for _ in range(2))
    fused.build(inputs.shape)
    fuse_batch_norm(fused)
    for training in (True, False):
        expected = plain(inputs, training=training).numpy()
        assert fused(inputs, training=training).numpy() == pytest.approx(expected, abs=1e-3)
