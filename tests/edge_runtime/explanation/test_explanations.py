import math
import shutil
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from edge_runtime import Classifier, EdgeDermError, ModelError
from edge_runtime.cli.figures import FigureWriter
from edge_runtime.cli.results import answered
from edge_runtime.companion import companion_path, open_companion
from edge_runtime.explanation import Explainer
from edge_runtime.explanation.regions import Masker, detail_of, featureless, regions_of
from edge_runtime.explanation.shapley import explain_regions, shapley_values
from edge_runtime.model_file import read_split
from edge_runtime.photo import prepare, sources
from train.data import distortions
from train.synthetic import draw_lesion

INFER = ("infer", "--model", "lite")


@settings(max_examples=8)
@given(st.integers(2, 5), st.integers(0, 1000))
def test_values_are_the_exact_shapley_values_of_a_small_game(players, seed):
    worth, bits = np.random.default_rng(seed).random(2**players), 2 ** np.arange(players)
    expected = np.zeros(players)
    for order in permutations(range(players)):
        expected[list(order)] += np.diff(worth[np.cumsum([0, *bits[list(order)]])])
    base, values = shapley_values(lambda rows: worth[rows @ bits], players, 2**players, seed)
    assert base == pytest.approx(worth[0])
    assert values == pytest.approx(expected / math.factorial(players), abs=1e-8)


def test_values_add_up_are_seeded_and_keep_to_the_budget(classifier, example, monkeypatch):
    runs, showing = [], Masker.showing
    monkeypatch.setattr(Masker, "showing", lambda *call: runs.append(1) or showing(*call))
    np.random.seed(5)
    first, again, other = (explain_regions(classifier, example, "mel", 120, s) for s in (0, 0, 1))
    assert np.random.random() == np.random.RandomState(5).random()
    assert len(runs) == 3 * 120
    assert np.array_equal(first.values, again.values)
    assert not np.array_equal(first.values, other.values)
    hidden = classifier.predict(featureless(prepare(example, 224)))
    assert first.base == pytest.approx(hidden.scores["mel"], abs=1e-5)
    expected = classifier.predict(example).scores["mel"]
    assert first.base + first.values.sum() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("centre", [(0.27, 0.3), (0.73, 0.7)])
def test_shap_follows_the_lesion_and_agrees_with_gradcam(classifier, centre):
    photo = np.asarray(draw_lesion("vasc", 0, centre))
    found = Explainer(classifier, shap=True).explain(photo, classifier.predict(photo), "vasc")
    heat, cells = found.shap.values.clip(0) ** 2, (np.arange(28) + 0.5) / 28
    middle = (heat.sum(0) @ cells / heat.sum(), heat.sum(1) @ cells / heat.sum())
    assert middle == pytest.approx(centre, abs=0.1)
    assert found.agreement > 0.5


@given(st.integers(0, 1000))
@settings(max_examples=5)
def test_hiding_changes_the_hidden_regions_and_no_others(seed):
    random = np.random.default_rng(seed)
    pixels = random.integers(0, 256, (224, 224, 3), np.uint8)
    regions = regions_of(pixels, detail_of(pixels, featureless(pixels)), 12)
    shown = random.random(regions.max() + 1) < 0.5
    kept = np.kron(shown[regions], np.ones((8, 8), bool))[..., None]
    expected = np.where(kept, pixels, featureless(pixels))
    assert np.array_equal(Masker(pixels, featureless(pixels), regions).showing(shown), expected)


def test_a_flat_photo_has_no_values(classifier):
    found = explain_regions(classifier, np.full((224, 224, 3), 150, np.uint8), "nv", 64)
    assert not found.values.any()


def test_shap_names_its_extra(classifier, example, monkeypatch):
    monkeypatch.setattr("edge_runtime.support.extras.find_spec", lambda name: None)
    with pytest.raises(EdgeDermError, match=r"pip install \".\[explain\]\""):
        explain_regions(classifier, example)


def test_the_packaged_companion_is_small_and_has_nearly_the_same_maps(classifier, example):
    companion = open_companion(classifier)
    assert companion.path.stat().st_size <= 12_000_000
    with pytest.raises(ModelError, match="no list of its training images"):
        read_split(companion.path)
    own = classifier.predict(example)
    exact = Explainer(classifier, companion=companion).explain(example, own).gradcam
    assert 0.95 < np.corrcoef(exact.ravel(), own.gradcam().ravel())[0, 1] < 1
    assert companion.predict(example).triage != "routine", "it has no checks"


def test_a_missing_companion_is_named(classifier, tmp_path):
    path = tmp_path / "clinic-int8.tflite"
    shutil.copy(classifier.path, path)
    assert companion_path(path) == tmp_path / "clinic-companion.tflite"
    with pytest.raises(ModelError, match=r"clinic-companion\.tflite: no such companion"):
        open_companion(Classifier(path))


def test_both_methods_make_one_figure_and_a_refused_photo_none(edge_derm, example, tmp_path):
    Image.fromarray(distortions.greyscale(prepare(example, 224))).save(tmp_path / "grey.png")
    options = ("--explain", "gradcam,shap", "--label", "mel", "--companion", "--shap-budget", 64)
    done = edge_derm(*INFER, example, "grey.png", *options, "--json", cwd=tmp_path)
    explained, refused = done.lines
    assert (done.status, done.err) == (0, "")
    assert explained["gradcam"] == explained["shap"] == "lesion.shap.png"
    assert explained["explanation"]["label"] == "mel"
    assert -1 <= explained["explanation"]["agreement"] <= 1
    assert "explanation" not in refused
    assert sorted(path.name for path in tmp_path.iterdir()) == ["grey.png", "lesion.shap.png"]
    with Image.open(tmp_path / "lesion.shap.png") as figure:
        assert figure.size == (2 * 600 + 8, 2 * 522 + 8)
    assert len(edge_derm(*INFER, ".", "--json", cwd=tmp_path).lines) == 1, "a figure is no photo"


def test_a_photo_is_decoded_once_for_its_answer_and_both_explanations(
    example, tmp_path, monkeypatch
):
    opened = []
    monkeypatch.setattr(
        sources, "decoded", lambda *call, real=sources.decoded: opened.append(1) or real(*call)
    )
    classifier = Classifier("lite")
    writer = FigureWriter(
        [classifier], "gradcam,shap", tmp_path, label=None, companion=True, budget=64, seed=0
    )
    (result,) = writer.added_to(answered(classifier, [str(example)], writer.keeping))
    assert (len(opened), result.extra["shap"]) == (1, str(tmp_path / "lesion.shap.png"))
