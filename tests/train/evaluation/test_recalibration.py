"""`calibrate`, and `evaluate` with two models."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_runtime import Classifier
from edge_runtime.answers.prior import Prior
from edge_runtime.answers.triage import URGENCY, Thresholds
from edge_runtime.datasets import Sample
from edge_runtime.datasets.metrics import softmax
from edge_runtime.model_file import read_graph
from train.evaluation.comparison import compare, format_comparison
from train.evaluation.decisions import Decision
from train.evaluation.outcomes import Outcomes
from train.evaluation.recalibration import refit

LABELS, MALIGNANT = ("bcc", "bkl", "mel", "nv"), ("bcc", "mel")
SIDES = np.isin(LABELS, MALIGNANT)


def clinic(sizes, seed=0, lead=2.5):
    """Samples, and the answers of a model that is calibrated for equal classes."""
    random, truth = np.random.default_rng(seed), np.repeat(range(4), sizes)
    chances = softmax(lead * (lead * np.eye(4)[truth] + random.normal(size=(len(truth), 4))))
    samples = [Sample(Path(str(n)), LABELS[t], str(n), str(n)) for n, t in enumerate(truth)]
    return samples, chances.astype(np.float32)


def refitted(classifier, samples, chances):
    info = replace(
        classifier.info,
        labels=LABELS,
        malignant=MALIGNANT,
        thresholds=Thresholds(0.4, 0.02),
        candidate_floors=dict.fromkeys(LABELS, 0.1),
        photo_types=("dermoscopy",),
        close_ups=None,
    )
    decisions = [Decision(tuple(row), "review", (), (), "dermoscopy") for row in chances]
    return info, *refit(info, samples, decisions)


def test_a_large_clinic_gets_its_own_prior_and_thresholds(classifier):
    samples, chances = clinic([200, 400, 200, 3200])
    _, info, reasons = refitted(classifier, samples, chances)
    assert not reasons
    assert info.prior.weights[3] / info.prior.weights[1] == pytest.approx(8, rel=0.35)
    samples, chances = clinic([2000, 4000, 2000, 32000], seed=1)
    risk = info.prior.applied(chances, SIDES)[:, SIDES].sum(1)
    assert risk.mean() == pytest.approx(0.1, abs=0.01)
    assert 0.95 <= np.mean(risk[6000:8000] >= info.thresholds.routine_below) < 0.995


@given(st.integers(0, 30), st.integers(0, 30), st.integers(1, 300), st.integers(0, 99))
def test_with_few_cancers_no_photo_gets_a_lower_triage(classifier, bccs, melanomas, naevi, seed):
    before, after, (reason,) = refitted(classifier, *clinic([bccs, 5, melanomas, naevi], seed))
    assert "no photo gets a lower triage" in reason
    _, chances = clinic([50] * 4, seed + 1, lead=1.5)
    for old, new in zip(chances, after.prior.applied(chances, SIDES), strict=True):
        was, now = before.thresholds.triage(old @ SIDES), after.thresholds.triage(new @ SIDES)
        assert URGENCY[now] >= URGENCY[was]


def test_a_few_missed_melanomas_tighten_routine(classifier):
    samples, chances = clinic([5, 5, 10, 80])
    chances[10] = (0.001, 0.1, 0.001, 0.898)
    _, info, _ = refitted(classifier, samples, chances)
    assert info.thresholds.triage(info.prior.of_risk(0.002)) == "review"


def test_two_priors_in_turn_are_one():
    first, second, (_, chances) = Prior(3, [1, 2, 3, 4]), Prior(0.2, [5, 1, 1, 2]), clinic([3] * 4)
    twice = second.applied(first.applied(chances, SIDES), SIDES)
    assert first.then(second).applied(chances, SIDES) == pytest.approx(twice, abs=1e-6)


def test_the_command_writes_a_new_file_that_remembers_its_photos(
    edge_derm, classifier, synthetic_data, example, tmp_path
):
    done = edge_derm("calibrate", "lite", "--data", synthetic_data, cwd=tmp_path)
    assert done.status == 0 and "cannot show that looser thresholds keep 95%" in done.out
    new = Classifier(tmp_path / "lite-int8-calibrated.tflite")
    assert read_graph(new.path) == read_graph(classifier.path)
    risks = [each.predict(example).malignant_probability for each in (classifier, new)]
    assert risks[1] == pytest.approx(new.info.prior.of_risk(risks[0]), rel=1e-3) != risks[0]
    assert "no images are left" in edge_derm("evaluate", new.path, "--data", synthetic_data).err
    infer = ("infer", example, "--model", new.path, "--explain", "gradcam", "--companion")
    assert edge_derm(*infer, cwd=tmp_path).status == 0
    done = edge_derm("calibrate", new.path, "--data", synthetic_data, "--out", new.path)
    assert (done.status, "name a new .tflite file" in done.err) == (2, True)


@pytest.mark.parametrize(
    ("blur", "verdict"),
    [(0.05, "This data cannot tell the two"), (3, "a is better in malignant AUC")],
)
def test_a_comparison_says_whether_the_data_tells_two_models_apart(blur, verdict):
    samples, chances = clinic([60] * 4, lead=1.5)
    noise = np.random.default_rng(5).normal(0, blur, chances.shape)
    answers = (chances, softmax(np.log(chances) + noise))
    outcomes = [Outcomes.of(samples, each, LABELS, MALIGNANT) for each in answers]
    comparison = compare(["a", "b"], outcomes, [None, None], seed=0)
    assert format_comparison(comparison, [])[-2].startswith(verdict)
    area = comparison["figures"]["malignant_auc"]
    widths = [each["high"] - each["low"] for each in (area["values"][1], area["difference"])]
    assert widths[1] < (0.2 if blur < 1 else 1.1) * widths[0]


def test_two_models_are_scored_on_the_same_images(edge_derm, synthetic_data, tmp_path):
    done = edge_derm("evaluate", "lite", "plus", "--data", synthetic_data, "--out", tmp_path)
    assert done.status == 0 and "melanoma, lite" in done.out and "melanoma, plus" in done.out
    comparison = json.loads((tmp_path / "comparison.json").read_text())
    accuracy = comparison["figures"]["accuracy"]
    first, second = (each["value"] for each in accuracy["values"])
    assert (comparison["images"], accuracy["difference"]["value"]) == (91, second - first)
