from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import uniform_filter

from convert.graph import Graph
from convert.graph.running import load
from convert.record import Record, record_path
from convert.safeguards.check_operators import add_safeguards
from convert.safeguards.feature_checks import (
    Readings,
    ScopeExamples,
    fit_pixel_limits,
    fit_probes,
    probed,
)
from edge_runtime.answers.triage import Rules, Thresholds
from edge_runtime.datasets import Metadata, Sample, read_dataset
from edge_runtime.datasets.metrics import softmax
from train.data import distortions
from train.data.outside_sets import halves
from train.evaluation import thresholds
from train.evaluation.outcomes import Outcomes

LABELS = ("bcc", "mel", "nv")


def outcomes(count, seed, separation=(2.5, 1.5, 2.0), sureness=1.0):
    """Calibrated when `sureness` is 1. Melanomas are the hardest to tell."""
    random, prior = np.random.default_rng(seed), np.array([0.15, 0.15, 0.7])
    truth, gap = random.choice(3, count, p=prior), np.array(separation)
    evidence = np.eye(3)[truth] * gap + random.normal(size=(count, 3))
    logits = evidence * gap - gap**2 / 2 + np.log(prior)
    malignant = np.array([True, True, False])
    probabilities = softmax(sureness * logits)
    return Outcomes(LABELS, malignant, truth, probabilities, np.arange(count), truth == 1)


def test_thresholds_and_sets_keep_their_promises_on_new_lesions():
    new, rows = outcomes(20_000, seed=0), []
    chances = new.probabilities[np.arange(20_000), new.truth]
    for seed in range(1, 41):
        fitted = thresholds.fit_thresholds(seen := outcomes(1000, seed))
        floors = np.array([*thresholds.fit_candidate_floors(seen).values()])
        covered, referred = chances >= floors[new.truth], new.risk >= fitted.routine_below
        groups = (new.is_malignant, ~new.is_malignant)
        rows.append([referred[new.truth == 1].mean(), *(covered[group].mean() for group in groups)])
    assert np.mean(rows, axis=0) == pytest.approx([0.968, 0.917, 0.911], abs=0.008)
    assert (np.mean(np.array(rows) >= [0.95, 0.9, 0.9], axis=0) >= 0.75).all()


def test_urgent_spares_most_benign_lesions_unless_it_would_miss_melanomas():
    def urgent(seen):
        is_urgent = seen.risk >= thresholds.fit_thresholds(seen).urgent_from
        return is_urgent[~seen.is_malignant].mean(), is_urgent[seen.truth == 1].mean()

    benign, melanomas = urgent(outcomes(5000, 0))
    assert benign == pytest.approx(0.115, abs=0.003) and melanomas > 0.7
    benign, melanomas = urgent(outcomes(5000, 0, separation=(2.5, 0.5, 1)))
    assert benign > 0.2 and melanomas == pytest.approx(0.7, abs=0.003)


def test_what_is_more_likely_malignant_than_not_is_urgent():
    seen = outcomes(5000, 0)
    alarmed = replace(seen, probabilities=softmax(np.log(seen.probabilities) + np.array([3, 3, 0])))
    assert thresholds.fit_thresholds(alarmed).urgent_from == 0.5


def test_too_few_cancers_leave_nothing_routine_and_rule_nothing_out():
    few = outcomes(40, 0)
    assert thresholds.fit_thresholds(few) == Thresholds()
    assert thresholds.fit_candidate_floors(few)["mel"] == 0


def test_many_photos_of_few_lesions_count_as_few():
    many = outcomes(1000, 0)
    assert thresholds.fit_thresholds(replace(many, lesion=many.lesion % 10)).routine_below is None


def test_a_model_that_separates_validation_well_calls_no_likely_cancer_routine():
    fitted = thresholds.fit_thresholds(outcomes(1000, 0, separation=(9, 9, 9)))
    assert fitted.routine_below <= fitted.urgent_from <= 0.5


@pytest.mark.parametrize("sureness", [0.7, 1, 1.6])
def test_the_temperature_undoes_wrong_confidence(sureness):
    found = thresholds.fit_temperature(outcomes(5000, 0, sureness=sureness))
    assert found == pytest.approx(sureness, rel=0.05)


def test_the_grafted_graph_measures_what_the_manual_says(lite_graph, images):
    safeguards = replace(Record.load(record_path("lite")).safeguards, temperature=2.0)
    checks = add_safeguards(graph := lite_graph.copy(), safeguards)
    pixels = distortions.with_gains(images[0], 245 / np.median(images[0][..., 1]))
    plain, found = load(probed(lite_graph)).run(pixels), load(graph).run(pixels)
    assert found.probabilities == pytest.approx(
        softmax(np.log([plain.probabilities]) / 2)[0], abs=1e-5
    )

    cells = pixels.reshape(14, 16, 14, 16, 3).mean((1, 3))
    around = uniform_filter(cells, (7, 7, 1), mode="constant")
    around /= uniform_filter(np.ones_like(cells), (7, 7, 1), mode="constant")
    contrast = (np.abs(cells - around) / (around + 10))[2:-2, 2:-2].max((0, 1)).mean()
    scene, blur, swapped, bare, kind = safeguards.probes @ np.append(plain.features, 1)
    expected = [
        ("swapped_channels", swapped),
        ("not_skin", scene),
        ("too_dark", -cells.mean(2).max()),
        ("too_bright", 100 * ((cells[..., 1] - 243) / 6).clip(0, 1).mean()),
        ("greyscale", -np.abs(np.diff(cells)).max((0, 1)).sum()),
        ("no_lesion", -100 * contrast),
        ("blurred", blur),
        ("no_lesion", bare),
    ]
    assert [check.flag for check in checks] == [flag for flag, _ in expected]
    assert found.checks == pytest.approx([*(value for _, value in expected), kind], abs=0.02)
    assert 0 < found.checks[3] < 100


def test_the_probes_read_the_same_in_int8_and_in_float(lite_graph, classifier, images):
    rounded = Graph.from_bytes(classifier.path.read_bytes())
    exact, found = (load(probed(graph)).run(images[0]).features for graph in (lite_graph, rounded))
    assert len(exact) == 960 + 240 + 480
    assert np.linalg.norm((found - exact)[960:]) < 0.1 * np.linalg.norm(exact[960:])


def test_examples_teach_the_scope_check(synthetic_data, released_lite, tmp_path):
    train = read_dataset(synthetic_data).samples[::6]
    Image.new("RGB", (300, 300), (60, 110, 210)).save(blue := tmp_path / "blue.png")

    def features_of(images):
        return np.array([image.mean((0, 1)) for image in images], np.float32)

    def is_refused(examples):
        features = features_of(np.asarray(Image.open(sample.path)) for sample in train)
        validation = Readings(train, features, features)
        run = replace(released_lite.run, photo_types=("dermoscopy",))
        probes, limits = fit_probes(features_of, run, train, validation, examples, {})
        return probes[list(limits).index("close_up")] @ [60, 110, 210, 1] > limits["close_up"]

    assert is_refused(ScopeExamples(outside=[blue] * 5))
    assert not is_refused(ScopeExamples(inside=[blue] * 5))


def samples_from(*sources):
    """Each source is a count, a data set's name and a type of photo."""
    return [
        Sample(Path(), "", "", "", Metadata(photo_type=photo_type), data_set=name)
        for count, name, photo_type in sources
        for _ in range(count)
    ]


def joined(first, second):
    fields = ("truth", "probabilities", "is_melanoma")
    arrays = {
        name: np.concatenate([getattr(first, name), getattr(second, name)]) for name in fields
    }
    return replace(first, **arrays, lesion=np.arange(len(arrays["truth"])))


def test_routine_is_set_by_the_hardest_source_of_each_type():
    easy, hard = outcomes(9000, 0), outcomes(1000, 1)
    hard = replace(hard, probabilities=softmax(np.log(hard.probabilities) + np.array([0, 0, 2])))
    both = joined(easy, hard)
    samples = samples_from((9000, "easy", "dermoscopy"), (1000, "hard", "dermoscopy"))

    def missed(fitted):
        return np.mean(hard.risk[hard.is_melanoma] < fitted.routine_below)

    assert missed(thresholds.fit_thresholds(both)) > 0.15
    rows = np.arange(10_000)
    assert missed(thresholds.fit_rules(samples, both, rows, "dermoscopy").thresholds) < 0.04
    samples = samples_from((9000, "one", "dermoscopy"), (1000, "one", "close_up"))
    for photo_type, own, part in (
        ("dermoscopy", easy, rows[:9000]),
        ("close_up", hard, rows[9000:]),
    ):
        rules = thresholds.fit_rules(samples, both, part, photo_type)
        assert rules == Rules(thresholds.fit_thresholds(own), thresholds.fit_candidate_floors(own))


def test_a_close_up_is_routine_only_with_enough_melanomas_to_show_it_safe():
    seen = outcomes(250, 0)
    assert seen.is_malignant.sum() > 60 > 50 > seen.is_melanoma.sum()
    for photo_type, has_routine in (("dermoscopy", True), ("close_up", False)):
        samples = samples_from((250, "one", photo_type))
        rules = thresholds.fit_rules(samples, seen, np.arange(250), photo_type)
        assert (rules.thresholds.routine_below is not None) == has_routine


def test_pixel_limits_give_way_to_a_pale_source_but_only_so_far():
    samples = samples_from((900, "bold", "dermoscopy"), (100, "pale", "dermoscopy"))
    measures = np.tile([200, 50, 20, 0.4, 0.4, 0.4, 0], (1000, 1))
    measures[900:, 0], measures[900:, 3:6] = 20, 0.08
    limits = fit_pixel_limits(Readings(samples, measures, measures))
    assert limits == pytest.approx({"darkness": -50, "greyness": -6, "flatness": -8, "glare": 50})


def test_no_patient_is_in_both_halves(tmp_path):
    names = ["PAT_1_1.jpg", "PAT_1_2.jpg", "PAT_2_1.jpg", "PAT_3_1.jpg", "a.jpg", "b.jpg"]
    for name in names:
        (tmp_path / name).touch()
    assert [path.name for path in halves(tmp_path).reporting] == ["PAT_3_1.jpg", "b.jpg"]
