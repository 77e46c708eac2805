from dataclasses import replace

import numpy as np
import pytest

from convert import gate
from train.evaluation.outcomes import Outcomes


def outcomes(images):
    """Four in five are right. Class 0 is malignant, and each image is its own lesion."""
    random, truth = np.random.default_rng(0), np.arange(images) % 3
    logits = random.normal(size=(images, 3)) + 1.7 * np.eye(3)[truth]
    probabilities = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    malignant = np.array([True, False, False])
    return Outcomes(
        ("mel", "nv", "bkl"), malignant, truth, probabilities, np.arange(images), truth == 0
    )


def changed(before, rows, values):
    probabilities = before.probabilities.copy()
    probabilities[rows] = values
    return replace(before, probabilities=probabilities)


def with_top_two_swapped(before, rows):
    values, each = before.probabilities[rows], np.arange(len(rows))
    second, first = values.argsort(1)[:, -2:].T
    values[each, first], values[each, second] = values[each, second], values[each, first]
    return changed(before, rows, values)


def nearest_ties(before, among, count):
    lead = np.diff(np.sort(before.probabilities, 1))[:, -1]
    return np.array([row for row in lead.argsort() if among[row]][:count])


def only_failure(before, after):
    (failure,) = gate.failures(before, after)
    return failure


def test_an_unchanged_model_passes():
    before = outcomes(1500)
    assert gate.failures(before, before) == []
    assert gate.compare(before, before)["agreement"] == 1


def test_accuracy_may_fall_by_one_percent_of_itself():
    before = outcomes(1500)
    right = before.top == before.truth
    allowed = right.sum() // 100
    passing, failing = (nearest_ties(before, right, count) for count in (allowed, allowed + 1))
    assert gate.failures(before, with_top_two_swapped(before, passing)) == []
    assert "accuracy fell" in only_failure(before, with_top_two_swapped(before, failing))


def test_disagreement_fails_even_when_accuracy_rises():
    before = outcomes(1500)
    passing, failing = (nearest_ties(before, before.top != before.truth, n) for n in (45, 46))
    assert gate.failures(before, with_top_two_swapped(before, passing)) == []
    assert "agrees with float on 96.93%" in only_failure(
        before, with_top_two_swapped(before, failing)
    )


def test_a_worse_ranking_fails_with_every_top_class_kept():
    before = outcomes(1500)
    wrong = np.flatnonzero((before.top != before.truth) & (before.truth > 0))
    after = changed(before, wrong, np.eye(3)[before.top[wrong]])
    assert "macro AUC fell" in only_failure(before, after)


def test_one_percent_of_malignant_images_may_become_routine():
    before = outcomes(1500)
    referred = np.flatnonzero(before.is_malignant & (before.top != 0) & (before.risk > 0.25))

    def cleared(count):
        return changed(
            before, referred[:count], before.probabilities[referred[:count]] * [0.2, 1, 1]
        )

    assert gate.failures(before, cleared(5)) == []
    assert "6 of 500 malignant images" in only_failure(before, cleared(6))


def test_a_model_without_malignant_labels_has_no_routine_rule():
    before = replace(outcomes(30), malignant_class=np.zeros(3, bool))
    assert "newly_routine" not in gate.compare(before, before)


def test_a_small_part_forgives_near_ties_but_no_real_change():
    rows = [1, 4]
    before = changed(outcomes(30), rows, [0.1, 0.48, 0.42])
    tipped = changed(before, rows, [0.1, 0.42, 0.48])
    assert gate.failures(before, tipped) == []
    assert gate.compare(before, tipped)["agreement"] == 28 / 30, "the report hides nothing"
    assert gate.failures(before, changed(before, rows[:1], [0.1, 0.2, 0.7]))


def test_the_interval_matches_a_paired_bootstrap_and_widens_for_repeated_lesions():
    before = outcomes(1500)
    after = with_top_two_swapped(before, np.arange(0, 1500, 7))
    measured = gate.compare(before, after)
    gains = (after.top == before.truth) * 1.0 - (before.top == before.truth)
    random = np.random.default_rng(0)
    draws = np.mean([random.choice(gains[c::3], (4000, 500)).mean(1) for c in range(3)], axis=0)
    interval = [measured["balanced_change_low"], measured["balanced_change_high"]]
    assert interval == pytest.approx(np.percentile(draws, [2.5, 97.5]), abs=0.002)

    twice = np.arange(1500).repeat(2)
    repeated = gate.compare(before.only(twice), after.only(twice))
    assert repeated["balanced_change_low"] == pytest.approx(interval[0])
