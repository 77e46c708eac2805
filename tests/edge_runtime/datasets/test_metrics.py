import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from edge_runtime.datasets.metrics import Ranking, roc_curve, score


@given(st.integers(0, 10_000), st.integers(2, 7), st.integers(7, 200))
def test_scores_match_scikit_learn(seed, classes, images):
    random = np.random.default_rng(seed)
    truth = np.concatenate([np.arange(classes), random.integers(classes, size=images)])
    probabilities = random.dirichlet(np.ones(classes), len(truth)).round(1)  # With ties.
    called = probabilities.argmax(axis=1)
    scores = score(truth, probabilities, "abcdefg"[:classes])
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(truth, called))
    assert scores.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(truth, called))
    assert scores.macro_f1 == pytest.approx(metrics.f1_score(truth, called, average="macro"))
    one_hot = np.eye(classes)[truth]
    assert scores.macro_auc == pytest.approx(metrics.roc_auc_score(one_hot, probabilities))
    assert scores.confusion == metrics.confusion_matrix(truth, called).tolist()


def test_a_class_without_images_stays_out_of_the_means():
    scores = score(np.array([0, 0]), np.array([[0.9, 0.1], [0.2, 0.8]]), ["a", "b"])
    assert (scores.balanced_accuracy, scores.macro_auc, scores.recall) == (0.5, None, {"a": 0.5})


def ranked(seed, images):
    """Both kinds, tied scores, and weights as a resample gives them."""
    random = np.random.default_rng(seed)
    positive = np.append([True, False], random.random(images) < random.random())
    scores = (random.random(len(positive)) + positive / 3).round(random.integers(1, 4))
    weights = random.poisson(1, (3, len(positive)))
    weights[:, :2] += 1
    return positive, scores, weights


@given(st.integers(0, 10_000), st.integers(0, 300), st.sampled_from([0.5, 0.95, 1]))
def test_a_weighted_ranking_matches_scikit_learn(seed, images, sensitivity):
    positive, scores, weights = ranked(seed, images)
    ranking = Ranking(positive, scores)
    found = zip(ranking.auc(weights), ranking.specificity_at(sensitivity, weights), strict=True)
    for row, (area, specificity) in zip(weights, found, strict=True):
        assert area == pytest.approx(metrics.roc_auc_score(positive, scores, sample_weight=row))
        false, true, _ = metrics.roc_curve(
            positive, scores, sample_weight=row, drop_intermediate=False
        )
        assert specificity == pytest.approx(1 - false[true >= sensitivity].min())


@given(st.integers(0, 10_000), st.integers(0, 300))
def test_the_roc_curve_matches_scikit_learn(seed, images):
    positive, scores, _ = ranked(seed, images)
    false, true, _ = metrics.roc_curve(positive, scores, drop_intermediate=False)
    assert roc_curve(positive, scores) == pytest.approx(np.column_stack([false, true]))


@pytest.mark.parametrize(("positives", "specificity"), [(19, 0), (20, 1)])
def test_95_percent_sensitivity_may_miss_one_in_twenty(positives, specificity):
    scores = np.array([0.5, 0.1] + [0.9] * (positives - 1))
    ranking = Ranking(np.arange(len(scores)) > 0, scores)
    assert ranking.specificity_at(0.95, np.ones(len(scores), int)) == specificity


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [True, False])
def test_a_ranking_of_one_kind_is_undefined(kind):
    ranking, weights = Ranking(np.full(3, kind), np.arange(3.0)), np.ones((2, 3), int)
    assert np.isnan([ranking.auc(weights), ranking.specificity_at(0.95, weights)]).all()
