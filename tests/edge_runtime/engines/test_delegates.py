import shutil
import subprocess
from ctypes.util import find_library
from pathlib import Path
from types import SimpleNamespace

import pytest

from edge_runtime import Classifier, ModelError
from edge_runtime.engines import auto_delegate, backends, hardware, trial
from edge_runtime.engines.runtimes import Job
from edge_runtime.engines.trial import Trial

INFER = ("infer", "--model", "lite")
SWIFTSHADER = Path("/usr/lib/chromium/vk_swiftshader_icd.json")


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGE_DERM_HOME", str(tmp_path / "store"))
    return tmp_path / "store"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    path = tmp_path_factory.mktemp("delegate") / "libsoftmax.so"
    source = Path(__file__).with_name("softmax_delegate.c")
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", path, "-lm"], check=True)
    return path


@pytest.fixture
def swiftshader(monkeypatch):
    if not (SWIFTSHADER.exists() and find_library("vulkan")):
        pytest.skip("needs Debian's chromium and libvulkan1")
    monkeypatch.setenv("VK_ICD_FILENAMES", str(SWIFTSHADER))


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setenv("VK_ICD_FILENAMES", "/nowhere.json")


def test_the_cpu_names_itself(example):
    answer = Classifier("lite", delegate="cpu").predict(example)
    assert (answer.backend, answer.whole_graph) == ("cpu", True)


def test_a_library_runs_its_part_of_the_graph(edge_derm, classifier, example, library):
    done = edge_derm(*INFER, example, "--json", "--delegate", library.name, cwd=library.parent)
    (answer,) = done.lines
    assert (answer["backend"], answer["whole_graph"]) == ("libsoftmax.so", False)
    assert answer["probabilities"] == pytest.approx(classifier.predict(example).scores, abs=1e-6)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("mode=crash", "it crashed (Segmentation fault)"),
        ("mode=exit", "it ended the process with status 0"),
        ("mode=wrong", "it fails the model's self-test"),
        ("mode=idle", "it takes none of the model's operators"),
        ("speed=high", "it has no such option"),
    ],
)
def test_a_library_that_cannot_run_is_an_error(edge_derm, example, library, option, cause):
    done = edge_derm(*INFER, example, "--delegate", library, "--delegate-option", option)
    assert (done.status, done.out) == (2, "")
    assert done.err.startswith(f"error: {library}: cannot run lite-int8.tflite: ")
    assert cause in done.err


def test_a_library_that_hangs_is_stopped(library, monkeypatch):
    monkeypatch.setattr(trial, "_SECONDS_ALLOWED", 2)
    monkeypatch.setattr(trial, "_SECONDS_PER_MEGABYTE", 0)
    with pytest.raises(ModelError, match="it gave no answer in 2 s"):
        Classifier("lite", delegate=library, delegate_options={"mode": "hang"})


@pytest.mark.parametrize("mode", ["overflow", "unplugged"])
def test_a_delegate_that_fails_after_its_self_test_gives_no_answer(example, library, mode):
    classifier = Classifier("lite", delegate=library, delegate_options={"mode": mode})
    with pytest.raises(ModelError, match=r"libsoftmax\.so: failed .*use --delegate cpu"):
        classifier.predict(example)


@pytest.mark.parametrize(
    ("delegate", "options", "message"),
    [
        ("gpu", {}, "gpu: cannot run lite-int8.tflite: .*No adapters found"),
        ("npu", {}, "npu: cannot run .*leaves the whole network to the CPU"),
        ("npu", {"speed": "1"}, "npu: no option speed"),
        ("npu", {"dispatch_library_path": "/nowhere"}, "leaves the whole network to the CPU"),
        ("cpu", {"speed": "1"}, "cpu: this delegate takes no options"),
        ("tpu", {}, "tpu: no such delegate"),
        ("lib/gone.so", {}, "lib/gone.so: no such delegate library"),
        ("libgone.so.1", {}, "cannot open shared object file"),
        ("libm.so.6", {}, "undefined symbol: tflite_plugin_create_delegate"),
        ("tensorrt", {}, "needs a model from `edge-derm convert --format onnx`"),
    ],
)
def test_a_named_delegate_never_falls_back(no_gpu, delegate, options, message):
    with pytest.raises(ModelError, match=message):
        Classifier("lite", delegate=delegate, delegate_options=options)


def test_an_accelerator_must_come_close_to_the_cpu(classifier, monkeypatch):
    engine, right = backends.load("cpu", job := Job(classifier.path, 1, {}, False), classifier.info)
    wrong = right._replace(features=1.3 * right.features)
    assert classifier.info.self_test.accepts(wrong)
    outputs = {"cpu": right, "gpu": wrong}
    monkeypatch.setattr(trial, "load", lambda backend, *_: (engine, outputs[backend]))
    with pytest.raises(ModelError, match="its outputs are 30% from the CPU's"):
        trial._attempt("gpu", job, timed=False)


def test_lite_on_the_gpu_agrees_with_the_cpu(edge_derm, classifier, real_data, swiftshader):
    photos = sorted((real_data / "full_size").rglob("*.jpg"))[::4]
    done = edge_derm(*INFER, *photos, "--json", "--delegate", "gpu")
    assert (done.status, done.err, len(done.lines)) == (0, "", 7)
    for answer, expected in zip(done.lines, classifier.predict_many(photos), strict=True):
        assert (answer["backend"], answer["whole_graph"]) == ("gpu", True)
        assert (answer["top"], answer["triage"]) == (expected.top, expected.triage)
        assert answer["probabilities"] == pytest.approx(expected.probabilities, abs=0.03)


def test_auto_leaves_a_slow_gpu_and_remembers_that(swiftshader, monkeypatch):
    trials, real_probe = [], trial.probe

    def recorded(*arguments, **options):
        trials.append(real_probe(*arguments, **options))
        return trials[-1]

    monkeypatch.setattr(trial, "probe", recorded)
    assert [Classifier("lite").runner.backend for _ in range(2)] == ["cpu", "cpu"]
    assert [(trial.backend, trial.failure) for trial in trials] == [("gpu", None), ("cpu", None)]


@pytest.fixture
def rigged(monkeypatch):
    """A machine whose GPU is the CPU's engine, with times and failures that a test sets."""

    trials = {"cpu": Trial("cpu", None, True, 10), "gpu": Trial("gpu", None, True, 2)}
    machine = SimpleNamespace(trials=trials, probed=[], gpu_error=None)

    def fake_probe(backend, job, timed):
        machine.probed.append(backend)
        return machine.trials[backend]

    def fake_load(backend, job, info):
        if backend == "gpu" and machine.gpu_error:
            raise machine.gpu_error
        return backends.load("cpu", job, info)

    monkeypatch.setattr(hardware, "signs_of", lambda kind: ["a device"] * (kind == "gpu"))
    monkeypatch.setattr(trial, "probe", fake_probe)
    monkeypatch.setattr(auto_delegate, "load", fake_load)
    return machine


@pytest.mark.parametrize(
    ("gpu", "chosen"),
    [
        (Trial("gpu", None, True, 2), "gpu"),
        (Trial("gpu", None, True, 9.5), "cpu"),
        (Trial("gpu", "it fails the model's self-test", True, 2), "cpu"),
    ],
)
def test_auto_takes_the_fastest_that_passes(rigged, example, gpu, chosen):
    rigged.trials["gpu"] = gpu
    assert [Classifier("lite").predict(example).backend for _ in range(3)] == [chosen] * 3
    assert rigged.probed.count("gpu") == 1


def test_auto_chooses_again_for_other_settings_or_a_damaged_memory(rigged, store):
    Classifier("lite", threads=1)
    (memory,) = store.glob("delegates/*")
    memory.write_text("libanything.so")
    assert [Classifier("lite", threads=n).runner.backend for n in (1, 2)] == ["gpu", "gpu"]
    assert rigged.probed.count("gpu") == 3


def test_a_remembered_gpu_that_stops_working_is_tried_afresh(rigged):
    assert Classifier("lite").runner.backend == "gpu"
    rigged.gpu_error = backends.DelegateError("the driver is gone")
    assert Classifier("lite").runner.backend == "cpu"
    rigged.trials["gpu"] = Trial("gpu", "it crashed")
    assert [Classifier("lite").runner.backend for _ in range(2)] == ["cpu", "cpu"]
    assert rigged.probed.count("gpu") == 2


def test_auto_probes_nothing_on_a_pi(rigged, monkeypatch):
    monkeypatch.setattr(hardware, "board", lambda: "Raspberry Pi 5 Model B Rev 1.0")
    assert (Classifier("lite").runner.backend, rigged.probed) == ("cpu", [])


def test_auto_probes_nothing_that_it_could_not_remember(rigged, store):
    assert Classifier("lite", cache=False).runner.backend == "cpu"
    store.write_text("a file where the store should be")
    assert (Classifier("lite").runner.backend, rigged.probed) == ("cpu", [])


def test_auto_touches_nothing_without_a_sign_of_an_accelerator(rigged, store, monkeypatch):
    monkeypatch.setattr(hardware, "signs_of", lambda kind: [])
    assert (Classifier("lite").runner.backend, rigged.probed, store.exists()) == ("cpu", [], False)


def report(done):
    return {row["subject"]: row for row in done.lines}


def test_doctor_names_what_works_and_fixes_what_does_not(edge_derm, swiftshader, store):
    done = edge_derm("doctor", "--json", "--model", "lite")
    rows = report(done)
    assert (done.status, done.err) == (0, "")
    assert {"board", "cpu", "cpu features", "runtime", "camera"} <= set(rows)
    assert "ai_edge_litert 2." in rows["runtime"]["detail"]
    for name in ("delegate cpu", "delegate gpu"):
        assert rows[name]["detail"].startswith("passes the self-test; takes the whole graph")
    assert all(row["fix"] for row in done.lines if row["state"] != "ok")
    assert (rows["delegate npu"]["state"], rows["auto"]["detail"]) == ("missing", "takes cpu")
    assert [path.read_text() for path in store.glob("delegates/*")] == ["cpu"]


def test_doctor_outlives_a_crash(edge_derm, no_gpu, library):
    done = edge_derm("doctor", "--delegate", library, "--delegate-option", "mode=crash")
    lines = [" ".join(line.split()) for line in done.out.splitlines()]
    assert done.status == 1
    assert "delegate libsoftmax.so failed it crashed (Segmentation fault)" in lines
    assert lines[-1] == "auto ok takes cpu"


def test_doctor_fails_on_a_damaged_model(edge_derm, classifier, tmp_path):
    (path := tmp_path / "m.tflite").write_bytes(classifier.path.read_bytes()[:100_000])
    done = edge_derm("doctor", "--json", "--model", path)
    assert (done.status, report(done)["model"]["state"]) == (1, "failed")
    assert "cut short" in report(done)["model"]["detail"]


@pytest.mark.release
def test_fm6_on_the_gpu_agrees_with_the_cpu(edge_derm, real_data, swiftshader, tmp_path):
    assert edge_derm("convert", "fm6", cwd=tmp_path).status == 0
    # One melanoma, since a run takes SwiftShader about a minute.
    infer = ("infer", real_data / "full_size/ISIC_0024310.jpg", "--json", "--model", "fm6")
    (expected,) = edge_derm(*infer, "--delegate", "cpu").lines
    done = edge_derm(*infer, "--delegate", "gpu")
    assert (done.status, done.err) == (0, "")
    (answer,) = done.lines
    print(answer, expected, sep="\n")
    assert (answer["backend"], answer["whole_graph"], answer["top"]) == ("gpu", True, "mel")
    assert answer["triage"] == expected["triage"]
    assert answer["probabilities"] == pytest.approx(expected["probabilities"], abs=0.03)
