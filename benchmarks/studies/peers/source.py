"""The checkpoint that the peers convert, and where their files are kept."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from edge_runtime.photo import prepare
from train.checkpoints.locations import checkpoint_path
from train.models.descriptions import DESCRIPTIONS

if TYPE_CHECKING:
    import keras

Batch = NDArray[np.float32]


@dataclass(frozen=True)
class Source:
    checkpoint: str
    name: str
    calibration: Sequence[Path]
    keep: Path
    backbones: Path | None

    @cached_property
    def network(self) -> "keras.Model":
        from train.checkpoints.checkpoint import Checkpoint

        return Checkpoint.load(self.checkpoint).network(self.backbones)

    @property
    def side(self) -> int:
        return DESCRIPTIONS[self.name].input_side

    def kept(self, file: str) -> Path:
        """The name changes with the weights, so that no stale file is timed."""
        return self.keep / f"{self.name}-{self._digest}-{len(self.calibration)}-{file}"

    def batches(self) -> Iterator[Batch]:
        return (prepare(path, self.side)[None].astype(np.float32) for path in self.calibration)

    @cached_property
    def _digest(self) -> str:
        return hashlib.sha256(checkpoint_path(self.checkpoint).read_bytes()).hexdigest()[:12]
