"""Age, site and symptoms, with terms that are simple enough to follow by hand."""

import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_runtime import Classifier, EdgeDermError, ModelError, Patient
from edge_runtime.answers.patient import SYMPTOMS, region_of
from edge_runtime.answers.triage import URGENCY, Thresholds
from edge_runtime.answers.verdict import combine, verdict, with_patient
from edge_runtime.datasets import read_dataset

LABELS = ("akiec", "bcc", "bkl", "df", "mel", "nv", "scc", "vasc")


def row(**factors):
    return [math.log(factors.get(label, 1)) for label in LABELS]


TERMS = {
    "age 20": row(mel=1 / 9),
    "age 40": row(),
    "age 60": row(),
    "age 80": row(mel=9),
    "site head": row(bcc=4),
    "symptoms itching yes": row(bkl=100),
    "symptoms itching no": row(),
}


@pytest.fixture(scope="module")
def info(classifier):
    rules = {"thresholds": Thresholds(0.4, 0.05), "candidate_floors": dict.fromkeys(LABELS, 0.1)}
    return replace(classifier.info, **rules, context={"dermoscopy": TERMS}, close_up_weight=0.25)


@pytest.fixture(scope="module")
def answer(classifier, example, info):
    template = classifier.predict(example)

    def answer(kind="dermoscopy", flags=(), **given):
        scores = dict.fromkeys(LABELS, 0.0) | given
        return replace(template, **verdict(info, scores, flags, kind))

    return answer


@pytest.mark.parametrize(
    ("age", "melanoma", "triage"),
    [(80, 0.5, "urgent"), (101, 0.5, "urgent"), (70, 0.25, "review"), (5, 1 / 82, "review")],
)
def test_age_shifts_the_odds_and_only_raises_the_triage(info, answer, age, melanoma, triage):
    alone = answer(mel=0.1, nv=0.9)
    found = with_patient(info, alone, Patient(age))
    assert (found.malignant_probability, found.triage) == (pytest.approx(melanoma), triage)
    assert (found.context, found.photos_alone, "mel" in found.candidates) == (("age",), alone, True)
    assert with_patient(info, found, Patient(age)) == found, "it does not count twice"


def test_with_nothing_that_the_model_has_terms_for_the_answer_is_the_photos(info, answer):
    for alone, patient in (
        (answer(mel=0.1, nv=0.9), Patient()),
        (answer(mel=0.1, nv=0.9), Patient(site="back", symptoms={"pain": True})),
        (answer("close_up", mel=0.1, nv=0.9), Patient(80)),
        (answer(flags=("blurred",), nv=1), Patient(80, symptoms={"bleeding": True})),
    ):
        assert with_patient(info, alone, patient) is alone


def test_a_warning_sign_is_never_routine(info, answer):
    found = with_patient(info, answer(nv=1), Patient.from_options(None, None, "Growth"))
    assert (found.triage, found.photos_alone.triage) == ("review", "routine")


@given(
    st.lists(st.floats(0.001, 1), min_size=8, max_size=8),
    st.none() | st.floats(0, 120),
    st.sampled_from([None, "face", "foot", "genital"]),
    st.dictionaries(st.sampled_from(SYMPTOMS), st.booleans()),
)
def test_no_story_lowers_the_triage_or_drops_a_cancer(info, answer, weights, age, site, symptoms):
    powers = [weight**6 for weight in weights]
    alone = answer(**{label: p / sum(powers) for label, p in zip(LABELS, powers, strict=True)})
    found = with_patient(info, alone, Patient(age, site, symptoms))
    assert URGENCY[found.triage] >= URGENCY[alone.triage]
    assert set(alone.candidates) & set(info.malignant) <= set(found.candidates)
    assert (sum(found.scores.values()), found.candidates[0]) == (pytest.approx(1), found.top)


def test_a_close_up_counts_less_only_beside_dermoscopy(info, answer):
    close_ups = [answer("close_up", mel=1), answer("close_up", nv=1)]
    pair = combine(info, [answer(nv=1), close_ups[0]])
    assert (pair.scores["mel"], pair.triage) == (pytest.approx(0.2), "urgent")
    assert combine(replace(info, close_up_weight=0), close_ups).scores["mel"] == 0.5


@pytest.mark.parametrize(
    ("site", "region"),
    [
        ("Lower back", "trunk"),
        ("lower extremity", "leg"),
        ("upper_extremity", "arm"),
        ("upper lip", "head"),
        ("head_neck_face", "head"),
        ("palms/soles", None),
    ],
)
def test_a_site_has_its_region(site, region):
    assert region_of(site) == region


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((121, None, None), "age 121: give years"),
        ((math.nan, None, None), "age nan"),
        ((None, "elbo", None), "site elbo: give head, scalp"),
        ((None, None, "bleding"), "symptom bleding: give bleeding"),
        ((None, None, "none, pain"), "symptom none"),
    ],
)
def test_a_mistyped_fact_is_refused(options, message):
    with pytest.raises(EdgeDermError, match=message):
        Patient.from_options(*options)


def test_the_command_and_evaluate_take_the_patient(edge_derm, lite_with, example, tmp_path):
    model = lite_with(context={"dermoscopy": TERMS})
    alone = Classifier(model).predict(example).scores
    call = ("infer", example, example, "--lesion", "--model", model, "--symptoms", "itching")
    (line,) = edge_derm(*call, "--json").lines
    assert line["probabilities"]["bkl"] == pytest.approx(
        100 * alone["bkl"] / (1 + 99 * alone["bkl"]), abs=1e-4
    )
    assert line["photos_alone"]["probabilities"] == pytest.approx(alone, abs=1e-4)
    assert "with the patient's symptoms\n  photos alone: " in edge_derm(*call).out

    (data := tmp_path / "data").mkdir()
    (data / "a.jpg").write_bytes(example.read_bytes())
    (data / "t.csv").write_text("image,dx,Itch,grew,region\na.jpg,bkl,TRUE,UNK,NOSE\n")
    patient = read_dataset(data).samples[0].metadata.patient
    assert patient == Patient(None, "head", {"itching": True})
    for options, known in (((), patient), (["--photos-alone"], Patient())):
        edge_derm("evaluate", model, "--data", data, "--out", tmp_path, *options)
        titles, cells = (x.split(",") for x in (tmp_path / "predictions.csv").read_text().split())
        expected = Classifier(model).with_patient(Classifier(model).predict(example), known)
        found = float(cells[titles.index("p_bkl")])
        assert found == pytest.approx(expected.scores["bkl"], abs=1e-3)


@pytest.mark.parametrize(
    "changes", [{"context": {"dermoscopy": {"age 20": [1.0]}}}, {"close_up_weight": -1}]
)
def test_a_file_with_impossible_terms_is_refused(lite_with, changes):
    with pytest.raises(ModelError):
        Classifier(lite_with(**changes))
