"""Decide which files are the same image, and which images show one lesion or patient."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from edge_runtime.datasets.dataset import Sample, counted
from edge_runtime.datasets.metadata import Metadata
from edge_runtime.support.parallel import map_ahead, usable_cores

_ISIC_NAME = re.compile(r"isic_\d{7}")
_BATCH = 64


@dataclass(frozen=True, slots=True)
class Entry:
    path: Path
    name: str
    label: str
    lesion_folder: str = ""
    metadata: Metadata = field(default_factory=Metadata)


@dataclass(frozen=True)
class Links:
    """Pairs of an image's name and something that marks its lesion, or its patient."""

    lesions: list[tuple[str, str]]
    patients: list[tuple[str, str]]
    barred: set[str]
    """The names of images whose lesions are to be left out."""


def image_key(path: Path) -> str:
    """A digest of the ISIC id, which survives resizing, or else of the file's bytes."""
    return _isic_key(path.name.lower()) or _digest(path.read_bytes())


def _isic_key(name: str) -> str | None:
    isic_id = _ISIC_NAME.match(name)
    return _digest(isic_id.group().encode()) if isic_id else None


def _digest(identity: bytes) -> str:
    return hashlib.sha256(identity).hexdigest()[:12]


def _image_keys(entries: list[Entry]) -> Iterator[str]:
    """Reading and hashing large files is most of the work, and threads can share that."""

    def keys(batch: list[Entry]) -> list[str]:
        return [image_key(entry.path) for entry in batch]

    batches = [entries[start : start + _BATCH] for start in range(0, len(entries), _BATCH)]
    return chain.from_iterable(map_ahead(keys, batches, usable_cores()))


def identify(
    entries: list[Entry], links: Links, data_set: str
) -> tuple[tuple[Sample, ...], list[str]]:
    """One sample for each distinct image, in an order that no renaming or sorting changes."""
    lesions, patients = _Groups(), _Groups()
    for name, marker in links.lesions:
        lesions.join(name, marker)
    linked = {name for link in links.lesions for name in link} | links.barred
    linked |= {name for name, _ in links.patients}

    by_key: dict[str, Entry] = {}
    repeated, disputed = [], {}
    for entry, key in zip(entries, _image_keys(entries), strict=True):
        if entry.name in linked:
            lesions.join(f"key/{key}", entry.name)
        if entry.lesion_folder:
            lesions.join(f"key/{key}", f"folder/{entry.lesion_folder}")
        first = by_key.setdefault(key, entry)
        if first.label != entry.label:
            disputed[key] = f"{entry.path.name} ({first.label} and {entry.label})"
        elif first is not entry:
            repeated.append(entry.path.name)

    for name, marker in links.patients:
        patients.join(lesions.find(name), marker)
    twins = defaultdict(set)
    for name, marker in links.lesions:
        if (twin := _isic_key(marker)) and twin not in by_key:
            twins[lesions.find(name)].add(twin)
    barred_lesions = set(map(lesions.find, links.barred))

    lesion_names: dict[str, str] = {}
    patient_names: dict[str, str] = {}
    samples, barred = [], []
    for key in sorted(by_key.keys() - disputed.keys()):
        entry, root = by_key[key], lesions.find(f"key/{key}")
        if root in barred_lesions:
            barred.append(entry.path.name)
            continue
        lesion = lesion_names.setdefault(root, key)
        patient = patient_names.setdefault(patients.find(root), key)
        about = (entry.metadata, patient, tuple(sorted(twins.get(root, ()))), data_set)
        samples.append(Sample(entry.path, entry.label, key, lesion, *about))
    reports = {
        "images with two different labels, left out": list(disputed.values()),
        "repeats of an image, counted once": repeated,
        "images of a lesion in never_train.csv, left out": barred,
    }
    return tuple(samples), [counted(what, names) for what, names in reports.items() if names]


class _Groups:
    """Union-find over strings."""

    def __init__(self) -> None:
        self._parent: dict[str, str] = {}

    def find(self, item: str) -> str:
        while (parent := self._parent.get(item, item)) != item:
            self._parent[item] = self._parent.get(parent, parent)
            item = parent
        return item

    def join(self, first: str, second: str) -> None:
        self._parent[self.find(first)] = self.find(second)
