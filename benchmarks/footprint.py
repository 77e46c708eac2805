"""Cold start, peak memory and folder throughput of the `edge-derm infer` command."""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from time import perf_counter
from typing import Annotated

import typer

from benchmarks.photos import enlarged, photos_in
from benchmarks.timing import milliseconds_each
from edge_runtime.model_store import find_model

_BARE_SCRIPT = """
import sys, numpy
from PIL import Image
from ai_edge_litert.interpreter import Interpreter
model = Interpreter(model_path=sys.argv[1])
model.allocate_tensors()
pixels = numpy.asarray(Image.open(sys.argv[2]).convert("RGB").resize((224, 224)))
model.set_tensor(model.get_input_details()[0]["index"], pixels[None])
model.invoke()
print(model.get_tensor(model.get_output_details()[0]["index"]))
"""
# A child starts with its parent's peak memory, so a small process must do the launching.
_PEAK_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def footprint(
    photos: Annotated[Path, typer.Option(help="600x450 JPEGs as HAM10000 publishes them.")],
    model: str = "lite",
    rounds: Annotated[int, typer.Option(min=1)] = 30,
) -> None:
    """Time the command from cold beside a bare script, and measure its peak memory (Linux)."""
    files = photos_in(photos)[:28]
    ours = [str(Path(sys.executable).with_name("edge-derm")), "infer", "--model", model]
    bare = [sys.executable, "-c", _BARE_SCRIPT, str(find_model(model))]
    commands = {"edge-derm": ours, "bare": bare}
    cold = milliseconds_each({k: partial(_run, c) for k, c in commands.items()}, files[:1], rounds)
    print(
        f"cold start: {cold['edge-derm']:.0f} ms, bare script {cold['bare']:.0f} ms, "
        f"{cold['edge-derm'] / cold['bare']:.2f}x"
    )

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        _print_peak("one 600x450 photo", ours, files[0])
        for count in (100, 10_000):
            _print_peak(f"{count:,} photos", ours, _folder(files, count, scratch / str(count)))
        for kind, sizes in {"baseline": (12, 48, 249), "progressive": (12, 48, 249)}.items():
            for megapixels in sizes:
                photo = enlarged(files[0], megapixels, scratch / "large.jpg", kind != "baseline")
                _print_peak(f"{megapixels} megapixels, {kind}", ours, photo)
                if megapixels == 48:
                    _print_peak("  eight of those", ours, _folder([photo], 8, scratch / kind))


def _folder(files: list[Path], count: int, folder: Path) -> Path:
    folder.mkdir()
    copies = [shutil.copyfile(file, folder / f".{index}") for index, file in enumerate(files)]
    for number, copy in enumerate(islice(cycle(copies), count)):
        os.link(copy, folder / f"{number}.jpg")
    return folder


def _run(command: list[str], path: Path) -> bytes:
    return subprocess.run([*command, path], capture_output=True, check=True).stdout


def _print_peak(title: str, command: list[str], path: Path) -> None:
    started = perf_counter()
    kibibytes = int(_run([sys.executable, "-c", _PEAK_SCRIPT, *command], path))
    seconds = perf_counter() - started
    print(f"{title:<30}{kibibytes * 1024 / 1e6:6.0f} MB {seconds:7.2f} s", flush=True)
