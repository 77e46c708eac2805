"""A training run's folder: never overwritten, and resumed only with the same settings and data."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

from edge_runtime.datasets import Dataset, Split
from edge_runtime.errors import EdgeDermError
from edge_runtime.support.files import write_atomically
from edge_runtime.support.spreadsheets import writing_csv
from train.checkpoints.locations import CHECKPOINT_FILE
from train.checkpoints.run import Run

UNFINISHED_FOLDER = "unfinished"


def check_free(out: Path, resume: bool) -> None:
    if (out / CHECKPOINT_FILE).exists():
        raise EdgeDermError(f"{out}: already holds a finished run; choose another --out")
    if (out / UNFINISHED_FOLDER).exists() and not resume:
        raise EdgeDermError(f"{out}: holds an unfinished run; add --resume or choose another --out")


def claim(out: Path, run: Run, dataset: Dataset, split: Split) -> None:
    """Record the run, or check it against the one recorded."""
    images = "\n".join(f"{s.key} {s.label} {split.part_of[s.key]}" for s in dataset.samples)
    settings = {**asdict(run), "data or split": hashlib.sha256(images.encode()).hexdigest()}
    path = out / UNFINISHED_FOLDER / "run.json"
    if path.exists():
        before, now = json.loads(path.read_bytes()), json.loads(json.dumps(settings))
        if changed := [name for name in now if now[name] != before.get(name)]:
            raise EdgeDermError(
                f"{out}: cannot resume, as the run began with another {', '.join(changed)} "
                f"(see {path}); repeat its options, or choose another --out"
            )
    write_atomically(path, json.dumps(settings, indent=1).encode())
    with writing_csv(out / "split.csv", ["image", "label", "lesion", "part"]) as write_row:
        for sample in dataset.samples:
            write_row([sample.path.name, sample.label, sample.lesion, split.part_of[sample.key]])
