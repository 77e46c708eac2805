import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from edge_runtime.metrics import softmax
from edge_runtime.photo import prepare
from train.augmentation import augment
from train.calibration import calibrate
from train.cpu_tuning import fuse_batch_norm
from train.synthetic import DESCRIPTION, draw_lesion


def test_the_example_is_the_generators_and_says_so(example):
    drawn = prepare(np.asarray(draw_lesion("nv", seed=4)), 224)
    assert np.abs(prepare(example, 224) - drawn.astype(float)).mean() < 2
    with Image.open(example) as image:
        assert image.getexif()[0x010E] == DESCRIPTION


@pytest.mark.parametrize(("early", "side"), [(True, 160), (False, 224)])
def test_augmentation_is_seeded_and_keeps_the_lesion_in_view(early, side):
    images = tf.constant(np.stack([prepare(np.asarray(draw_lesion("vasc", 0)), 224)] * 16))
    first, again, other = (augment(images, [0, step], early).numpy() for step in (1, 1, 2))
    assert first.shape == (16, side, side, 3)
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    green_at_centre, green_overall = first[:, side // 2, side // 2, 1], first[..., 1].mean((1, 2))
    assert (green_at_centre < green_overall - 15).all()


def test_fused_batch_norm_matches_keras():
    inputs = np.random.default_rng(0).normal(3, 2, (8, 16, 16, 4)).astype(np.float32)
    plain, fused = (keras.Sequential([keras.layers.BatchNormalization()]) for _ in range(2))
    fused.build(inputs.shape)
    fuse_batch_norm(fused)
    for training in (True, False):
        expected = plain(inputs, training=training).numpy()
        assert fused(inputs, training=training).numpy() == pytest.approx(expected, abs=1e-3)


def test_calibration_recovers_the_true_probabilities():
    random = np.random.default_rng(0)
    true_logits = random.normal(0, 1.5, (6000, 3)).astype(np.float32)
    truth = (true_logits + random.gumbel(size=true_logits.shape)).argmax(axis=1)
    dense = keras.layers.Dense(3)
    dense.build((None, 3))
    dense.set_weights([3 * np.eye(3), np.array([2.0, 0, -1])])
    calibrate(dense, dense(true_logits).numpy(), truth, prior=np.bincount(truth).astype(float))
    assert softmax(dense(true_logits).numpy()) == pytest.approx(softmax(true_logits), abs=0.05)
