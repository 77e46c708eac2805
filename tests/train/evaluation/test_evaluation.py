"""`edge-derm evaluate` as users run it, and its page in a browser."""

import base64
import csv
import io
import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from edge_runtime import Classifier, Patient
from edge_runtime.datasets import Split, read_dataset
from edge_runtime.datasets.metrics import softmax
from edge_runtime.explanation.colours import under_heat
from edge_runtime.model_file import write_model
from edge_runtime.photo import read_upright
from train.evaluation.models import open_model
from train.evaluation.page.gallery import error_card
from train.synthetic import draw_lesion

MARKUP = "<script>document.title='x'</script>"
FORMULA_LABEL = '=<i>"nævus"&amp;'
LABELS = ("akiec", "bcc", "bkl", "df", "mel", FORMULA_LABEL, "scc", "vasc")
IMAGES = 24


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """Naevi, two photos of each, labelled in turn as three things, so that errors abound."""
    folder = tmp_path_factory.mktemp("clinic")
    naevus = draw_lesion("nv", seed=4)
    with (folder / "labels.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "lesion_id", "dx", "Source", "Sex", "age_approx", "site"])
        for row in range(IMAGES):
            name = f"{row:02} <u>é&{'long' * 20}.jpg"
            naevus.rotate(row / 4).save(folder / name, comment="Jane Doe")
            label = ("mel", "bcc", FORMULA_LABEL)[row // 2 % 3]
            source = MARKUP if row < 16 else "@Clinic"
            writer.writerow([name, row // 2, label, source, "MF"[row % 2], "45.0", ""])
    return folder


@pytest.fixture(scope="module")
def model(classifier, clinic, tmp_path_factory):
    """The shipped graph, said to have learned lesions 0 and 1 and to hold lesion 2 in two parts."""
    key = {int(sample.path.name[:2]): sample.key for sample in read_dataset(clinic).samples}
    parts = {0: "train", 2: "validation", 3: "validation", 4: "train", 5: "test"}
    split = Split("paper", 0, {key[row]: part for row, part in parts.items()})
    path = tmp_path_factory.mktemp("model") / "clinic.tflite"
    content = classifier.path.read_bytes()
    graph = content[: content.rindex(b"PK\3\4", 0, content.index(b"edge-derm.json"))]
    write_model(path, graph, replace(classifier.info, labels=LABELS), split)
    return path


class Evaluation:
    def __init__(self, edge_derm, model, data, out, *options):
        self.done = edge_derm("evaluate", model, "--data", data, "--out", out, *options)
        assert self.done.status == 0, self.done.err
        self.report = json.loads((out / "evaluation.json").read_text())
        self.page = out / "evaluation.html"
        with (out / "predictions.csv").open(encoding="utf-8", newline="") as file:
            self.rows = sorted(csv.DictReader(file), key=lambda row: row["path"])


@pytest.fixture(scope="module")
def everything(edge_derm, model, clinic, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    return Evaluation(edge_derm, model, clinic, out, "--include-trained")


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("install Chromium to test the page")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def test_learned_images_and_their_twins_are_left_out(edge_derm, model, clinic, tmp_path):
    found = Evaluation(edge_derm, model, clinic, tmp_path)
    assert "Left out 5 images" in found.done.err
    assert [row["exposure"] for row in found.rows] == ["same lesion"] + ["unseen"] * 18
    assert (found.report["part"], found.report["include_trained"]) == ("test", False)
    assert "The split is by image: 1 of the 19 images" in found.done.out


def test_one_new_photo_with_the_report_written_beside_it(edge_derm, example, tmp_path):
    (tmp_path / "nv").mkdir()
    shutil.copy(example, tmp_path / "nv")
    found = Evaluation(edge_derm, "lite", tmp_path, tmp_path)
    assert (found.report["cautions"], found.report["errors"]) == ([], [])
    assert "Caution" not in found.done.out
    assert "specificity at 95% sensitivity  -\n" in found.done.out
    shutil.copy(example.parents[1] / "docs/gradcam.jpg", tmp_path / "nv")
    assert len(read_dataset(tmp_path).samples) == 2  # predictions.csv is no label table.


def test_learned_images_are_scored_only_on_request_and_marked(everything):
    report = everything.report
    assert (report["images"], report["part"], report["include_trained"]) == (IMAGES, "all", True)
    (caution,) = report["cautions"]
    assert caution.startswith("NOT A FAIR TEST: with --include-trained, 6 of the 24 images")
    assert caution in everything.done.out
    seen = ["train", "same lesion", "validation", "validation", "train", "same lesion", "unseen"]
    assert [row["exposure"] for row in everything.rows[:7]] == seen


def test_the_terminal_shows_each_source_left_out(everything):
    (line,) = (line for line in everything.done.out.splitlines() if line.startswith("@clinic"))
    accuracy = everything.report["without_source"]["@clinic"]["accuracy"]["value"]
    assert line.split()[1:3] == ["16", f"{accuracy:.3f}"]


def test_predictions_are_those_of_infer_and_hold_no_formula(everything, classifier):
    row = everything.rows[-1]
    prediction = classifier.with_patient(classifier.predict(row["path"]), Patient(45))
    found = [float(row[f"p_{label}"]) for label in LABELS]
    assert found == pytest.approx(list(prediction.scores.values()))
    assert float(row["malignant_probability"]) == pytest.approx(prediction.malignant_probability)
    cells = [row[column] for column in ("label", "source", "sex", "age", "site")]
    assert cells == [f"'{FORMULA_LABEL}", "'@clinic", "female", "45.0", ""]


def test_triage_counts_are_those_of_infer(everything, model):
    opened = Classifier(model)
    alone = opened.predict_many(row["path"] for row in everything.rows)
    answers = [opened.with_patient(answer, Patient(45)) for answer in alone]
    pairs = zip(answers, everything.rows, strict=True)
    melanomas = [answer for answer, row in pairs if row["label"] == "mel"]
    counts = everything.report["triage"]["overall"]["melanoma"]
    assert counts["images"] == len(melanomas) > 0
    for level in ("urgent", "review", "routine", "unassessable"):
        assert counts[level] == sum(answer.triage == level for answer in melanomas)
    assert counts["covered"] == sum("mel" in (answer.candidates or ()) for answer in melanomas)
    assert "melanoma, without @clinic" in everything.done.out


def test_data_that_was_all_learned_is_refused(edge_derm, model, clinic, tmp_path):
    (tmp_path / "mel").mkdir()
    shutil.copy(next(clinic.glob("00*")), tmp_path / "mel")
    done = edge_derm("evaluate", model, "--data", tmp_path)
    assert (done.status, done.out) == (2, "")
    assert "no images are left" in done.err
    assert "--include-trained" in done.err


def test_a_damaged_photo_stops_the_run_and_leaves_no_report(edge_derm, tmp_path):
    (tmp_path / "data/mel").mkdir(parents=True)
    (tmp_path / "data/mel/a.jpg").touch()
    done = edge_derm("evaluate", "lite", "--data", "data", "--out", "out", cwd=tmp_path)
    assert (done.status, done.err) == (2, "error: data/mel/a.jpg: the file is empty\n")
    assert not list((tmp_path / "out").iterdir())


def test_a_part_cannot_go_with_every_image(edge_derm, clinic):
    options = ("--data", clinic, "--part", "validation", "--include-trained")
    done = edge_derm("evaluate", "lite", *options)
    assert (done.status, "cannot go with --part" in done.err) == (2, True)


def test_a_checkpoints_maps_average_to_its_logits(lite_run, synthetic_data):
    opened, samples = open_model(str(lite_run)), read_dataset(synthetic_data).samples[:3]
    bias = opened._network.get_layer("logits").get_weights()[1]
    logits = np.array([opened.class_maps(s.path).mean(axis=(0, 1)) + bias for s in samples])
    assert softmax(logits) == pytest.approx(opened.probabilities(samples), abs=1e-3)


@pytest.mark.parametrize("width", [360, 1280])
def test_the_page_in_a_browser(browser, everything, width):
    page = browser.new_page(viewport={"width": width, "height": 800})
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(everything.page.as_uri())
    assert (requests, complaints) == ([everything.page.as_uri()], [])
    assert page.evaluate("document.documentElement.scrollWidth") <= width

    report, header = everything.report, page.inner_text("header")
    for warning in ("not a medical device", "patients' photos", *report["cautions"]):
        assert warning in header
    assert page.locator("dd b").first.inner_text() == f"{report['accuracy']:.3f}"
    assert page.locator("script, i, u").count() == 0
    for text in (MARKUP, FORMULA_LABEL, "<u>é&"):
        assert text in page.inner_text("main")

    rows = page.locator(".confusion tbody tr").all()
    counts = [[int(t.split()[0]) for t in row.locator("td").all_inner_texts()] for row in rows]
    assert counts == report["confusion"]
    assert page.locator(".missed").count() == 2
    no_images = page.locator("#classes tbody tr").first.locator("td b").all_inner_texts()
    assert no_images == ["-"] * 4
    assert "few lesions: 4" in page.inner_text("#groups")
    assert page.locator("#roc-curves svg .curve").count() == 4
    assert page.locator("#calibration circle").count() == len(report["reliability"])
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert widths == [256] * 3 * 8

    page.get_by_role("link", name="Worst errors").click()
    heading = page.get_by_role("heading", name="Missed melanoma: 4 shown of 8")
    assert 0 <= heading.bounding_box()["y"] < 800


def test_the_page_shows_each_labels_own_map_and_none_of_the_files_metadata(
    browser, everything, classifier
):
    page = browser.new_page()
    page.goto(everything.page.as_uri())
    sources = page.evaluate("[...document.images].slice(0, 3).map(image => image.src)")
    files = [base64.b64decode(source.split(",")[1]) for source in sources]
    assert not any(b"Jane Doe" in file for file in files)
    path = everything.report["errors"][0]["worst"][0]["image"]
    photo, prediction = read_upright(path, 256), classifier.predict(path)
    views = [photo, *(under_heat(photo, prediction.gradcam(label)) for label in ("nv", "mel"))]
    for index, file in enumerate(files):
        shown = np.asarray(Image.open(io.BytesIO(file)), float)
        assert np.argmin([np.abs(shown - view).mean() for view in views]) == index


def test_an_error_with_no_heat_says_that_it_has_no_map(example):
    error = {"image": str(example), "top": "nv", "label": "mel", "malignant_probability": None}
    maps = np.dstack([np.eye(7), np.zeros((7, 7))])
    card = error_card(error | {"probabilities": {"nv": 0.75, "mel": 0.25}}, lambda path: maps)
    captions = [caption.text for caption in card.iter("figcaption")]
    assert captions == ["photo", "called: nv 75.0%", "true: mel 25.0%, no map"]


def test_a_refused_photo_is_shown_as_refused_and_not_as_called(edge_derm, example, tmp_path):
    for label, mode in (("nv", "RGB"), ("mel", "L")):
        (tmp_path / "data" / label).mkdir(parents=True)
        Image.open(example).convert(mode).save(tmp_path / "data" / label / f"{label}.png")
    assert edge_derm("evaluate", "lite", "--data", "data", "--out", "o", cwd=tmp_path).status == 0
    page = (tmp_path / "o/evaluation.html").read_text()
    assert "mel refused as greyscale" in page and "mel called" not in page
    rows = csv.DictReader((tmp_path / "o/predictions.csv").read_text().splitlines())
    assert {row["label"]: (row["top"], row["triage"], row["flags"]) for row in rows} == {
        "nv": ("nv", "review", ""),
        "mel": ("", "unassessable", "greyscale"),
    }
