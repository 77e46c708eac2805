"""`edge-derm convert --format web`: a model file as an app that runs in a phone's browser."""

import shlex
from pathlib import Path

from convert.web.folder import write_folder
from convert.web.site import site_files
from edge_runtime import Classifier
from edge_runtime.errors import ModelError
from edge_runtime.model_file.store import find_model
from edge_runtime.support.progress import printable

# An unusual port, since the installed app goes on answering at its address for good.
_HOW_TO_SERVE = """\
Try it at http://localhost:8224 with:
  python3 -m http.server 8224 --bind 127.0.0.1 --directory {folder}
For a phone, put the folder on any HTTPS host, or run `adb reverse tcp:8224 tcp:8224` over USB.
Open it once in Chrome and choose Install; from then on it needs no network."""


def write_site(model: str, out: Path) -> None:
    """Write the app for a model's name or `.tflite` file into a new folder under `out`."""
    path = find_model(model)
    if path.is_dir() or path.suffix in (".npz", ".onnx"):
        raise ModelError(f"{path}: the app needs a .tflite file, which `edge-derm convert` writes")
    info = Classifier(path, threads=1, delegate="cpu", cache=False).info  # Runs the self-test.
    files, folder = site_files(path, info), out / f"{path.stem}-web"
    write_folder(folder, files)

    megabytes = sum(map(len, files.values())) / 1e6
    print(printable(f"Wrote {folder} ({megabytes:.0f} MB), the app for {info.name}"))
    print(printable(f"Whoever can open it can copy the model, whose licence is: {info.licence}"))
    for line in _HOW_TO_SERVE.splitlines():
        print(printable(line.format(folder=shlex.quote(str(folder)))))
