import keras
import numpy as np
import pytest
import tensorflow as tf

from train.backends.cpu_tuning import fuse_batch_norm, quicken_convnext, quicken_mobile_layers
from train.models.convnext import Block


def assert_changes_nothing(quicken, model, inputs, within):
    def outputs_and_gradients():
        with tf.GradientTape() as tape:
            outputs = model(inputs)
            loss = outputs**2
        return [outputs, *tape.gradient(loss, model.trainable_weights)]

    expected = outputs_and_gradients()
    quicken(model)
    for found, wanted in zip(tf.function(outputs_and_gradients)(), expected, strict=True):
        assert found.numpy() == pytest.approx(wanted.numpy(), rel=1e-3, abs=within)


def test_a_quickened_block_gives_keras_values_and_gradients():
    (block := Block(8, 1, "block")).build((None, None, None, 8))
    random = np.random.default_rng(1)
    block.set_weights([random.normal(0, 0.5, weight.shape) for weight in block.weights])
    inputs = tf.random.stateless_normal((4, 9, 9, 8), (1, 2))
    assert_changes_nothing(quicken_convnext, keras.Sequential([block]), inputs, within=1e-2)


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
