"""Other machines' installations, on the closest thing that this machine can run."""

import json
import os
import platform
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from convert.graph import Graph, Operator, Tensor, constant
from edge_runtime.model_file import read_split, write_model
from edge_runtime.photo import prepare

ROOT = Path(__file__).parents[1]
bundle = SimpleNamespace(**runpy.run_path(str(ROOT / "deploy/bundle.py")))
THIS_PYTHON = "{}.{}".format(*sys.version_info)
ARM_PARTS = {"cortex-a72": "0xd08", "cortex-a76": "0xd0b"}
DEBIAN_SOURCES = Path("/etc/apt/sources.list.d/debian.sources")

INFER = ("infer", "--model", "lite", "--json")


def output_of(*command, **settings):
    environment = os.environ | {"PYTHONPATH": ""} | settings
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    return bundle.make_tools(tmp_path_factory.mktemp("tools"))


@pytest.mark.parametrize("python", ["3.10", "3.11", "3.13"])
def test_a_pi_needs_no_compiler(tools, python):
    pins = bundle.resolve(tools, python, "aarch64", ["kiosk", "camera"])
    names = {pin.partition("==")[0] for pin in pins}
    assert {"ai-edge-litert", "pillow", "pi-heif", "fastapi", "opencv-python-headless"} <= names
    # Resolved for the device's Python, and not for the one that runs this test.
    assert ("exceptiongroup" in names) == (python == "3.10")


def test_a_package_without_a_wheel_stops_the_resolution(tools):
    with pytest.raises(subprocess.CalledProcessError):
        bundle.resolve(tools, "3.13", "aarch64", [], ["tflite-runtime"])


@pytest.mark.skipif(sys.platform != "linux", reason="the devices run Linux")
def test_a_bundle_installs_with_no_index(tools, classifier, tmp_path):
    target, out = (THIS_PYTHON, platform.machine()), tmp_path / "usb stick"
    model = shutil.copy(classifier.path, tmp_path / "our clinic-int8.tflite")
    bundle.write_bundle(tools, out, *target, bundle.resolve(tools, *target, []), [model])
    install = ("sh", out / "install.sh", tmp_path / "opt")
    assert "Model lite-int8" in output_of(*install, PYTHON=sys.executable)
    infer = (tmp_path / "opt/bin/edge-derm", "infer", out / "lesion.jpg", "--model")
    assert "Model lite-int8" in output_of(*infer, "our clinic")
    assert "Model plus-int8" in output_of(*infer, "plus")
    served = "from edge_runtime.kiosk.settings import Settings; print(Settings.model)"
    assert output_of(tmp_path / "opt/bin/python", "-I", "-c", served).strip() == str(
        tmp_path / "opt/models" / model.name
    )
    where = "import ai_edge_litert as a, edge_runtime as b; print(a.__file__, b.__file__)"
    files = output_of(tmp_path / "opt/bin/python", "-I", "-c", where).split()
    assert [file.startswith(str(tmp_path / "opt")) for file in files] == [True, True]

    (out / "target").write_text("Python 3.9 on aarch64\n")
    refused = subprocess.run(install, capture_output=True, text=True)
    assert refused.returncode == 2
    assert refused.stderr.startswith("error: this bundle is for Python 3.9 on aarch64, and this is")


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_accepts_the_unit(tmp_path):
    unit = (ROOT / "deploy/edge-derm.service").read_text()
    here = unit.replace("/opt/edge-derm/bin", str(Path(sys.executable).parent))
    (path := tmp_path / "edge-derm.service").write_text(here)
    done = subprocess.run(["systemd-analyze", "verify", path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_units_command_starts_the_kiosk(tmp_path):
    (line,) = re.findall("ExecStart=(.*)", (ROOT / "deploy/edge-derm.service").read_text())
    line = line.replace("/opt/edge-derm/bin", str(Path(sys.executable).parent))
    line = line.replace("/var/lib/edge-derm", str(tmp_path)).replace("$OPTIONS", "--port 0")
    with subprocess.Popen(line.split(), stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            with build_opener(ProxyHandler({})).open(address, timeout=60) as page:
                assert (page.status, address.startswith("http://127.0.0.1:")) == (200, True)
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def photos(real_data):
    """Dermoscopy as published and from other clinics, and phone photos that are refused."""
    folders = {"full_size": 28, "other_clinics": 16, "phone_photos": 6}
    return [p for name, n in folders.items() for p in sorted((real_data / name).rglob("*.jpg"))[:n]]


def assert_same_answers(lines, classifier, photos, tolerance=0.03):
    found = [json.loads(line) for line in lines.splitlines()]
    expected = list(classifier.predict_many(photos))
    pairs = [(e, f) for e, f in zip(expected, found, strict=True) if e.top and f["top"]]
    gaps = [max(abs(e.scores[k] - p) for k, p in f["probabilities"].items()) for e, f in pairs]
    changed = [(e, f) for e, f in zip(expected, found, strict=True) if e.triage != f["triage"]]
    print(f"{len(pairs)} answers: median gap {np.median(gaps):.4f}, most {max(gaps):.4f}")
    print(f"triage differs on {len(changed)} of {len(found)}")
    assert len(pairs) >= 0.7 * len(photos)
    assert max(gaps) <= tolerance
    info = classifier.info
    for here, there in changed:  # Only next to a threshold, or to the limit of a check.
        if here.top and there["top"]:
            limits = np.array([info.thresholds.urgent_from, info.thresholds.routine_below])
            assert np.abs(limits - here.malignant_probability).min() <= tolerance
        else:
            measures = classifier.runner.engine.run(prepare(here.image, info.input_size)).checks
            assert np.abs(measures - [check.limit for check in info.checks]).min() <= 0.2


def dense_by_channel():
    """A graph with a dense layer like those of FM6's ViT."""
    image, pixels, result = Tensor((1, 3), "uint8"), Tensor((1, 3)), Tensor((1, 2))
    kernel = constant(np.ones((2, 3)), "int8")
    kernel.quantisation = schema.QuantizationParametersT(scale=[1, 2], zeroPoint=[0, 0])
    inputs, options = [pixels, kernel, constant([0, 0])], schema.FullyConnectedOptionsT()
    operators = [
        Operator("CAST", [image], [pixels]),
        Operator("FULLY_CONNECTED", inputs, [result], options),
    ]
    return Graph(image, {"features": result}, operators).to_bytes()


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="tflite-runtime's wheels end at 3.11")
def test_infer_runs_on_tflite_runtime_as_in_termux(edge_derm, tools, classifier, photos, tmp_path):
    """The packages of docs/android.md: neither LiteRT nor pi-heif."""
    uv, python = (tools, "-m", "uv"), tmp_path / "bin/python"
    output_of(*uv, "venv", "--python", sys.executable, tmp_path)
    packages = ("tflite-runtime", "numpy<2", "pillow", "rich", "typer<0.29")
    output_of(*uv, "pip", "install", "--python", python, *packages)
    output_of(*uv, "pip", "install", "--python", python, "--no-deps", ROOT)
    program = tmp_path / "bin/edge-derm"
    # This older runtime rounds int8 less like LiteRT than any processor or GPU does.
    assert_same_answers(output_of(program, *INFER, *photos), classifier, photos, 0.05)
    report = {
        row["subject"]: row
        for row in map(json.loads, output_of(program, "doctor", *INFER[1:]).splitlines())
    }
    assert "tflite_runtime 2.14" in report["runtime"]["detail"]
    assert "it needs ai-edge-litert" in report["delegate gpu"]["detail"]

    model = tmp_path / "dense.tflite"
    write_model(model, dense_by_channel(), classifier.info, read_split(classifier.path))
    done = edge_derm("infer", photos[0], "--model", model, program=program)
    assert (done.status, "computes its int8 dense layers wrongly" in done.err) == (2, True)

    output_of(*uv, "pip", "uninstall", "--python", python, "tflite-runtime")
    done = edge_derm("doctor", program=program)
    assert (done.status, "`pkg install python-tflite-runtime`" in done.out) == (1, True)


@pytest.fixture(scope="module")
def arm_debian(tmp_path_factory):
    """Debian's arm64 Python and its libraries, unpacked. The system's own apt state is not used."""
    if not (shutil.which("qemu-aarch64") and DEBIAN_SOURCES.exists()):
        pytest.skip("needs Debian, and its qemu-user package")
    folder = tmp_path_factory.mktemp("arm64")
    for name in ("lists/partial", "archives/partial"):
        (folder / name).mkdir(parents=True)
    (folder / "status").touch()
    settings = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "Dir::State": folder,
        "Dir::State::status": folder / "status",
        "Dir::Cache": folder,
        "Dir::Etc::SourceList": DEBIAN_SOURCES,
        "Dir::Etc::SourceParts": os.devnull,
    }
    apt = ("apt-get", "-qqy", *(f"-o={name}={value}" for name, value in settings.items()))
    output_of(*apt, "update")
    output_of(
        *apt, "install", "--download-only", "--no-install-recommends", "python3", "libstdc++6"
    )
    for package in folder.glob("archives/*.deb"):
        output_of("dpkg-deb", "--extract", package, folder / "root")
    return folder / "root"


@pytest.mark.release
@pytest.mark.parametrize("core", ARM_PARTS, ids=["pi4", "pi5"])
def test_the_aarch64_wheel_agrees_with_this_machine(
    tools, arm_debian, classifier, photos, core, tmp_path
):
    python = (arm_debian / "usr/bin/python3").resolve()
    target, out, site = (
        (python.name.removeprefix("python"), "aarch64"),
        tmp_path / "b",
        tmp_path / "s",
    )
    bundle.write_bundle(tools, out, *target, bundle.resolve(tools, *target, ["kiosk"]), [])
    install = (tools, "-m", "pip", "install", "--no-index", "--no-compile", "--target", site)
    output_of(*install, *bundle.pip_target(*target), *out.glob("wheels/*.whl"))

    # Shown this machine's x86 cpuinfo, XNNPACK crashes. qemu looks under its own root first.
    entry = f"CPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: {ARM_PARTS[core]}\n\n"
    (arm_debian / "proc").mkdir(exist_ok=True)
    entries = (f"processor\t: {number}\n{entry}" for number in range(os.cpu_count()))
    (arm_debian / "proc/cpuinfo").write_text("".join(entries))
    arm = ("qemu-aarch64", "-L", arm_debian, "-cpu", core, python, "-P")
    shown = "import platform, ai_edge_litert as a; print(platform.machine(), a.__version__)"
    print(runtime := output_of(*arm, "-c", shown, PYTHONPATH=str(site)))
    assert runtime.startswith("aarch64 2.")
    infer = (*arm, "-m", "edge_runtime", *INFER, "--threads", 1, *photos)
    assert_same_answers(output_of(*infer, PYTHONPATH=str(site)), classifier, photos)
