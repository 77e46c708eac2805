"""How time and memory grow with the job: many photos, large photos, and large data sets (Linux)."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from benchmarks.photos import photos_in, spread
from benchmarks.report.findings import ms
from benchmarks.studies import scaling_inputs as inputs
from benchmarks.studies.timing import milliseconds_each
from edge_runtime.errors import EdgeDermError
from edge_runtime.model_file.store import find_model
from edge_runtime.support.tables import aligned

Rows = Iterator[list[str]]

_HAM10000_IMAGES = 10_015
_BARE_SCRIPT = """
import sys, numpy
from ai_edge_litert.interpreter import Interpreter
from PIL import Image
model = Interpreter(model_path=sys.argv[1])
model.allocate_tensors()
pixels = numpy.asarray(Image.open(sys.argv[2]).convert("RGB").resize((224, 224)))
model.set_tensor(model.get_input_details()[0]["index"], pixels[None])
model.invoke()
print(model.get_tensor(model.get_output_details()[0]["index"]))
"""
_DATA_SCRIPT = """
import pathlib, sys
from edge_runtime.datasets import Split, read_dataset
from train.data.splitting import make_split
dataset = read_dataset(pathlib.Path(sys.argv[1]))
assert len(dataset.samples) == int(sys.argv[2]), dataset.problems
Split.from_json(make_split(dataset, "lesion", 0).to_json()).held_out(dataset)
"""
# A child starts with its parent's peak memory, so a small process must do the launching.
_COST_SCRIPT = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
seconds, used = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
print(seconds, used.ru_maxrss * 1024 / 1e6, (used.ru_utime + used.ru_stime) / seconds)
sys.exit(status)
"""


class Cost(NamedTuple):
    seconds: float
    peak_mb: float
    busy_cores: float

    def cells(self, items: int) -> list[str]:
        each = ms(1000 * self.seconds / items)
        return [f"{self.seconds:.2f}", each, f"{self.peak_mb:,.0f}", f"{self.busy_cores:.2f}"]


_COST_TITLES = ("seconds", "ms each", "peak MB", "cores busy")


def scaling(
    photos: Annotated[Path, typer.Option(help="600x450 JPEGs as HAM10000 publishes them.")],
    part: Annotated[
        list[str] | None, typer.Option(help="start, folders or data; may repeat.")
    ] = None,
    model: str = "lite",
    keep: Annotated[Path, typer.Option(help="For the generated inputs.")] = Path("runs/scaling"),
    scale: Annotated[float, typer.Option(min=0.001, help="Multiplies every count and area.")] = 1,
) -> None:
    """Time the command and the Python interface on small and large jobs."""
    if unknown := sorted(set(part or ()) - _PARTS.keys()):
        raise EdgeDermError(f"--part {unknown[0]}: give {', '.join(_PARTS)}")
    sources = spread(photos_in(photos), 28)
    for name in part or _PARTS:
        print(
            *aligned(list(_PARTS[name](sources, model, keep, scale)), 1), "", sep="\n", flush=True
        )


def _start(photos: Sequence[Path], model: str, keep: Path, scale: float) -> Rows:
    commands = {
        "edge-derm infer": _infer(model),
        "a bare script": [sys.executable, "-c", _BARE_SCRIPT, str(find_model(model))],
    }
    contenders = {name: partial(_output, *command) for name, command in commands.items()}
    times = milliseconds_each(contenders, photos[:1], _scaled(15, scale))
    yield ["cold start", "ms", "ratio"]
    yield from ([name, ms(t), f"{t / times['a bare script']:.2f}"] for name, t in times.items())


def _folders(photos: Sequence[Path], model: str, keep: Path, scale: float) -> Rows:
    yield ["photos", *_COST_TITLES]
    small = [inputs.in_format(photo, "JPEG", None, keep) for photo in photos]
    large = [inputs.in_format(photos[0], "JPEG", 48 * scale, keep)]
    with tempfile.TemporaryDirectory() as scratch:
        for title, sources, counts, options in (
            ("600x450", photos, (1, 100, 10_000), []),
            ("224 px, --json --csv", small, (10_000,), ["--json", "--csv", f"{scratch}/a.csv"]),
            ("600x450, Grad-CAM", photos, (1, 200), ["--explain", "gradcam", "--out", scratch]),
            (f"{48 * scale:g} MP", large, (1, 16), []),
        ):
            for count in sorted({_scaled(count, scale) for count in counts}):
                folder = inputs.folder_of(sources, count, keep)
                yield [
                    f"{count:,} of {title}",
                    *_cost(*_infer(model), *options, folder).cells(count),
                ]


def _data(photos: Sequence[Path], model: str, keep: Path, scale: float) -> Rows:
    yield ["read and split", *_COST_TITLES]
    photo = inputs.in_format(photos[0], "JPEG", None, keep)
    for layout, write in inputs.LAYOUTS.items():
        for times in (1, 10):
            count = max(100, _scaled(times * _HAM10000_IMAGES, scale))
            folder = inputs.kept(keep / f"{write.__name__}-{count}", partial(write, photo, count))
            cost = _cost(sys.executable, "-c", _DATA_SCRIPT, folder, str(count))
            yield [f"{count:,} images, {layout}", *cost.cells(count)]


def _scaled(count: int, scale: float) -> int:
    return max(1, round(count * scale))


def _infer(model: str) -> list[str]:
    return [str(Path(sys.executable).with_name("edge-derm")), "infer", "--model", model]


def _cost(*command: str | os.PathLike[str]) -> Cost:
    return Cost(*map(float, _output(sys.executable, "-c", _COST_SCRIPT, *command).split()))


def _output(*command: str | os.PathLike[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise EdgeDermError(f"{command[-1]}: a timed command failed: {cause}")
    return done.stdout


_PARTS = {"start": _start, "folders": _folders, "data": _data}
