"""Divide an outside set into a half that teaches what to refuse, and a half that scores it."""

import re
from pathlib import Path
from typing import NamedTuple

from edge_runtime.photo.folders import files_under, is_photo

_PATIENT = re.compile(r"PAT_\d+|.*")  # As PAD-UFES-20 names its photos.


class Halves(NamedTuple):
    tuning: list[Path]
    reporting: list[Path]


def halves(folder: Path) -> Halves:
    """Photos take turns in name order, but a patient with one in the first half stays in it."""
    paths = sorted(map(Path, filter(is_photo, files_under(str(folder)))), key=lambda p: p.name)
    patients = [_PATIENT.findall(path.stem)[0] for path in paths]
    tuned = set(patients[::2])
    tuning = [path for path, patient in zip(paths, patients, strict=True) if patient in tuned]
    return Halves(tuning, [path for path in paths if path not in tuning])
