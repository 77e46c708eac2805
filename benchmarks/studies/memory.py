"""Whether `infer` and the kiosk keep to their memory, whatever they are sent (Linux)."""

import http.client
import os
import re
import signal
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from PIL import Image

from benchmarks.studies import scaling_inputs as inputs
from benchmarks.studies.kiosk import Client, serving
from edge_runtime.errors import CheckFailedError
from edge_runtime.kiosk.settings import Settings
from edge_runtime.model_file.store import DEFAULT_MODEL
from edge_runtime.support.tables import aligned

INFER_CAP_MB, KIOSK_CAP_MB = 450, 600
# Megapixels: what a phone takes, or else about the most that the limit admits.
_SIZES = {
    "JPEG": 50,
    "JPEG, progressive": 50,
    "HEIC": 50,
    "PNG": 50,
    "TIFF": 36,
    "WebP": 16,
    "AVIF": 16,
    "DICOM, uncompressed": 48,
}
_COPIES = 3


def memory(
    photo: Annotated[Path, typer.Option(help="Enlarged to each size.")] = Path(
        "examples/lesion.jpg"
    ),
    model: str = DEFAULT_MODEL,
    threads: Annotated[int, typer.Option(min=1)] = 16,
    keep: Annotated[Path, typer.Option(help="For the generated inputs.")] = Path("runs/scaling"),
    scale: Annotated[float, typer.Option(min=0.001, help="Multiplies every area.")] = 1,
) -> None:
    """Send the costliest photos of each format, and kill a process that passes its cap."""
    sent = {
        f"{name}, {size * scale:g} MP": inputs.in_format(photo, name, size * scale, keep)
        for name, size in _SIZES.items()
    }
    side = round((69e6 * scale) ** 0.5)
    sent[f"PNG of one colour, {69 * scale:g} MP"] = inputs.kept(
        keep / f"flat-{side}.png", lambda path: Image.new("RGB", (side, side), "pink").save(path)
    )
    sent["WebP that claims 249 MP"] = inputs.kept(keep / "claim.webp", _write_false_webp)
    options = ("--model", model, "--threads", str(threads))
    rows = [["three at once of", "infer: answered", "seconds", "peak MB"]]
    rows += [[name, *_infer([path] * _COPIES, options)] for name, path in sent.items()]
    print(*aligned(rows, 1), sep="\n", flush=True)
    print(f"The kiosk, sent them all at once: {_kiosk(list(sent.values()), options)}")


def _infer(photos: Sequence[Path], options: Sequence[str]) -> list[str]:
    command = [sys.executable, "-m", "edge_runtime", "infer", "--json", *options, *map(str, photos)]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        peak = _peak_within(process.pid, INFER_CAP_MB, lambda: process.poll() is not None)
        answered = process.communicate()[0].count('"triage"')
    return [str(answered), f"{time.perf_counter() - started:.1f}", f"{peak:.0f}"]


def _kiosk(photos: Sequence[Path], options: Sequence[str]) -> str:
    def send(port: int, path: Path, as_case: bool) -> bool:
        client, content = Client(port), path.read_bytes()
        with suppress(CheckFailedError, OSError, http.client.HTTPException):
            client.submit(content) if as_case else client.request("/api/predict", content)
            return True
        return False

    allowed = [path for path in photos if path.stat().st_size < Settings.max_upload_mb * 1e6]
    jobs = [(path, copy > 0) for copy in range(_COPIES) for path in allowed]
    with serving(*options) as (port, pid), ThreadPoolExecutor(len(jobs)) as pool:
        replies = [pool.submit(send, port, *job) for job in jobs]
        peak = _peak_within(pid, KIOSK_CAP_MB, lambda: all(reply.done() for reply in replies))
    taken = sum(reply.result() for reply in replies)
    return f"took {taken} of {len(jobs)} uploads, with a peak of {peak:.0f} MB"


def _peak_within(pid: int, cap: int, is_done: Callable[[], bool]) -> float:
    """The kernel keeps the resident peak, so no moment is missed between two looks."""
    peak = 0.0
    while not is_done():
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            peak = int(found[1]) * 1024 / 1e6
        if peak > cap:
            os.kill(pid, signal.SIGKILL)
            raise CheckFailedError(f"the process took {peak:.0f} MB, over its cap of {cap}")
        time.sleep(0.01)
    return peak


def _write_false_webp(path: Path) -> None:
    """A lossless picture of one colour takes a few bytes, at any size."""
    picture = b"\x2f" + struct.pack("<I", 15_779 | 15_779 << 14) + b"\x88\x88\x08" + bytes(10)
    chunk = b"VP8L" + struct.pack("<I", len(picture)) + picture
    path.write_bytes(b"RIFF" + struct.pack("<I", 4 + len(chunk)) + b"WEBP" + chunk)
