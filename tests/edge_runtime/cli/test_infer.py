import csv
import os
import shutil
import sys

import pillow_heif
import pytest
from PIL import Image

from train.synthetic import draw_lesion

INFER = ("infer", "--model", "lite")


def rows(path):
    return list(csv.reader(path.read_text(encoding="utf-8").splitlines()))


def copies(example, folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(example, folder / name)


def test_the_default_output_is_a_ranked_differential(edge_derm, classifier, example):
    done, expected = edge_derm(*INFER, example), classifier.predict(example)
    lines = done.out.splitlines()
    assert (done.status, done.err) == (0, "")
    assert lines[1] == (
        f"  triage: review (probability of malignancy {expected.malignant_probability:.1%})"
    )
    assert [line.split()[:2] for line in lines[2:10]] == [
        [label, f"{probability:.1%}"] for label, probability in expected.differential
    ]
    assert "not a medical device" in done.out


def test_json_keeps_order_and_goes_on_after_bad_files(edge_derm, classifier, example, tmp_path):
    (tmp_path / "cut.jpg").write_bytes(example.read_bytes()[:9000])
    (tmp_path / "empty").mkdir()
    paths = ("cut.jpg", example, "gone.jpg", "empty", "-")
    done = edge_derm(*INFER, *paths, "--json", cwd=tmp_path, stdin=example.read_bytes())
    cut, answer, gone, empty, piped = done.lines
    assert (done.status, done.err) == (1, "")
    assert cut == {"image": "cut.jpg", "error": "the file is cut short"}
    assert gone == {"image": "gone.jpg", "error": "no such file or directory"}
    assert empty == {"image": "empty", "error": "the folder holds no photos"}
    assert list(answer.pop("timing_ms")) == ["decode", "infer", "total"]
    expected = classifier.predict(example)
    assert answer == {
        "image": str(example),
        "model": "lite-int8",
        "backend": "cpu",
        "top": "nv",
        "probabilities": expected.probabilities,
        "malignant_probability": expected.malignant_probability,
        "whole_graph": expected.whole_graph,
        "candidates": list(expected.candidates),
        "photo_type": "dermoscopy",
        "triage": expected.triage,
        "flags": [],
        "advice": None,
        "context": [],
        "photos_alone": None,
    }
    assert (piped["image"], piped["probabilities"]) == ("-", answer["probabilities"])


def test_a_bad_file_is_one_line_on_standard_error(edge_derm, tmp_path):
    (tmp_path / "a.jpg").touch()
    done = edge_derm(*INFER, "a.jpg", cwd=tmp_path)
    assert (done.status, done.out, done.err) == (1, "", "error: a.jpg: the file is empty\n")


def test_a_folder_yields_its_photos_and_nothing_else(edge_derm, example, tmp_path):
    copies(example, tmp_path, "b.JPG", "a.png", "export.dat", "sub/痣.jpg")
    copies(example, tmp_path, "._b.JPG", "__MACOSX/c.jpg", ".cache/d.jpg", "a.gradcam.png")
    (tmp_path / "notes.txt").write_text("not a photo")
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    done = edge_derm(*INFER, ".", "--json", cwd=tmp_path)
    names = [line["image"] for line in done.lines]
    assert (done.status, names) == (0, ["./a.png", "./b.JPG", "./export.dat", "./sub/痣.jpg"])


def test_isic_csv_is_the_challenge_s_format_and_safe_in_a_spreadsheet(
    edge_derm, classifier, example, tmp_path
):
    copies(example, tmp_path, "ISIC_1.jpg", "=1+1.jpg", "x/ISIC_1.jpg")
    edge_derm(
        *INFER, "ISIC_1.jpg", "=1+1.jpg", "x", "gone.jpg", "--isic-csv", "o.csv", cwd=tmp_path
    )
    header, *body = rows(tmp_path / "o.csv")
    assert header == ["image", "MEL", "NV", "BCC", "AKIEC", "BKL", "DF", "VASC"]
    assert [row[0] for row in body] == ["ISIC_1", "'=1+1", "x/ISIC_1.jpg"]
    expected = dict(classifier.predict(example).probabilities)
    expected["akiec"] += expected["scc"]
    assert [float(cell) for cell in body[0][1:]] == [expected[c.lower()] for c in header[1:]]


def test_csv_never_replaces_a_photo_or_empties_a_table(edge_derm, example, tmp_path):
    copies(example, tmp_path, "a.jpg", "b.jpg")
    assert edge_derm(*INFER, "--csv", "a.jpg", "b.jpg", cwd=tmp_path).status == 2
    assert (tmp_path / "a.jpg").read_bytes() == example.read_bytes()
    (tmp_path / "o.csv").write_text("earlier results")
    assert edge_derm(*INFER, "typo.jpg", "--csv", "o.csv", cwd=tmp_path).status == 1
    assert (tmp_path / "o.csv").read_text() == "earlier results"


def test_each_photo_gets_its_own_overlay(edge_derm, example, tmp_path):
    copies(example, tmp_path, "x/a.jpg", "y/a.jpg")
    done = edge_derm(*INFER, ".", "--explain", "gradcam", "--out", "maps", "--json", cwd=tmp_path)
    written = [line["gradcam"] for line in done.lines]
    assert written == ["maps/a.gradcam.png", "maps/a-2.gradcam.png"]
    with Image.open(tmp_path / written[1]) as overlay:
        assert overlay.size == (600, 522)


def test_a_refused_photo_gets_advice_and_is_scored_only_for_isic(edge_derm, example, tmp_path):
    Image.open(example).convert("L").save(tmp_path / "grey.png")
    done = edge_derm(*INFER, "grey.png", "--isic-csv", "o.csv", cwd=tmp_path)
    assert done.status == 0
    assert done.out.splitlines()[1:4] == [
        "  triage: unassessable",
        "  greyscale: The photo has no colour. Take it again in colour.",
        "",
    ]
    assert sum(map(float, rows(tmp_path / "o.csv")[1][1:])) == pytest.approx(1, abs=1e-5)


def test_photos_of_one_lesion_get_one_answer(edge_derm, classifier, harmless, tmp_path):
    draw_lesion("mel", 0).save(other := tmp_path / "other.png")
    alone = [classifier.predict(photo) for photo in (harmless, other)]
    (whole,) = edge_derm(*INFER, harmless, other, "--lesion", "--json").lines
    assert [photo["triage"] for photo in whole["photos"]] == ["routine", alone[1].triage]
    assert (
        (whole["triage"], whole["image"])
        == (alone[1].triage, str(other))
        != ("routine", str(other))
    )
    assert whole["probabilities"]["nv"] == pytest.approx(sum(a.scores["nv"] for a in alone) / 2)


def test_a_lesion_with_an_unreadable_photo_is_not_routine(edge_derm, harmless):
    done = edge_derm(*INFER, harmless, "gone.jpg", "--lesion", "--json")
    assert (done.status, [line.get("triage") for line in done.lines]) == (1, [None, "review"])


def test_a_cascade_says_which_model_answered(edge_derm, classifier, real_data):
    photos = sorted(real_data.glob("isic2018_validation/**/*.jpg"))[:20]
    done = edge_derm("infer", *photos, "--cascade", "plus", "--json")
    urgent_from = classifier.info.thresholds.urgent_from
    asked = [
        answer.triage == "routine"
        or (answer.triage == "review" and answer.malignant_probability >= urgent_from / 2)
        for answer in classifier.predict_many(photos)
    ]
    assert [line["model"] == "plus-int8" for line in done.lines] == asked
    assert 0 < sum(asked) < len(photos)


def test_a_pipe_is_read_like_a_file(edge_derm, example):
    done = edge_derm(*INFER, "/dev/stdin", "--json", stdin=example.read_bytes())
    assert done.lines[0]["top"] == "nv"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_odd_names_cannot_drive_the_terminal_or_stop_the_run(edge_derm, example, tmp_path):
    copies(example, tmp_path, "\x1b[2J.jpg", os.fsdecode(b"caf\xe9.jpg"))
    done = edge_derm(*INFER, ".", "--csv", "o.csv", "--explain", "gradcam", cwd=tmp_path)
    assert (done.status, done.out.count("triage: ")) == (0, 2)
    assert "\x1b" not in done.out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "nothing"], "nothing: no such model"),
        (["--model", "gone.tflite"], "gone.tflite: No such file"),
        (["--threads", "0"], "--threads"),
        (["--delegate-option", "threads"], "write it as KEY=VALUE"),
        (["--label", "mel"], "go with --explain"),
        (["--explain", "gradcam", "--label", "wart"], "the model has akiec, bcc"),
        (["--explain", "shap", "--shap-budget", "5"], "--shap-budget"),
        (["--cascade", "nothing"], "nothing: no such model"),
        (["--explain", "lime"], "--explain"),
        (["-", "-"], "standard input can be read only once"),
        (["--csv", "/dev/null/o.csv"], "/dev/null"),
    ],
)
def test_a_wrong_call_exits_with_2(edge_derm, example, options, message):
    done = edge_derm(*INFER, example, *options)
    assert (done.status, done.out) == (2, "")
    assert message in done.err


def test_csv_has_a_row_for_every_input_and_no_score_for_a_refused_one(
    edge_derm, classifier, example, tmp_path
):
    Image.open(example).convert("L").save(tmp_path / "grey.png")
    (tmp_path / "cut.jpg").write_bytes(example.read_bytes()[:9000])
    edge_derm(*INFER, example, "grey.png", "cut.jpg", "--csv", "o.csv", cwd=tmp_path)
    header, good, grey, cut = rows(tmp_path / "o.csv")
    assert header[:12] == [
        "image",
        "MEL",
        "NV",
        "BCC",
        "AKIEC",
        "BKL",
        "DF",
        "VASC",
        "SCC",
        "triage",
        "flags",
        "error",
    ]
    assert float(good[2]) == classifier.predict(example).probabilities["nv"]
    assert (good[0], good[9:12], good[13]) == ("lesion", ["review", "", ""], "dermoscopy")
    assert grey == ["grey", *[""] * 8, "unassessable", "greyscale", "", "", ""]
    assert cut == ["cut", *[""] * 8, "unassessable", "", "the file is cut short", "", ""]


def test_no_picture_of_a_lesion_is_skipped(edge_derm, harmless, tmp_path):
    copies(harmless, tmp_path, "benign.jpg")
    draw_lesion("mel", 0).save(tmp_path / "a.avif", quality=90, speed=10)
    pillow_heif.from_pillow(draw_lesion("mel", 0)).save(tmp_path / "b.HIF")
    (whole,) = edge_derm(*INFER, ".", "--lesion", "--json", cwd=tmp_path).lines
    assert [photo["image"] for photo in whole["photos"]] == ["./a.avif", "./b.HIF", "./benign.jpg"]
    assert whole["triage"] != "routine"

    copies(harmless, tmp_path, "other/benign.jpg")
    draw_lesion("mel", 0).save(tmp_path / "other/c.gif")
    done = edge_derm(*INFER, "other", "--lesion", "--json", cwd=tmp_path)
    assert done.lines[0] == {
        "image": "other/c.gif",
        "error": "GIF files are not read; save it as a JPEG",
    }
    assert (done.status, done.lines[1]["triage"]) == (1, "review")


def test_each_subfolder_is_a_lesion(edge_derm, classifier, harmless, tmp_path):
    copies(harmless, tmp_path, "in/arm/1.jpg", "in/arm/2.jpg", "in/back/1.jpg", "in/loose.jpg")
    draw_lesion("mel", 0).save(melanoma := tmp_path / "in/back/2.png")
    done = edge_derm(*INFER, "in/", "--lesion", "--json", "--csv", "o.csv", cwd=tmp_path)
    found = [(line["lesion"], len(line["photos"]), line["triage"]) for line in done.lines]
    worst = classifier.predict(melanoma).triage
    assert found == [(None, 1, "routine"), ("in/arm", 2, "routine"), ("in/back", 2, worst)]
    assert [row[0] for row in rows(tmp_path / "o.csv")[1:]] == ["loose", "in/arm", "in/back"]


def test_a_subfolder_that_cannot_be_listed_is_reported_and_the_rest_answered(
    classifier, example, tmp_path, monkeypatch
):
    copies(example, tmp_path, "a.jpg", "lost+found/b.jpg", "z/c.jpg")

    def scandir(path, real=os.scandir):  # Permissions do not stop root.
        if str(path).endswith("lost+found"):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    first, shut, last = classifier.predict_many(tmp_path)
    assert (first.top, last.image) == ("nv", str(tmp_path / "z/c.jpg"))
    assert str(shut) == f"{tmp_path}/lost+found: the folder cannot be listed (Permission denied)"
