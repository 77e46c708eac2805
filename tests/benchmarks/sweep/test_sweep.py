"""What is swept, in which order, and how samples become figures."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.results import Workload
from benchmarks.sweep import launching, measuring
from benchmarks.sweep.board import describe_board
from benchmarks.sweep.conditions import Reading
from benchmarks.sweep.configurations import configurations, find_models
from benchmarks.sweep.launching import UnavailableError, launch
from benchmarks.sweep.measuring import Plan, Sweep
from benchmarks.sweep.summaries import speed_of, sustained_of
from edge_runtime.errors import ModelError, PhotoError
from edge_runtime.model_file import read_split, write_model


@pytest.fixture(scope="module")
def lite():
    return find_models(["lite"], ["int8"])


@pytest.fixture
def plan(example):
    return Plan([example], Workload("one", "one", "none"), [], [], 3, 0.01)


def test_a_name_means_its_forms_and_a_folder_its_files(classifier, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for form, suffix in {"int8": "int8", "none": "float"}.items():
        info = replace(classifier.info, name=f"mine-{suffix}", quantisation=form)
        write_model(
            tmp_path / f"{info.name}.tflite", b"\0\0\0\0TFL3", info, read_split(classifier.path)
        )
    (tmp_path / "old").mkdir()
    shutil.copy("mine-int8.tflite", "old")
    for other in ("._mine-int8.tflite", "mine-companion.tflite"):
        (tmp_path / "old" / other).touch()
    write_model(tmp_path / "mine-float.onnx", b"\x08\x08", info, read_split(classifier.path))

    def names(*wanted, forms=()):
        return [model.name for model in find_models(wanted, forms)]

    assert names("mine", "mine-int8.tflite") == ["mine-int8", "mine-float", "mine-float.onnx"]
    assert names("mine", forms=["int8"]) == names("mine-int8") == ["mine-int8"]
    assert names("mine-int8", "old") == ["mine-int8", "old/mine-int8.tflite"]
    with pytest.raises(ModelError, match="mine: no fp16 form at hand, only int8, float"):
        names("mine", forms=["fp16"])


def test_threads_are_swept_on_the_cpu_and_options_go_to_accelerators(lite):
    swept = configurations(lite, ["cpu", "libx.so", "cpu"], {"a": "1"}, [4, 1, 4])
    assert [(each.delegate, each.threads, each.delegate_options) for each in swept] == [
        ("cpu", 1, {}),
        ("cpu", 4, {}),
        ("libx.so", 4, {"a": "1"}),
    ]


def test_turns_go_back_and_forth_and_a_failure_costs_only_its_row(lite, plan, made_up, monkeypatch):
    order = []

    def launch(configuration, task, *arguments, **options):
        order.append(configuration.threads)
        if order.count(3) == 3 and configuration.threads == 3:
            raise UnavailableError("out of memory")
        return made_up.report(10 * configuration.threads)

    monkeypatch.setattr(measuring, "launch", launch)
    rows = Sweep(configurations(lite, ["cpu"], {}, [1, 2, 3]), plan).run("x", describe_board()).rows
    assert order == [1, 2, 3, 1, 2, 3, 3, 2, 1, 1, 2]
    assert [row.speed and row.speed.total.p50.value for row in rows] == [10, 20, None]
    assert (rows[2].unavailable, rows[2].backend) == ("out of memory", None)


def test_a_large_model_starts_untimed_after_another_has_run(
    lite, plan, made_up, tmp_path, monkeypatch
):
    large, calls = replace(lite[0], name="large", path=tmp_path / "large.tflite"), []
    large.path.write_bytes(b"\0\0\0\0TFL3" + bytes(21_000_000) + lite[0].path.read_bytes())

    def launch(configuration, task, *arguments, **options):
        calls.append(f"{configuration.model.name.partition('-')[0]} {task}")
        return made_up.report(1)

    monkeypatch.setattr(measuring, "launch", launch)
    Sweep(configurations([large, *lite], ["cpu"], {}, [1]), plan).run("x", describe_board())
    assert ", ".join(calls[2:]) == (
        "large probe, large turn, lite turn, "
        "lite turn, large probe, large turn, "
        "large turn, lite turn"
    )


@pytest.mark.parametrize(
    ("round_seconds", "asked", "expected"), [(5, None, 5), (9, None, 4), (99, None, 3), (99, 6, 6)]
)
def test_a_slow_device_gets_fewer_rounds(
    lite, plan, made_up, monkeypatch, round_seconds, asked, expected
):
    launches = []
    monkeypatch.setattr(
        measuring, "launch", lambda *_, **__: launches.append(1) or made_up.report(1)
    )
    monkeypatch.setattr(measuring, "monotonic", lambda: round_seconds * len(launches))
    sweep = Sweep(configurations(lite, ["cpu"], {}, [1]), replace(plan, rounds=asked))
    assert len(sweep.run("x", describe_board()).rows[0].speed.turns) == expected


def test_a_single_stream_meets_both_minimums(lite, plan, monkeypatch):
    assert (measuring.MLPERF_SAMPLES, measuring.MLPERF_SECONDS) == (1024, 60)
    (configuration,) = configurations(lite, ["cpu"], {}, [1])
    assert (
        launch(configuration, "single stream", plan.photos, seconds=0.3, samples=1)["seconds"]
        >= 0.3
    )
    monkeypatch.setattr(measuring, "MLPERF_SECONDS", 0)
    monkeypatch.setattr(measuring, "MLPERF_SAMPLES", 40)
    run = Sweep([configuration], replace(plan, rounds=1, mlperf=True)).run("x", describe_board())
    assert run.rows[0].mlperf.samples == 40


@pytest.mark.parametrize(
    ("program", "patience", "cause"),
    [
        ("import os; os.kill(os.getpid(), 9)", None, "for lack of memory"),
        (
            "import os; print('driver fault', flush=True); os.abort()",
            None,
            r"\(Aborted\): driver fault",
        ),
        ("import time; time.sleep(60)", 0.1, "no answer in time"),
    ],
)
def test_a_crash_or_a_hang_has_a_cause(lite, example, monkeypatch, program, patience, cause):
    monkeypatch.setattr(launching, "_START", program)
    with pytest.raises(UnavailableError, match=cause):
        launch(configurations(lite, ["cpu"], {}, [1])[0], "probe", [example], None, patience)


def test_a_bad_photo_is_not_blamed_on_the_configuration(lite, example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "benchmarks.py").write_text("raise SystemExit('the wrong one')")
    (tmp_path / "empty.jpg").touch()
    with pytest.raises(PhotoError, match=r"empty\.jpg: the file is empty"):
        launch(
            configurations(lite, ["cpu"], {}, [1])[0], "score", [example, tmp_path / "empty.jpg"]
        )


def test_percentiles_pool_the_turns(made_up):
    samples = np.random.default_rng(0).permutation(200) + 1.0
    reports = [
        made_up.report(1, memory)
        | {"stage_ms": np.outer(turn, [1, 2, 3, 6]).tolist(), "cold_start_ms": start}
        for turn, memory, start in zip(
            np.split(samples, 4), (70, 90, 80, 75), (100, 900, 120, 110), strict=True
        )
    ]
    speed = speed_of(reports, explained=True)
    assert [figure.value for figure in vars(speed.decode).values()] == [100, 180, 198]
    assert [stage.p90.value for stage in (speed.infer, speed.explain, speed.total)] == [
        360,
        540,
        1080,
    ]
    assert (speed.samples, speed.peak_memory_mb, speed.cold_start_ms.value) == (200, 90, 115)
    assert speed_of(reports, explained=False).explain is None


def test_a_sustained_run_shows_when_the_board_slowed():
    report = {"began": 100, "stage_ms": [[0, 0, 0, ms] for ms in [100] * 100 + [125] * 80]}
    readings = [
        Reading(90, 99, 1, ["earlier"]),
        Reading(100.5, 60, 2400, []),
        Reading(119.5, 85, 1500, ["hot"]),
    ]
    found = sustained_of(report, readings)
    assert found.slow_down == 1.25
    assert [window.total_p50_ms for window in found.windows] == [100] * 10 + [125] * 10
    assert [tuple(vars(found.windows[at]).values()) for at in (0, 1, -1)] == [
        (1, 100, 60, 2400, []),
        (2, 100, None, None, []),
        (20, 125, 85, 1500, ["hot"]),
    ]
