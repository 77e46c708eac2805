#!/usr/bin/env python3
"""Make a folder that installs edge-derm on a device with no network and no compiler.

Run it on any machine that has a network, carry the folder over, and run its install.sh.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

DEPLOY = Path(__file__).resolve().parent
PROJECT = DEPLOY.parent
# JetPack 6 has glibc 2.35, and Raspberry Pi OS has had a later one since Bookworm.
_GLIBC_MINOR = 35


def make_tools(folder: Path) -> Path:
    """A Python with pip and uv. pip alone would resolve for this machine's Python version."""
    python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
    _call(sys.executable, "-m", "venv", folder)
    _call(python, "-m", "pip", "install", "--quiet", "uv")
    return python


def resolve(
    tools: Path, python: str, machine: str, extras: Sequence[str], others: Sequence[str] = ()
) -> list[str]:
    """The version of each package that the device needs, from those that have a wheel for it."""
    target = (f"--python-version={python}", f"--python-platform={_newest_platform(machine)}")
    pins = _call(
        *(tools, "-m", "uv", "pip", "compile", "--quiet", "--no-header", "--no-annotate"),
        *("--only-binary=:all:", *target, *(f"--extra={extra}" for extra in extras)),
        *(PROJECT / "pyproject.toml", "-"),
        stdin="\n".join(["pip", *others]),
    )
    return pins.split()


def pip_target(python: str, machine: str) -> list[str]:
    """pip's options for wheels of another machine. It must be told of each glibc."""
    names = ["manylinux2014", *(f"manylinux_2_{n}" for n in range(_GLIBC_MINOR, 16, -1))]
    platforms = [f"--platform={name}_{machine}" for name in names]
    # uv has resolved already, and unlike pip it ignores a package's upper limit on Python.
    resolved = ["--no-deps", "--ignore-requires-python"]
    return [*resolved, "--only-binary=:all:", f"--python-version={python}", *platforms]


def write_bundle(
    tools: Path, out: Path, python: str, machine: str, pins: Sequence[str], models: Sequence[Path]
) -> None:
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=out.parent) as scratch:
        draft, pip = Path(scratch, "bundle"), (tools, "-m", "pip", "--quiet")
        _call(*pip, "download", *pip_target(python, machine), "--dest", draft / "wheels", *pins)
        _call(*pip, "wheel", "--no-deps", "--wheel-dir", draft / "wheels", PROJECT)
        (draft / "models").mkdir()
        for model in models:
            shutil.copy(model, draft / "models")
        if models:  # install.sh makes it a link, which a USB stick cannot hold.
            (draft / "default-model").write_bytes(os.fsencode(models[0].name))
        for file in (DEPLOY / "install.sh", DEPLOY / "edge-derm.service"):
            shutil.copy(file, draft)
        shutil.copy(PROJECT / "examples/lesion.jpg", draft)
        (draft / "target").write_bytes(f"Python {python} on {machine}\n".encode())
        draft.rename(out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("out", type=Path, help="the folder to make")
    add("--python", required=True, metavar="X.Y", help="the device's Python, such as 3.13")
    add("--machine", choices=("aarch64", "x86_64"), default="aarch64")
    add("--extra", action="append", default=[], help="such as kiosk or camera; may repeat")
    add("--package", action="append", default=[], help="any other package; may repeat")
    add("--model", action="append", default=[], type=Path, help="the first becomes the default")
    options = parser.parse_args()
    if options.out.exists():
        parser.error(f"{options.out}: it exists already")
    if missing := [model for model in options.model if not model.is_file()]:
        parser.error(f"{missing[0]}: no such file")
    if len({model.name for model in options.model}) < len(options.model):
        parser.error("two --model files have the same name; rename one")
    target = (options.python, options.machine)
    try:
        with tempfile.TemporaryDirectory() as folder:
            tools = make_tools(Path(folder))
            pins = resolve(tools, *target, options.extra, options.package)
            write_bundle(tools, options.out, *target, pins, options.model)
    except subprocess.CalledProcessError:
        sys.exit(f"error: {options.out}: not written; the cause is above")
    except OSError as error:
        sys.exit(f"error: {options.out}: not written: {error}")
    print(f"Wrote {options.out}. Copy it to the device, and there run: sudo sh install.sh")


def _newest_platform(machine: str) -> str:
    return f"{machine}-manylinux_2_{_GLIBC_MINOR}"


def _call(*command: object, stdin: str = "") -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


if __name__ == "__main__":
    main()
