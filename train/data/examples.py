"""Samples as arrays, ready for a network."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from edge_runtime.datasets import Sample
from edge_runtime.datasets.metrics import Truth
from edge_runtime.datasets.pixels import read_pixels, truth_of
from edge_runtime.support.files import blaming
from edge_runtime.support.progress import track
from train.checkpoints.run import Run

if TYPE_CHECKING:  # It needs the `train` extra, and this module does not.
    from train.data.anchors import Anchors


@dataclass(frozen=True)
class Examples:
    inputs: NDArray[Any]
    truth: Truth
    sources: NDArray[np.int64]
    """A number for each image's camera or clinic."""
    anchors: "Anchors | None" = None


def read_examples(samples: Sequence[Sample], run: Run, scratch_folder: Path) -> Examples:
    sources = [sample.camera for sample in samples]
    return Examples(
        _decoded(samples, run, scratch_folder),
        truth_of(samples, run.labels),
        np.unique(sources, return_inverse=True)[1],
    )


def _decoded(samples: Sequence[Sample], run: Run, scratch_folder: Path) -> NDArray[np.uint8]:
    """Every image decoded once, on disk so that a data set may be larger than memory."""
    side = run.architecture.input_side
    with blaming(scratch_folder), tempfile.TemporaryFile(dir=scratch_folder) as file:
        images = read_pixels(samples, side, run.framing)
        for pixels in track(images, "Reading images", len(samples)):
            file.write(pixels.tobytes())
        file.flush()
        return np.memmap(file, np.uint8, "r", shape=(len(samples), side, side, 3))


def in_batches(
    function: Callable[[NDArray[Any]], Any], inputs: NDArray[Any], size: int
) -> NDArray[Any]:
    """`function` over all of `inputs`. The last batch is filled up, so one shape is compiled."""
    size = min(size, len(inputs))
    results = [
        function(np.asarray(inputs[np.arange(start, start + size) % len(inputs)]))
        for start in range(0, len(inputs), size)
    ]
    return np.concatenate(results)[: len(inputs)]
