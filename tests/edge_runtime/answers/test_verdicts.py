from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont

from edge_runtime import Classifier, ModelError
from edge_runtime.answers.refusal import ADVICE, Check, failed
from edge_runtime.answers.triage import URGENCY, Thresholds
from edge_runtime.answers.verdict import combine, verdict
from edge_runtime.cascade import Cascade
from edge_runtime.photo import prepare
from train.data import distortions
from train.synthetic import draw_lesion

LABELS = ("akiec", "bcc", "bkl", "df", "mel", "nv", "scc", "vasc")
weights = st.lists(st.floats(0.001, 1), min_size=8, max_size=8)
scores = weights.map(
    lambda w: {k: v**4 / sum(x**4 for x in w) for k, v in zip(LABELS, w, strict=True)}
)


def chances(**given):
    return dict.fromkeys(LABELS, 0.0) | given


@pytest.fixture(scope="module")
def info(classifier):
    floors = {label: 0.1 if label in classifier.info.malignant else 0.25 for label in LABELS}
    return replace(classifier.info, thresholds=Thresholds(0.4, 0.05), candidate_floors=floors)


@pytest.fixture(scope="module")
def answer(classifier, example, info):
    template = classifier.predict(example)
    return lambda scores, flags=(): replace(template, **verdict(info, scores, flags, "dermoscopy"))


def page():
    image = Image.new("RGB", (600, 450), (235, 225, 205))
    text = "Referral form: name, date of birth, address\n" * 14
    ImageDraw.Draw(image).text((20, 20), text, (30, 30, 90), ImageFont.load_default(24))
    return np.asarray(image)


def bare_skin():
    return np.asarray(draw_lesion("nv", 0, centre=(3, 3)))


@pytest.mark.parametrize(
    ("spoil", "flag"),
    [
        (lambda x: distortions.blurred(x, 4), "blurred"),
        (lambda x: distortions.with_gains(x, 0.25), "too_dark"),
        (lambda x: distortions.with_gains(x, 1.8), "too_bright"),
        (distortions.greyscale, "greyscale"),
        (lambda x: prepare(x, 100), "too_small"),
        (lambda x: np.full_like(x, (220, 170, 160)), "no_lesion"),
        (lambda x: np.random.default_rng(0).integers(0, 256, x.shape, np.uint8), "not_skin"),
        (lambda x: page(), "not_skin"),
    ],
)
def test_a_poor_photo_gets_a_reason_and_no_diagnosis(classifier, example, spoil, flag):
    found = classifier.predict(spoil(prepare(example, 224)))
    assert (found.triage, flag in found.flags) == ("unassessable", True)
    assert found.advice == ADVICE[found.flags[0]]
    assert found.differential == [] and sum(found.scores.values()) == pytest.approx(1, abs=1e-5)
    printed = found.to_dict()
    nulls = ("top", "probabilities", "malignant_probability", "candidates")
    assert [printed[key] for key in nulls] == [None] * 4
    with pytest.raises(ValueError, match="no top class"):
        found.gradcam()


def test_bare_skin_is_refused(classifier):
    assert classifier.predict(bare_skin()).triage == "unassessable"


def test_each_flag_comes_once_and_a_broken_measure_refuses():
    checks = [Check("a", 1), Check("b", 1), Check("a", 1), Check("c", 1)]
    assert failed(checks, [2, 1, 2, float("nan")]) == ("a", "c")


def test_triage_comes_from_the_risk_and_not_from_the_top_class(answer):
    assert answer(chances(nv=0.55, mel=0.25, bcc=0.2)).triage == "urgent"
    assert answer(chances(nv=0.9, mel=0.1)).triage == "review"
    assert answer(chances(nv=0.5, bkl=0.46, mel=0.04)).triage == "routine"


def test_the_differential_widens_with_doubt_and_sooner_for_cancers(answer):
    assert answer(chances(nv=0.95, mel=0.05)).candidates == ("nv",)
    assert answer(chances(nv=0.68, bkl=0.2, mel=0.12)).candidates == ("nv", "mel")
    assert answer(chances(nv=0.4, bkl=0.3, mel=0.3)).candidates == ("nv", "bkl", "mel")


@given(st.lists(scores, min_size=1, max_size=4), st.booleans())
def test_a_lesion_is_as_urgent_as_its_worst_photo(answer, info, photos, one_refused):
    answers = [answer(each) for each in photos]
    refused = [answer(chances(mel=1.0), ("blurred",))] * one_refused
    whole = combine(info, [*refused, *answers])
    assert URGENCY[whole.triage] == max(URGENCY[each.triage] for each in [*refused, *answers])
    assert whole.triage != "unassessable" and whole.flags == ("blurred",) * one_refused
    assert whole.probabilities["mel"] == pytest.approx(np.mean([each["mel"] for each in photos]))


def test_a_lesion_with_no_usable_photo_is_unassessable(answer, info):
    whole = combine(info, [answer(chances(nv=1.0), (flag,)) for flag in ("blurred", "too_dark")])
    assert (whole.triage, whole.top, whole.flags) == ("unassessable", None, ("blurred", "too_dark"))


def test_flips_give_a_mirrored_photo_the_same_answer_and_mirrored_maps(classifier):
    photo = prepare(np.asarray(draw_lesion("nv", 0, centre=(0.35, 0.4))), 224)
    one, other = map(Classifier("lite", flips=True).predict, (photo, photo[:, ::-1]))
    assert one.scores == pytest.approx(other.scores, abs=1e-6)
    assert one.class_maps == pytest.approx(other.class_maps[:, ::-1], abs=1e-4)
    assert one.scores != pytest.approx(classifier.predict(photo).scores, abs=1e-6)


class Scripted:
    def __init__(self, info, path, reply):
        self.info, self.path, self.reply, self.asked = info, path, reply, 0

    def predict(self, photo):
        self.asked += 1
        return self.reply


@given(scores, scores)
def test_the_cascade_asks_where_the_triage_could_rise_and_never_lowers_it(
    answer, info, example, quick, careful
):
    first = Scripted(info, example, answer(quick))
    second = Scripted(replace(info, name="larger"), example, answer(careful))
    found, risk = Cascade(first, second).predict(example), first.reply.malignant_probability
    is_asked = risk < 0.05 or 0.2 <= risk < 0.4
    assert (second.asked, found.scores) == (is_asked, careful if is_asked else quick)
    heard = [first.reply, *[second.reply] * is_asked]
    assert URGENCY[found.triage] == max(URGENCY[each.triage] for each in heard)


def test_a_second_model_gets_no_photo_of_a_type_that_it_would_refuse(answer, info, example):
    first = Scripted(info, example, replace(answer(chances(nv=1.0)), photo_type="close_up"))
    second = Scripted(replace(info, name="larger", photo_types=("dermoscopy",)), example, None)
    assert Cascade(first, second).predict(example) is first.reply


def test_a_second_model_may_know_fewer_labels(answer, info, example):
    fewer = replace(info, name="larger", labels=("mel", "nv"), malignant=("mel",))
    quick = answer(chances(nv=0.98, bcc=0.02))
    careful = replace(quick, **verdict(fewer, {"mel": 0.6, "nv": 0.4}, (), "dermoscopy"))
    found = Cascade(Scripted(info, example, quick), Scripted(fewer, example, careful))
    whole = combine(info, [quick, found.predict(example)])
    assert whole.triage == "urgent"
    assert whole.scores == pytest.approx(chances(mel=0.3, nv=0.69, bcc=0.01))


def test_a_cascade_needs_labels_that_agree_and_two_names(classifier, example):
    with pytest.raises(ModelError, match="both models are named lite-int8"):
        Cascade(classifier, classifier)
    for changes in ({"malignant": ("mel",)}, {"labels": (*classifier.info.labels, "wart")}):
        with pytest.raises(ModelError, match="labels are not among those of lite-int8"):
            Cascade(classifier, Scripted(replace(classifier.info, **changes), example, None))
