"""The figures of evaluation.json, from made-up answers."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.calibration import calibration_curve

from edge_runtime.datasets import Metadata, Sample
from edge_runtime.datasets.metrics import softmax
from edge_runtime.errors import ModelError
from train.evaluation import build_report
from train.evaluation.decisions import wilson_interval
from train.evaluation.figures import Figures
from train.evaluation.outcomes import Outcomes
from train.evaluation.wording import TITLES

LABELS, MALIGNANT = ("bcc", "mel", "nv", "vasc"), ("bcc", "mel")
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def samples_of(truth, lesions=None, metadata=None):
    lesions = range(len(truth)) if lesions is None else lesions
    metadata = metadata or [Metadata()] * len(truth)
    return [
        Sample(Path(f"{row}.jpg"), LABELS[label], f"key{row}", f"lesion{lesion:05}", about)
        for row, (label, lesion, about) in enumerate(zip(truth, lesions, metadata, strict=True))
    ]


def answers(seed, images):
    random = np.random.default_rng(seed)
    truth = np.append(np.arange(4), random.choice(4, images - 4, p=[0.15, 0.2, 0.6, 0.05]))
    logits = random.normal(size=(images, 4)) + 1.5 * np.eye(4)[truth]
    return truth, softmax(logits.astype(np.float32))


def report_of(samples, probabilities, malignant=MALIGNANT, **options):
    report = build_report(
        samples, np.array(probabilities, np.float32), LABELS, malignant, **options
    )
    return json.loads(json.dumps(report, allow_nan=False))


def by_scikit_learn(truth, probabilities):
    called, one_hot = probabilities.argmax(axis=1), np.eye(4)[truth]
    malignant, risk = truth < 2, probabilities[:, :2].sum(axis=1, dtype=float)
    false, true, _ = metrics.roc_curve(malignant, risk, drop_intermediate=False)
    confidence = probabilities.max(axis=1).astype(float)
    accuracy, believed = calibration_curve(called == truth, confidence, n_bins=10)
    sizes = np.histogram(confidence, 10, (0, 1))[0]
    figures = {
        "accuracy": metrics.accuracy_score(truth, called),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, called),
        "specificity_at_95_sensitivity": 1 - false[true >= 0.95].min(),
        "malignant_auc": metrics.roc_auc_score(malignant, risk),
        "malignant_sensitivity": metrics.recall_score(malignant, called < 2),
        "malignant_specificity": metrics.recall_score(~malignant, called >= 2),
        "calibration_error": np.average(abs(accuracy - believed), weights=sizes[sizes > 0]),
    }
    for mean in (None, "macro", "weighted"):
        prefix = f"{mean}_" if mean else ""
        found = metrics.precision_recall_fscore_support(
            truth, called, average=mean, zero_division=np.nan
        )
        names = (f"{prefix}precision", f"{prefix}recall", f"{prefix}f1")
        figures |= dict(zip(names, found[:3], strict=True))
        figures[f"{prefix}auc"] = metrics.roc_auc_score(one_hot, probabilities, average=mean)
    return figures


@given(st.integers(0, 10_000), st.integers(4, 300))
def test_every_figure_of_a_resample_matches_scikit_learn_on_the_repeated_rows(seed, images):
    truth, probabilities = answers(seed, images)
    times = np.random.default_rng(seed).poisson(1, images) + (np.arange(images) < 4)
    outcomes = Outcomes.of(samples_of(truth), probabilities, LABELS, MALIGNANT)
    found = Figures(outcomes)(times[None])
    expected = by_scikit_learn(truth.repeat(times), probabilities.repeat(times, axis=0))
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        assert found[name][0] == pytest.approx(value, nan_ok=True), name


@settings(max_examples=8)
@given(st.integers(0, 10_000), st.integers(50, 2000))
def test_the_report_matches_scikit_learn(seed, images):
    truth, probabilities = answers(seed, images)
    report, expected = (
        report_of(samples_of(truth), probabilities),
        by_scikit_learn(truth, probabilities),
    )
    for name, value in expected.items():
        if np.ndim(value):
            found = [figures[name]["value"] for figures in report["overall"]["classes"].values()]
        else:
            found = report["overall"][name]["value"]
        assert np.array(found, float) == pytest.approx(value, nan_ok=True), name

    curves = [*report["roc"]["classes"].values(), report["roc"]["malignant"]]
    areas = [metrics.auc(*np.transpose(curve)) for curve in curves]
    assert areas == pytest.approx([*expected["auc"], expected["malignant_auc"]], abs=0.002)
    right = probabilities.argmax(axis=1) == truth
    diagram = [
        [entry[key] for entry in report["reliability"]] for key in ("accuracy", "confidence")
    ]
    assert np.allclose(diagram, calibration_curve(right, probabilities.max(axis=1), n_bins=10))


def test_an_interval_is_the_binomial_one_and_twins_do_not_narrow_it():
    truth, probabilities = answers(0, 600)
    single = report_of(samples_of(truth), probabilities)["overall"]["accuracy"]
    reach = 1.96 * np.sqrt(single["value"] * (1 - single["value"]) / 600)
    expected = (single["value"] - reach, single["value"] + reach)
    assert (single["low"], single["high"]) == pytest.approx(expected, abs=0.12 * reach)

    twins = samples_of(truth.repeat(4), np.arange(600).repeat(4))
    overall = report_of(twins, probabilities.repeat(4, axis=0))["overall"]
    assert (overall["images"], overall["lesions"]) == (2400, 600)
    assert overall["accuracy"] == pytest.approx(single)


def test_the_seed_alone_moves_the_intervals():
    truth, probabilities = answers(1, 200)
    samples = samples_of(truth)
    first = report_of(samples, probabilities)["overall"]["macro_f1"]
    assert report_of(samples[::-1], probabilities[::-1])["overall"]["macro_f1"] == first
    other = report_of(samples, probabilities, seed=1)["overall"]["macro_f1"]
    assert other["value"] == first["value"]
    assert other["low"] != first["low"]


def test_groups_and_left_out_sources_are_scored_on_their_own_images():
    truth, probabilities = answers(2, 240)
    ages = [29.9, 30, 75, None, 0, 74]
    metadata = [Metadata("aab"[row % 3], None, ages[row % 6], "back") for row in range(240)]
    samples = samples_of(truth, metadata=metadata)
    report = report_of(samples, probabilities)
    sizes = {f: [(k, g["images"]) for k, g in groups.items()] for f, groups in report["by"].items()}
    assert sizes == {
        "source": [("a", 160), ("b", 80)],
        "data_set": [],
        "photo_type": [("dermoscopy", 240)],
        "skin": [],
        "sex": [],
        "age": [
            *[("under 30", 80), ("30 to 44", 40), ("60 to 74", 40)],
            *[("75 and over", 40), ("unknown", 40)],
        ],
        "site": [("back", 240)],
    }
    only_b = report_of(samples[2::3], probabilities[2::3])
    assert report["without_source"]["a"] == report["by"]["source"]["b"] == only_b["overall"]
    assert only_b["without_source"] == {}


def test_free_text_does_not_make_a_group_for_each_image():
    truth, probabilities = answers(3, 100)
    samples = samples_of(truth, metadata=[Metadata(site=f"spot {row}") for row in range(100)])
    sites = report_of(samples, probabilities)["by"]["site"]
    assert (len(sites), sites["81 smaller groups"]["images"]) == (20, 81)


def test_what_cannot_be_known_is_null():
    truth = [2] * 40 + [3] * 2
    overall = report_of(samples_of(truth), np.eye(4)[[2] * 41 + [3]])["overall"]
    nothing = {"value": None, "low": None, "high": None}
    for name in ("malignant_sensitivity", "malignant_auc", "specificity_at_95_sensitivity"):
        assert overall[name] == nothing
    assert overall["classes"]["mel"] == {"images": 0} | dict.fromkeys(
        ("precision", "recall", "f1", "auc"), nothing
    )
    assert overall["classes"]["nv"]["recall"] == nothing | {"value": 1}  # No error to resample.
    assert overall["classes"]["vasc"]["recall"] == nothing | {"value": 0.5}  # Two lesions.
    assert overall["balanced_accuracy"] == nothing | {"value": 0.75}  # Half of it is those two.
    assert overall["accuracy"]["low"] < 1


@pytest.mark.parametrize("truth", [[1], [1, 2, 2, 0, 2, 1, 3, 2, 2]])
def test_a_few_lesions_get_figures_but_no_interval(truth):
    overall = report_of(samples_of(truth), np.eye(4)[[1] * len(truth)])["overall"]
    assert overall["accuracy"] == {"value": truth.count(1) / len(truth), "low": None, "high": None}


def test_a_model_without_malignant_labels_claims_nothing_about_malignancy():
    truth, probabilities = answers(4, 60)
    report = report_of(samples_of(truth), probabilities, malignant=())
    overall = report["overall"]
    assert overall["malignant_images"] is overall["malignant_specificity"]["value"] is None
    assert report["roc"]["malignant"] is None
    (kind,) = report["errors"]
    assert (kind["kind"], kind["worst"][0]["malignant_probability"]) == ("wrong label", None)


def test_missed_melanomas_come_first_and_a_lesion_is_shown_once():
    cases = [
        (2, 0, [0, 1, 0, 0]),
        (0, 1, [0.01, 0, 0.99, 0]),
        (1, 2, [0, 0.4, 0.6, 0]),
        (1, 3, [0, 0.2, 0.8, 0]),
        (1, 3, [0, 0.1, 0.9, 0]),
        (1, 4, [0.9, 0.1, 0, 0]),
        (1, 5, [0, 1, 0, 0]),
    ]
    truth, lesions, probabilities = zip(*cases, strict=True)
    errors = report_of(samples_of(truth, lesions), probabilities)["errors"]
    assert [(e["kind"], e["images"], [w["image"] for w in e["worst"]]) for e in errors] == [
        ("missed melanoma", 3, ["4.jpg", "2.jpg"]),
        ("missed malignancy", 1, ["1.jpg"]),
        ("wrong label", 2, ["0.jpg", "5.jpg"]),
    ]


def test_answers_that_cannot_be_scored_are_refused():
    truth, probabilities = answers(5, 10)
    samples = samples_of(truth)
    with pytest.raises(ValueError, match=r"10 samples and 4 labels .* shape \(9, 4\)"):
        report_of(samples, probabilities[1:])
    with pytest.raises(ValueError, match="the model has no label 'wart'"):
        report_of([replace(samples[0], label="wart")], probabilities[:1])
    probabilities[7, 0] = np.nan
    with pytest.raises(ModelError, match=r"7\.jpg: the model's answer is not a number"):
        report_of(samples, probabilities)


def test_an_image_of_no_class_counts_for_malignancy_and_for_nothing_else():
    labels = ("mel", "nv")
    names = ["mel", "nv", "scc", "malignant", "benign"]
    samples = [Sample(Path(f"{name}.jpg"), name, name, name) for name in names]
    risks = np.array([0.9, 0.2, 0.1, 0.8, 0.3], np.float32)
    report = build_report(samples, np.stack([risks, 1 - risks], 1), labels, ["mel"])
    overall = {name: report["overall"][name]["value"] for name in TITLES}
    assert (report["images"], report["confusion"], overall["accuracy"]) == (5, [[1, 0], [0, 1]], 1)
    assert overall["malignant_auc"] == overall["malignant_sensitivity"] == pytest.approx(2 / 3)
    assert [(e["kind"], e["worst"][0]["label"]) for e in report["errors"]] == [
        ("missed malignancy", "scc")
    ]
    only_sides = build_report(samples[2:], np.stack([risks, 1 - risks], 1)[2:], labels, ["mel"])
    assert (only_sides["accuracy"], only_sides["overall"]["malignant_auc"]["value"]) == (None, 0.5)


def test_the_interval_of_a_share_is_wilson_s():
    assert wilson_interval(0, 60) == pytest.approx((0, 0.0602), abs=1e-4)
    assert wilson_interval(0.1, 100) == pytest.approx((0.0552, 0.1744), abs=1e-4)
