import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from edge_runtime.metrics import score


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
