"""Exports of many cases into a folder, which appears whole or not at all."""

import json
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edge_runtime.errors import EdgeDermError
from edge_runtime.kiosk.exports import dicom, fhir
from edge_runtime.kiosk.exports.training import TAKEN
from edge_runtime.kiosk.store import cases
from edge_runtime.kiosk.store.database import Store
from edge_runtime.kiosk.wording import load_wording


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise EdgeDermError(f"{path}: it already exists; give a new or empty folder")
    target = path.resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial") as scratch:
        (filling := Path(scratch) / "export").mkdir(0o700)
        yield filling
        filling.replace(target)


def write_fhir_folder(store: Store, folder: Path) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    wording = load_wording()
    for case in cases.every_case(store):
        (folder / f"{case.number}.json").write_text(json.dumps(fhir.bundle(store, case, wording)))
        outcomes[TAKEN] += 1
    return outcomes


def write_dicom_folder(store: Store, folder: Path) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    for case in cases.every_case(store):
        for position, _ in enumerate(cases.photos(store, case.number), 1):
            content = dicom.photo_object(store, case, position)
            (folder / f"{case.number}-{position}.dcm").write_bytes(content)
        outcomes[TAKEN] += 1
    return outcomes
