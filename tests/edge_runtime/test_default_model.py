"""`plus` as shipped: both types of photo, any framing, and a refusal where it cannot judge."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from benchmarks.studies.framing import through_a_clip_on, with_border
from edge_runtime import Classifier
from edge_runtime.answers.triage import Rules, Thresholds
from edge_runtime.answers.verdict import photo_type_for, verdict
from edge_runtime.datasets import read_dataset
from edge_runtime.model_file import read_split
from edge_runtime.photo import prepare
from train.data import distortions


@pytest.fixture(scope="module")
def plus():
    return Classifier()


@pytest.fixture(scope="module")
def lesions(real_data):
    """Of the released models' training data or not: these tests score no diagnosis."""
    return [prepare(path, 448) for path in sorted((real_data / "full_size").glob("*.jpg"))[::3]]


def test_it_is_the_default_and_within_its_size(plus):
    assert plus.info.name == "plus-int8" and plus.path.stat().st_size <= 30e6
    assert plus.info.malignant == ("akiec", "bcc", "mel", "scc")
    assert (plus.info.framing, plus.info.photo_types) == ("trim", ("dermoscopy", "close_up"))


def test_it_has_the_same_test_images_as_lite(plus, classifier):
    assert read_split(classifier.path).part_of == read_split(plus.path).part_of


def test_each_type_of_photo_has_its_own_thresholds(plus):
    close_ups = Rules(Thresholds(0.25, None), dict.fromkeys(plus.info.labels, 0.01))
    info = replace(plus.info, thresholds=Thresholds(0.5, 0.1), close_ups=close_ups)

    def triage(risk, measure):
        scores = dict.fromkeys(info.labels, 0.0) | {"scc": risk, "nv": 1 - risk}
        return verdict(info, scores, (), photo_type_for(info, [0, measure]))["triage"]

    assert [triage(risk, -1) for risk in (0.05, 0.3)] == ["routine", "review"]
    assert [triage(risk, 1) for risk in (0.05, 0.3)] == ["review", "urgent"]


def test_it_tells_close_ups_from_dermoscopy(plus, real_data):
    samples = read_dataset(real_data / "milk10k_sample").samples[:40]
    answers = plus.predict_many(sample.path for sample in samples)
    assert sum(a.photo_type == s.photo_type for a, s in zip(answers, samples, strict=True)) >= 35


@pytest.mark.parametrize("frame", [with_border, through_a_clip_on])
def test_a_surround_barely_moves_the_risk_and_gets_no_heat(plus, lesions, frame):
    def risk(answer):
        return sum(answer.scores[label] for label in plus.info.malignant)

    plain, framed = (list(plus.predict_many(each)) for each in (lesions, map(frame, lesions)))
    assert np.mean([abs(risk(a) - risk(b)) for a, b in zip(plain, framed, strict=True)]) < 0.1
    for maps in (answer.class_maps for answer in framed):
        assert maps.shape == (28, 28, 8) and not maps[:, :2].any() and maps[14, 14].all()


@pytest.mark.parametrize(
    ("flag", "spoil"),
    {
        "swapped_channels": lambda pixels: pixels[..., ::-1].copy(),
        "blurred": lambda pixels: distortions.blurred(pixels, 8),
        "too_dark": lambda pixels: distortions.with_gains(pixels, 0.15),
        "greyscale": distortions.greyscale,
        "no_lesion": lambda pixels: np.broadcast_to(pixels[20, 112], pixels.shape).copy(),
    }.items(),
)
def test_a_spoiled_photo_is_refused_for_its_cause(plus, lesions, flag, spoil):
    answers = list(plus.predict_many(map(spoil, lesions)))
    assert {(answer.triage, answer.photo_type) for answer in answers} == {("unassessable", None)}
    assert sum(flag in answer.flags for answer in answers) >= 9
    assert not any("dermatoscope" in answer.advice for answer in answers)


def test_the_command_answers_with_it_and_keeps_the_isic_columns(edge_derm, plus, example, tmp_path):
    (line,) = edge_derm("infer", example, "--json", "--isic-csv", tmp_path / "o.csv").lines
    assert (line["model"], line["photo_type"]) == ("plus-int8", "dermoscopy")
    assert line["probabilities"] == pytest.approx(plus.predict(example).probabilities, abs=1e-4)
    (row,) = csv.DictReader((tmp_path / "o.csv").read_text().splitlines())
    assert list(row) == ["image", "MEL", "NV", "BCC", "AKIEC", "BKL", "DF", "VASC"]
    assert float(row["AKIEC"]) == line["probabilities"]["akiec"] + line["probabilities"]["scc"]


def test_its_companion_is_asked_for_by_the_command_that_writes_it(
    edge_derm, example, monkeypatch, tmp_path
):
    monkeypatch.setenv("EDGE_DERM_HOME", str(tmp_path))
    done = edge_derm("infer", example, "--explain", "gradcam", "--companion")
    assert done.status == 2 and "run `edge-derm convert plus` once" in done.err


def test_shap_adds_up_on_a_trimmed_photo_and_spares_the_surround(classifier, example):
    pytest.importorskip("shap")
    from edge_runtime.explanation import Explainer
    from edge_runtime.figure import draw_figure

    photo = np.pad(np.asarray(Image.open(example)), [(0, 0), (600, 0), (0, 0)])
    answer = classifier.predict(photo)
    explained = Explainer(classifier, shap=True, budget=64).explain(photo, answer)
    values = explained.shap.values
    assert explained.shap.base + values.sum() == pytest.approx(answer.scores[answer.top], abs=1e-5)
    assert not values[:, :14].any() and (explained.shap.regions[:, :14] == -1).all()
    assert np.unravel_index(explained.gradcam.argmax(), (28, 28))[1] in range(17, 25)
    assert draw_figure(photo, answer, explained).width == 1208
