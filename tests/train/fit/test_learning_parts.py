import keras
import numpy as np
import pytest
from PIL import Image

from edge_runtime.datasets.metrics import softmax
from edge_runtime.datasets.pixels import ONLY_BENIGN
from edge_runtime.photo import prepare
from train.backends import open_backend
from train.data.augmentation import apply_changes, draw_changes, warped
from train.data.batches import Batches
from train.data.examples import Examples
from train.fit.calibration import fit_calibration
from train.fit.step import Learner
from train.models.fusion import _mosaic, _untiled
from train.models.networks import logits
from train.recipes import Recipe
from train.recipes.files import read_recipe
from train.synthetic import DESCRIPTION, draw_lesion


def test_the_example_is_the_generators_and_says_so(example):
    drawn = prepare(np.asarray(draw_lesion("nv", seed=4)), 224)
    assert np.abs(prepare(example, 224) - drawn.astype(float)).mean() < 2
    with Image.open(example) as image:
        assert image.getexif()[0x010E] == DESCRIPTION


def batch_of(inputs, truth, recipe, step=0, sources=None):
    """The last class is the malignant one."""
    examples = Examples(inputs, truth, 0 * truth if sources is None else sources)
    is_malignant = np.arange(truth.max() + 1) == truth.max()
    return Batches(examples, is_malignant, recipe, replicas=1, seed=0).at(step)


def views(images, recipe, step):
    each, _, grain = batch_of(images, np.zeros(len(images), int), recipe, step)
    return np.array(apply_changes(each.inputs, each.changes, grain))


@pytest.mark.parametrize(("step", "side"), [(1, 160), (20, 224)])
def test_augmentation_is_seeded_and_keeps_the_lesion_in_view(step, side):
    images = np.stack([prepare(np.asarray(draw_lesion("vasc", 0)), 224)] * 16)
    recipe = read_recipe("lite", ["default"])
    first, again, other = (views(images, recipe, at) for at in (step, step, step + 1))
    assert first.shape == (16, side, side, 3)
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    green_at_centre, green_overall = first[:, side // 2, side // 2, 1], first[..., 1].mean((1, 2))
    assert (green_at_centre < green_overall - 15).all()


@pytest.mark.parametrize("side", [160, 224])
def test_a_warp_is_keras_own_with_mirrored_edges(side):
    random = np.random.default_rng(side)
    images = random.integers(0, 256, (8, 224, 224, 3), np.uint8)
    changes = draw_changes(
        random, 8, Recipe(change_chance=1.0, rotation=180.0, crop=1.0), 224, side
    )
    expected = keras.ops.image.affine_transform(
        images.astype(np.float32), changes.warp, "bilinear", "reflect"
    )
    gaps = np.abs(warped(images, changes, side) - expected[:, :side, :side])
    assert np.mean(gaps < 0.1) > 0.97  # The rest lie within a pixel of an edge.


def test_vignettes_darken_the_corners_and_spare_the_middle():
    found = views(np.full((32, 224, 224, 3), 200, np.uint8), Recipe(batch_size=32, vignette=0.5), 0)
    assert found[:, 112, 112] == pytest.approx(200)
    assert 8 <= (found[:, 0, 0, 0] < 180).sum() <= 24


def test_a_clean_teacher_is_given_the_images_before_compression():
    images = np.random.default_rng(0).integers(0, 256, (1, 224, 224, 3), np.uint8).repeat(32, 0)
    recipe = Recipe(batch_size=32, jpeg=0.5, clean_teacher=True)
    each, *_ = batch_of(images, np.zeros(32, np.int64), recipe)
    assert np.array_equal(each.originals, images)
    assert 8 <= (each.inputs != images).any((1, 2, 3)).sum() <= 24


def test_with_every_change_off_a_view_is_the_image_or_a_mirror_of_it():
    image = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)
    mirrors = [image, image[::-1], image[:, ::-1], image[::-1, ::-1]]
    errors = [
        [np.abs(view - mirror).max() for mirror in mirrors]
        for view in views(np.stack([image] * 24), Recipe(change_chance=1.0), 0)
    ]
    assert np.min(errors, axis=1).max() < 0.01
    assert set(np.argmin(errors, axis=1)) == {0, 1, 2, 3}


@pytest.mark.parametrize(("power", "rare_share"), [(1, 0.1), (0.5, 0.25), (0, 0.5)])
def test_classes_are_drawn_by_a_power_of_their_size(power, rare_share):
    recipe = Recipe(batch_size=5000, sampling_power=power, logit_adjustment=1.0)
    each, *_ = batch_of(np.zeros((5000, 1)), (np.arange(5000) < 500).astype(int), recipe)
    assert each.possible[:, 1].mean() == pytest.approx(rare_share, abs=0.02)
    assert np.exp(each.offsets[0]) == pytest.approx([1 - rare_share, rare_share])


def test_each_source_s_own_mix_of_classes_is_added_to_its_logits():
    truth, sources = np.repeat([0, 0, 1], [600, 100, 300]), np.repeat([0, 1], [600, 400])
    recipe = Recipe(batch_size=200, by_source=True, logit_adjustment=1.0)
    each, *_ = batch_of(sources[:, None], truth, recipe, sources=sources)
    shares = np.exp(each.offsets[:, 1])
    assert shares[each.inputs[:, 0] == 0] == pytest.approx(0.25 * 0.3)
    assert shares[each.inputs[:, 0] == 1] == pytest.approx(0.75 * 0.75 + 0.25 * 0.3)


def test_an_image_known_only_as_benign_costs_the_malignant_share():
    rows = keras.Input((1, 1, 1))
    model = keras.Model(rows, logits(rows, 3))
    model.get_layer("logits").bias.assign(np.log([0.5, 0.3, 0.2]))
    truth = np.array([0, 1, 2, *[ONLY_BENIGN] * 5])
    each, *_ = batch = batch_of(np.zeros((8, 1, 1, 1), np.float32), truth, Recipe())
    assert [1, 1, 0] in each.possible.tolist()
    loss = Learner(model, [], Recipe(), open_backend()).learn(batch, step=0, steps=1)
    assert float(loss) == pytest.approx(-np.log(each.possible @ [0.5, 0.3, 0.2]).mean())


def test_several_teachers_teach_the_mean_of_their_logits():
    def answering(chances):
        model = keras.Model(rows := keras.Input((1, 1, 1)), logits(rows, 2))
        model.get_layer("logits").bias.assign(np.log(chances))
        return model

    teachers = [answering([0.9, 0.1]), answering([0.5, 0.5])]
    batch = batch_of(np.zeros((8, 1, 1, 1), np.float32), np.arange(8) % 2, Recipe())
    loss = Learner(answering([0.5, 0.5]), teachers, Recipe(), open_backend()).learn(batch, 0, 1)
    assert float(loss) == pytest.approx(0.75 * np.log(1.5) + 0.25 * np.log(0.5), abs=1e-5)


def test_the_mosaic_tiles_two_maps_and_untiling_puts_each_cell_back():
    first, second = np.random.default_rng(0).normal(size=(2, 1, 7, 7, 3)).astype(np.float32)
    mosaic = np.array(_mosaic([first, second], "fusion"))
    top, bottom = np.concatenate([2 * first, second], 2), np.concatenate([second, 0 * first], 2)
    assert np.array_equal(mosaic, np.concatenate([top, bottom], 1))
    assert np.array(_untiled(mosaic)) == pytest.approx((first + second) / 2, abs=1e-6)


def test_one_step_replaces_the_first_batch_statistics():
    rows = keras.Input((1, 1, 2))
    normalised = keras.layers.BatchNormalization(name="norm")(rows)
    model = keras.Model(rows, logits(normalised, 2))
    batch = batch_of(np.full((8, 1, 1, 2), 30, np.float32), np.arange(8) % 2, Recipe())
    learner = Learner(model, [], Recipe(), open_backend())
    learner.learn(batch, step=0, steps=1)
    assert learner.weights()["norm/moving_mean"] == pytest.approx([30, 30])
    assert learner.weights()["norm/moving_variance"] == pytest.approx([0, 0], abs=1e-4)


def test_calibration_recovers_the_true_probabilities():
    random = np.random.default_rng(0)
    true_logits = random.normal(0, 1.5, (6000, 3)).astype(np.float32)
    truth = (true_logits + random.gumbel(size=true_logits.shape)).argmax(axis=1)
    layer = {"logits/kernel": 3 * np.eye(3), "logits/bias": np.array([2.0, 0, -1])}
    found = true_logits @ layer["logits/kernel"] + layer["logits/bias"]
    layer = fit_calibration(found, truth, np.bincount(truth).astype(float)).of_weights(layer)
    found = true_logits @ layer["logits/kernel"] + layer["logits/bias"]
    assert softmax(found) == pytest.approx(softmax(true_logits), abs=0.05)
