"""The maps of backbones that no longer change, computed once and kept on disk."""

import math
import os
from pathlib import Path

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from edge_runtime.support.files import blaming
from edge_runtime.support.progress import track
from train.backends import Backend, Tensor
from train.data.examples import in_batches
from train.fit.parameters import Values

_IMAGES_PER_WRITE = 128
_BATCH_SIZE = 16


class MapCache:
    """`backbones` takes pixels to a list of maps. An image's maps are one row of float16."""

    def __init__(self, backbones: keras.Model, backend: Backend) -> None:
        self._backbones, self._backend = backbones, backend
        self.width = sum(math.prod(output.shape[1:]) for output in backbones.outputs)
        self._extract = backend.compile(self._rows, [backbones])

    def rows(self, images: NDArray[np.uint8], path: Path) -> NDArray[np.float16]:
        """Carries on from what `path` holds."""
        row_bytes = 2 * self.width
        with blaming(path), path.open("ab") as file, self._backend.computing([self._backbones]):
            # The last write may have been cut short.
            done = max(0, file.tell() // row_bytes // _IMAGES_PER_WRITE - 1) * _IMAGES_PER_WRITE
            file.truncate(done * row_bytes)
            for start in track(range(done, len(images), _IMAGES_PER_WRITE), "Caching maps"):
                block = images[start : start + _IMAGES_PER_WRITE]
                file.write(in_batches(self._extract, block, _BATCH_SIZE).data)
                file.flush()
                os.fsync(file.fileno())
        return np.memmap(path, np.float16, "r", shape=(len(images), self.width))

    def _rows(self, fixed: Values, pixels: Tensor) -> Tensor:
        with keras.StatelessScope(fixed):
            maps = self._backbones(ops.cast(pixels, "float32"), training=False)
        flat = [ops.reshape(ops.cast(each, "float16"), (pixels.shape[0], -1)) for each in maps]
        return ops.concatenate(flat, axis=1)
