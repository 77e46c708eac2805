"""`edge-derm benchmark`, as a user calls it."""

import csv
import json
import shutil
from dataclasses import replace

import pytest

from benchmarks.results_file import read_results, write_results
from edge_runtime.datasets import Split, read_dataset
from edge_runtime.model_file import read_info, write_model
from train import synthetic

QUICK = ("--rounds", 1, "--seconds", 0.01, "--threads", 1, "--delegate", "cpu")
LABELS = ("mel", "nv", "bcc")


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """Three drawings under each of three labels, so that some calls are right and some wrong."""
    folder = tmp_path_factory.mktemp("clinic")
    drawings = [synthetic.draw_lesion(label, 0) for label in LABELS]
    for turn, label in enumerate(LABELS):
        for number, drawing in enumerate(drawings):
            synthetic.save_photo(drawing.rotate(turn), folder / label / f"{number}.jpg")
    return folder


@pytest.fixture(scope="module")
def trained_on_two(classifier, clinic, tmp_path_factory):
    """lite, with a split that says it learned from two of the clinic's images."""
    learned = [sample for sample in read_dataset(clinic).samples if sample.label == "nv"][:2]
    split = Split("lesion", 0, {learned[0].key: "train", learned[1].key: "validation"})
    content = classifier.path.read_bytes()
    graph = content[: content.rindex(b"PK\3\4", 0, content.rindex(b"PK\3\4"))]
    path = tmp_path_factory.mktemp("models") / "mine.tflite"
    write_model(path, graph, replace(read_info(classifier.path), name="mine"), split)
    return path, {sample.path for sample in learned}


@pytest.fixture(scope="module")
def measured(edge_derm, clinic, trained_on_two, tmp_path_factory):
    out = tmp_path_factory.mktemp("measured")
    more = ("--rounds", 2, "--threads", 2, "--delegate", "absent.so", "--sustained", 0.1)
    done = edge_derm("benchmark", trained_on_two[0], "--data", clinic, "--out", out, *QUICK, *more)
    assert done.status == 0, done.err
    return done, out, read_results(out)[0]


def test_every_figure_is_recorded(measured, trained_on_two):
    done, _, run = measured
    assert [(row.delegate, row.threads, row.backend) for row in run.rows] == [
        ("cpu", 1, "cpu"),
        ("cpu", 2, "cpu"),
        ("absent.so", 2, None),
    ]
    assert f"absent.so is unavailable for mine: {run.rows[2].unavailable}" in done.out
    assert run.board.versions.keys() >= {"edge-derm", "python", "numpy", "pillow"}
    for row in run.rows[:2]:
        speed = row.speed
        assert (row.file_mb, row.whole_graph) == (trained_on_two[0].stat().st_size / 1e6, True)
        assert (len(speed.turns), speed.samples >= 6) == (2, True)
        assert 20 < speed.peak_memory_mb < 500
        for stage in (speed.decode, speed.infer, speed.explain):
            assert 0 < stage.p50.value <= stage.p90.value <= stage.p99.value < speed.total.p99.value
        assert row.sustained.windows[-1].until_seconds > 0


def test_accuracy_is_the_classifiers_on_the_images_it_did_not_learn(
    measured, classifier, clinic, trained_on_two
):
    done, _, run = measured
    calls = {label: [] for label in LABELS}
    for photo in set(clinic.glob("*/*.jpg")) - trained_on_two[1]:
        scores = classifier.predict(photo).scores
        calls[photo.parent.name].append(max(scores, key=scores.get))
    right = {label: tops.count(label) for label, tops in calls.items()}
    caught = sum(top in classifier.info.malignant for top in calls["mel"] + calls["bcc"])
    found = run.rows[0].accuracy
    assert (found.source, found.images, found) == ("measured", 7, run.rows[1].accuracy)
    assert found.accuracy.value == pytest.approx(sum(right.values()) / 7)
    assert found.balanced_accuracy.value == pytest.approx(
        (right["mel"] / 3 + right["bcc"] / 3 + right["nv"]) / 3
    )
    assert found.malignant_sensitivity.value == pytest.approx(caught / 6)
    assert (len(found.wrong), len(found.missed)) == (7 - sum(right.values()), 6 - caught)
    assert "Left out 2 images" in done.err
    assert "an interval only with about five lesions of each class" in done.out


def test_the_csv_and_the_terminal_agree_with_the_json(measured):
    done, out, run = measured
    assert json.loads((out / "benchmark.json").read_text())["format_version"] == 1
    rows = list(csv.DictReader((out / "benchmark.csv").read_text().splitlines()))
    for written, row in zip(rows[:2], run.rows, strict=False):
        assert float(written["infer_p99_ms"]) == pytest.approx(row.speed.infer.p99.value, abs=1e-4)
        assert float(written["accuracy"]) == pytest.approx(row.accuracy.accuracy.value, abs=1e-4)
    assert (rows[2]["unavailable"], rows[2]["total_p90_ms"]) == (run.rows[2].unavailable, "")
    (best,) = (row for row in rows if row["recommended"] == "true")
    assert float(best["total_p90_ms"]) == min(float(row["total_p90_ms"]) for row in rows[:2])
    assert f"--delegate cpu --threads {best['threads']}\n" in done.out


def test_accuracy_may_come_from_an_earlier_result_or_the_file(
    edge_derm, measured, trained_on_two, classifier, tmp_path
):
    _, out, run = measured
    edge_derm("benchmark", trained_on_two[0], "--accuracy-from", out, *QUICK, "--out", tmp_path)
    assert read_results(tmp_path)[0].rows[0].accuracy == replace(
        run.rows[0].accuracy, source="earlier result"
    )

    done = edge_derm("benchmark", "--form", "int8", "--explain", "none", *QUICK, cwd=tmp_path)
    (row,) = read_results(tmp_path / "runs/benchmark")[0].rows
    assert (done.status, row.model, row.speed.explain) == (0, "lite-int8", None)
    assert (row.accuracy.source, row.accuracy.accuracy.value) == (
        "model file",
        classifier.info.measured["accuracy"],
    )


def test_results_merge_and_a_regression_or_an_unmet_budget_fails(edge_derm, made_up, tmp_path):
    for name, run in {
        "pi": made_up.run(made_up.row("lite", 20)),
        "slower": made_up.run(made_up.row("lite", 30)),
        "spoiled": made_up.run(made_up.row("lite", 30), warnings=["Too hot."]),
        "jetson": made_up.run(made_up.row("lite", 8), device="=Jetson"),
    }.items():
        write_results(tmp_path / name, [run], {})

    def call(*arguments):
        return edge_derm("benchmark", "--out", "out", *arguments, cwd=tmp_path)

    done = call("--merge", "pi", "--merge", "jetson", "--merge", "pi", "--max-latency", 10)
    assert (done.status, done.out.count("Nothing runs within 10 ms")) == (1, 1)
    assert [run.device for run in read_results(tmp_path / "out")] == ["Raspberry Pi 5", "=Jetson"]
    choices = json.loads((tmp_path / "out/benchmark.json").read_text())["choices"]
    assert [each["recommended"] for each in choices] == [
        None,
        {"model": "lite", "delegate": "cpu", "threads": 1},
    ]
    assert "\n'=Jetson," in (tmp_path / "out/benchmark.csv").read_text()

    for result, more, status, verdict in (
        ("slower", [], 1, "Regression: 4 of 8 figures"),
        ("slower", ["--tolerance", 60], 0, "No regression in 8 figures"),
        ("spoiled", [], 3, "Inconclusive"),
    ):
        done = call("--merge", result, "--compare", "pi", *more)
        assert (done.status, verdict in done.out) == (status, True)


def test_a_run_in_which_nothing_works_fails(edge_derm, tmp_path):
    done = edge_derm("benchmark", "lite-int8", "--delegate", "absent.so", "--out", tmp_path)
    assert (done.status, "Nothing ran." in done.out) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nonesuch"], "nonesuch: no such model"),
        (["empty"], "empty: the folder holds no model file"),
        (["--photos", "empty"], "empty: the folder holds no photos"),
        (["--photos", "pi.json"], "pi.json: the file is not a JPEG"),
        (["--data", "unknown"], "unknown: labels that the model does not know: wart"),
        (["--data", "cut", "--photos", "unknown"], "a.jpg: the file is cut short"),
        (["--seconds", "nan"], "it must be a number above 0"),
        (["--images", 5], "--images goes with --data"),
        (["--merge", "absent.json"], "absent.json: No such file"),
        (["--compare", "pi.json"], "pi.json: no run on"),
        (["--compare", "empty", "--out", "empty"], "empty: this run would overwrite it"),
    ],
)
def test_a_wrong_call_fails_before_any_timing(
    edge_derm, made_up, example, tmp_path, arguments, message
):
    (tmp_path / "empty").mkdir()
    (tmp_path / "unknown/wart").mkdir(parents=True)
    shutil.copy(example, tmp_path / "unknown/wart")
    (tmp_path / "cut/nv").mkdir(parents=True)
    (tmp_path / "cut/nv/a.jpg").write_bytes(example.read_bytes()[:5000])
    write_results(tmp_path / "pi.json", [made_up.run(made_up.row("lite", 20))], {})
    done = edge_derm("benchmark", *arguments, cwd=tmp_path)
    assert (done.status, done.out, (tmp_path / "runs").exists()) == (2, "", False)
    assert message in done.err
