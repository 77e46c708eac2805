"""The web app beside Python, on the same photos: time from photo to answer, and agreement."""

import contextlib
import functools
import http.server
import io
import shutil
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from time import sleep
from typing import TYPE_CHECKING, Annotated, Any

import typer

from benchmarks.photos import enlarged, photos_in
from convert.web import write_site
from edge_runtime import Classifier
from edge_runtime.errors import EdgeDermError

if TYPE_CHECKING:
    from playwright.sync_api import ElementHandle, Page

PHONE = "Pixel 7"
_TIMED_PHOTOS, _LARGE_PHOTOS = 28, 4
# Seconds between photos, for the app and Python alike. In a pause, threads fall asleep and caches
# go cold, as they do in use.
_PACES = {"one at a time": 0.15, "back to back": 0.0}
_SETTLE_SECONDS = 0.3  # For the page to finish drawing, and idle threads to stop spinning.

# From the file chooser's event until the answer and its overlay are laid out. The loop is in the
# page, since Playwright's own messages would take a core from it. The files are read from disk.
_TIMES = """async ([photos, pause]) => {
  const chooser = document.querySelector("derm-camera input");
  const times = [];
  for (const file of photos.files) {
    const choice = new DataTransfer();
    choice.items.add(file);
    chooser.files = choice.files;
    const started = performance.now();
    chooser.dispatchEvent(new Event("change"));
    await new Promise((resolve) => {
      const observer = new MutationObserver(() => resolve(observer.disconnect()));
      observer.observe(document.body, { attributeFilter: ["data-state"] });
    });
    document.body.getBoundingClientRect();
    times.push(performance.now() - started);
    if (document.body.dataset.state !== "answered") throw new Error(`${file.name} was not read`);
    if (pause) await new Promise((resolve) => setTimeout(resolve, 1000 * pause));
  }
  return times;
}"""
# The page shows whole percentages, so this asks the app's own classifier.
_ANSWERS = """async (input) => {
  const { Classifier } = await import("./classifier.js");
  const classifier = await (window.classifier ??= Classifier.load("model.tflite"));
  const answers = [];
  for (const file of input.files) answers.push(await classifier.predict(file));
  return answers;
}"""


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextlib.contextmanager
def serving(folder: Path, handler: type[QuietHandler] = QuietHandler) -> Iterator[str]:
    """The address of a plain static server, like `python -m http.server`."""
    in_folder = functools.partial(handler, directory=str(folder))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), in_folder) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def chosen(page: "Page", photos: Sequence[Path]) -> "ElementHandle":
    """A file input, outside the page, that holds the photos."""
    chooser = page.evaluate_handle(
        "Object.assign(document.createElement('input'), { type: 'file', multiple: true })"
    ).as_element()
    assert chooser
    chooser.set_input_files(photos)
    return chooser


def answers_in(page: "Page", photos: Sequence[Path]) -> list[dict[str, Any]]:
    return page.evaluate(_ANSWERS, chosen(page, photos))


def browser(
    photos: Annotated[list[Path], typer.Argument(help="Folders of photos. The first is timed.")],
    model: Annotated[str, typer.Option(help="A model's name or .tflite file.")] = "lite",
    rounds: Annotated[int, typer.Option(min=1)] = 5,
) -> None:
    """Run the web app in Chromium with a phone's screen, at this machine's speed."""
    try:
        from playwright.sync_api import sync_playwright
    except ImportError as error:
        raise EdgeDermError("this benchmark needs Playwright: pip install playwright") from error
    if not (chromium := shutil.which("chromium")):
        raise EdgeDermError("this benchmark needs chromium on the path")
    folders = {folder.name: photos_in(folder) for folder in photos}
    small = folders[photos[0].name][:_TIMED_PHOTOS]

    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        with contextlib.redirect_stdout(io.StringIO()):
            write_site(model, Path(scratch))
        (site,) = Path(scratch).iterdir()
        large = [enlarged(p, 12, Path(scratch, f"{p.stem}.jpg")) for p in small[:_LARGE_PHOTOS]]
        launched = playwright.chromium.launch(executable_path=chromium)
        page = launched.new_context(**playwright.devices[PHONE]).new_page()
        with serving(site) as address:
            page.goto(address)
            page.wait_for_selector("[data-state=ready]", timeout=600_000)
        (first,) = answers_in(page, small[:1])
        print(f"Chromium {launched.version}, offline, on {first['backend']} ({first['build']})")
        native = {threads: Classifier(model, threads=threads, delegate="cpu") for threads in (1, 2)}
        for title, files in {photos[0].name: small, "12 megapixels": large}.items():
            for pace, pause in _PACES.items():
                print(f"{title}, {pace}: photo to answer")
                _print_times(page, native, files, pause, rounds)
        for title, files in (folders | {"12 megapixels": large}).items():
            _print_agreement(title, answers_in(page, files), native[1], files)


def _print_times(
    page: "Page", native: dict[int, Classifier], files: list[Path], pause: float, rounds: int
) -> None:
    """Medians over photos and rounds. The contenders take turns."""
    in_page: list[float] = []
    in_python: dict[int, list[float]] = {threads: [] for threads in native}
    for _ in range(rounds):
        in_page += page.evaluate(_TIMES, [chosen(page, files), pause])
        for threads, classifier in native.items():
            sleep(_SETTLE_SECONDS)
            for file in files:
                in_python[threads].append(classifier.predict(file).timing_ms.total)
                sleep(pause)
    print(f"  web app            {median(in_page):7.1f} ms")
    for threads, times in in_python.items():
        ratio = f"the app takes {median(in_page) / median(times):.1f}x"
        print(f"  Python, {threads} thread(s){median(times):7.1f} ms  {ratio}", flush=True)


def _print_agreement(
    title: str, answers: list[dict[str, Any]], native: Classifier, files: list[Path]
) -> None:
    pairs = list(zip(answers, map(native.predict, files), strict=True))
    differences = [
        abs(answer["probabilities"][label] - probability)
        for answer, expected in pairs
        if answer["probabilities"]
        for label, probability in expected.differential
    ]
    same_triage = sum(answer["triage"] == expected.triage for answer, expected in pairs)
    same_flags = sum(tuple(answer["flags"]) == expected.flags for answer, expected in pairs)
    within = f"probabilities within {max(differences):.4f}" if differences else "none assessed"
    print(f"{title}: of {len(pairs)}, same triage {same_triage}, same flags {same_flags}; {within}")
