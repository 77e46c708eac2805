"""Whatever a program may hold a photo in, and its name."""

from __future__ import annotations

import io
import os
from contextlib import ExitStack
from typing import IO, TYPE_CHECKING, BinaryIO, NamedTuple, TypeAlias, cast

import numpy as np
from PIL import Image

from edge_runtime.errors import UnreadableError
from edge_runtime.photo.budget import MAX_FILE_MEGABYTES, Budget
from edge_runtime.photo.decoding import Stored, decoded, of_pillow, of_raster
from edge_runtime.photo.framing import Box
from edge_runtime.photo.scaling import of_array

if TYPE_CHECKING:
    from numpy.typing import NDArray

Pixels: TypeAlias = "NDArray[np.uint8]"
PhotoSource: TypeAlias = "str | os.PathLike[str] | _InMemory | IO[bytes] | NamedPhoto | KeptPhoto"
_InMemory: TypeAlias = "bytes | bytearray | memoryview | Pixels | Image.Image"

_KEPT_IN_MEMORY_BYTES = 8_000_000
_CHUNK_BYTES = 1 << 20


class NamedPhoto(NamedTuple):
    """A photo with the name that its answer or its error is to carry."""

    name: str
    photo: PhotoSource


class KeptPhoto:
    """Keeps its network input and a preview, so that an explanation need not decode it again."""

    def __init__(self, photo: PhotoSource, preview_side: int) -> None:
        self.photo, self.name, self.preview_side = photo, name_of(photo), preview_side
        self.prepared: dict[tuple[int, str], tuple[Pixels, Box, int]] = {}
        self.preview: Image.Image | None = None


def name_of(source: PhotoSource) -> str:
    if isinstance(source, (str, os.PathLike)):
        return os.fspath(source)
    own = getattr(source, "name", None) or getattr(source, "filename", None)
    if isinstance(own, str):
        return own
    if isinstance(source, Image.Image):
        return "<image>"
    return "<array>" if isinstance(source, np.ndarray) else "<bytes>"


def is_source(source: object) -> bool:
    if isinstance(source, (NamedPhoto, KeptPhoto)):
        return is_source(source.photo)
    known = (str, os.PathLike, bytes, bytearray, memoryview, np.ndarray, Image.Image)
    is_file = hasattr(source, "read") and not isinstance(source, io.TextIOBase)
    return is_file or isinstance(source, known)


def stored_in(source: PhotoSource, budget: Budget, files: ExitStack) -> Stored:
    if isinstance(source, (NamedPhoto, KeptPhoto)):
        return stored_in(source.photo, budget, files)
    if isinstance(source, np.ndarray):
        if source.dtype != np.uint8 or source.shape[2:] not in ((3,), (4,)) or not source.size:
            raise UnreadableError(
                "an array must be uint8 RGB or RGBA, height x width x 3 or 4, "
                f"not {source.dtype} {source.shape}"
            )
        budget.for_picture("array", (source.shape[1], len(source)), 0)
        return of_raster(of_array(source))
    if isinstance(source, Image.Image):
        budget.for_picture("image", source.size, 0)
        return of_pillow(source)
    if isinstance(source, (bytes, bytearray, memoryview)):
        source = io.BytesIO(source)
    elif isinstance(source, (str, os.PathLike)):
        source = files.enter_context(open(source, "rb"))  # noqa: SIM115
    if is_pipe(source):
        source = files.enter_context(copy_of(source))
    return decoded(cast(BinaryIO, source), budget)


def is_pipe(source: object) -> bool:
    """Whether it is an open file that can be read only once."""
    if not hasattr(source, "read"):
        return False
    return not (source.seekable() if hasattr(source, "seekable") else hasattr(source, "seek"))


def copy_of(pipe: IO[bytes]) -> IO[bytes]:
    """Decoders cannot read a pipe as it comes. What is past the limit for a file stays unread."""
    from tempfile import SpooledTemporaryFile  # Slow to import.

    copy = SpooledTemporaryFile(_KEPT_IN_MEMORY_BYTES)  # noqa: SIM115
    while copy.tell() <= MAX_FILE_MEGABYTES * 1_000_000 and (chunk := pipe.read(_CHUNK_BYTES)):
        copy.write(chunk)
    return copy


def rereadable(source: PhotoSource) -> PhotoSource:
    inner = source.photo if isinstance(source, NamedPhoto) else source
    if not is_pipe(inner):
        return source
    return NamedPhoto(name_of(source), copy_of(cast(IO[bytes], inner)))
