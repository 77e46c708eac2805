#!/usr/bin/env python3
"""Run edge-derm from a checkout with only Python: the first call sets up an environment.

python3 run.py infer examples/lesion.jpg   any edge-derm command
python3 run.py test [PYTEST ARGUMENTS]     the tests
python3 run.py lint                        ruff, mypy and the import rules
python3 run.py release                     the checks that are too slow for CI
python3 run.py bench [ARGUMENTS]           the benchmarks
"""

from __future__ import annotations

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / f".venv-{sys.version_info.major}.{sys.version_info.minor}"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(PROGRAMS / "python")

CHECKS = {
    "test": [["pytest", "--numprocesses=2", "--dist=loadgroup"]],
    "release": [["pytest", "-m", "release"]],
    "lint": [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]],
}
EXTRA_FOR = {
    **dict.fromkeys(("train", "convert"), "train,onnx"),
    **dict.fromkeys(("serve", "kiosk"), "kiosk,explain"),
    **dict.fromkeys((*CHECKS, "bench"), "dev"),
}


def install(extra: str | None) -> None:
    """Install the project once for each extra, and again if its requirements or folder change."""
    stamp = ENVIRONMENT / f"installed-{extra or 'runtime'}"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Setting up {ENVIRONMENT.name} (once) ...", file=sys.stderr)
    target = f".[{extra}]" if extra else "."
    for command in (
        [sys.executable, "-m", "venv", str(ENVIRONMENT)],
        [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-e", target],
    ):
        if subprocess.call(command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=sys.stderr):
            sys.exit("error: set-up failed; the cause is above")
    stamp.write_text(wanted)


def extra_for(command: str, options: list[str]) -> str | None:
    if command == "convert" and "web" in options:
        return None
    wanted = {"camera": "--camera", "explain": "shap", "onnx": ".onnx", "kiosk": ".dcm"}
    named = [extra for extra, sign in wanted.items() if any(sign in word for word in options)]
    return EXTRA_FOR.get(command) or ",".join(named) or None


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 10):  # noqa: UP036 (this script meets whatever Python is there)
        sys.exit("error: edge-derm needs Python 3.10 or later")
    if not arguments:
        print(__doc__)
        return 2
    name, *rest = arguments
    install(extra_for(name, rest))
    if name == "bench":
        return subprocess.call([PYTHON, "-m", "benchmarks", *rest])
    if name not in CHECKS:
        return subprocess.call([str(PROGRAMS / "edge-derm"), *arguments])
    for program, *options in CHECKS[name]:
        if status := subprocess.call([str(PROGRAMS / program), *options, *rest], cwd=ROOT):
            return status
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
