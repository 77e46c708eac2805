"""The product as users get it: installed away from the checkout."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def call(*command, cwd=None):
    subprocess.run(list(map(str, command)), check=True, cwd=cwd)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, uncommitted changes included, as a repository of its own."""
    if not shutil.which("git"):
        pytest.skip("needs git")
    folder = tmp_path_factory.mktemp("repository") / "edge-derm"
    shutil.copytree(
        ROOT, folder, ignore=shutil.ignore_patterns(".git", ".venv*", "runs", ".*cache")
    )
    call("git", "init", "-q", cwd=folder)
    call("git", "add", ".", cwd=folder)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    call("git", *identity, "commit", "-qm", "Snapshot", cwd=folder)
    return folder


def installed(requirement, folder):
    call(sys.executable, "-m", "venv", folder)
    call(folder / "bin/pip", "install", "--quiet", requirement)
    return folder / "bin/edge-derm"


def wheel_of(repository, folder):
    call(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, repository)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_plain_install_answers_without_tensorflow(
    edge_derm, repository, example, synthetic_data, tmp_path, source
):
    requirement = (
        wheel_of(repository, tmp_path) if source == "wheel" else f"git+{repository.as_uri()}"
    )
    program = installed(requirement, tmp_path / "environment")
    assert not list(tmp_path.glob("environment/lib/*/site-packages/tensorflow*"))
    done = edge_derm("infer", example, "--json", "--explain", "gradcam", program=program)
    assert (done.status, done.lines[0]["model"], done.lines[0]["flags"]) == (0, "plus-int8", [])
    assert source == "git" or requirement.stat().st_size < 100e6
    scored = edge_derm("evaluate", "lite", "--data", synthetic_data, program=program)
    assert scored.out.split()[:2] == ["images", "91"]
    for command in (["train", "lite", "--data", "."], ["convert"]):
        done = edge_derm(*command, program=program)
        assert done.status == 2
        assert 'pip install ".[train]"' in done.err
    for benchmark, status in ((["estimates", "lite"], 0), (["training", "lite"], 2)):
        command = [program.with_name("python"), "-m", "benchmarks", *benchmark]
        assert subprocess.run(command, cwd=tmp_path).returncode == status


@pytest.mark.release
def test_an_installed_wheel_rebuilds_fm6_within_one_percent_of_float(
    edge_derm, repository, real_data, example, tmp_path
):
    program = installed(f"{wheel_of(repository, tmp_path)}[train]", tmp_path / "environment")
    for options in (["--quantize", "int8"], ["--quantize", "none"], ["fm6-fast"]):
        done = edge_derm("convert", *options, cwd=tmp_path, program=program)
        assert done.status == 0, done.err
    assert (tmp_path / "fm6-int8.tflite").is_file()
    (answer,) = edge_derm("infer", example, "--model", "fm6", "--json", program=program).lines
    assert answer["model"] == "fm6-int8"

    accuracy = {}
    for model in ("fm6", "fm6-fast", "fm6-float"):
        options = ("--data", real_data / "ham10000", "--out", tmp_path)
        print(model, edge_derm("evaluate", model, *options, program=program).out)
        accuracy[model] = json.loads((tmp_path / "evaluation.json").read_text())["accuracy"]
    assert min(accuracy["fm6"], accuracy["fm6-fast"]) >= 0.99 * accuracy["fm6-float"] >= 0.83
