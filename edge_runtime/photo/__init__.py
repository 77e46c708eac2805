"""From a photo to the pixels that a network sees. Training and the device both call `prepare`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from edge_runtime.errors import PhotoError, PhotoTooLargeError, TooLargeError, UnreadableError
from edge_runtime.photo.budget import MAX_MEGAPIXELS, Budget, too_many_pixels
from edge_runtime.photo.colour import to_srgb
from edge_runtime.photo.decoding import Stored
from edge_runtime.photo.framing import WHOLE, Box, Framing, inside_surround
from edge_runtime.photo.scaling import Size, scaled
from edge_runtime.photo.sources import KeptPhoto, PhotoSource, Pixels, is_source, name_of, stored_in

__all__ = ["PhotoSource", "Pixels", "Prepared", "prepare", "prepare_and_measure", "read_upright"]

# Pillow's own guard would refuse a 200-megapixel phone photo.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_MEGAPIXELS * 1_000_000)

_SIDEWAYS = (5, 6, 7, 8)
_TURN_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Prepared(NamedTuple):
    pixels: Pixels
    box: Box
    """The part of the upright photo that the pixels show."""
    short_side: int
    """Of that part, in the original's pixels."""


def prepare(source: PhotoSource, side: int, framing: Framing = "whole") -> Pixels:
    """The upright frame, squashed to `side` x `side` sRGB pixels."""
    return prepare_and_measure(source, side, framing).pixels


def prepare_and_measure(source: PhotoSource, side: int, framing: Framing = "whole") -> Prepared:
    kept = source.prepared if isinstance(source, KeptPhoto) else {}
    if (side, framing) not in kept:
        with _opened(source) as photo:
            kept[side, framing] = photo.prepared(side, framing)
            if isinstance(source, KeptPhoto) and not source.preview:
                source.preview = photo.fitted(source.preview_side, enlarge=True)
    return Prepared(*kept[side, framing])


def read_upright(source: PhotoSource, longest_side: int, enlarge: bool = True) -> Image.Image:
    """The upright photo in sRGB with its own proportions, scaled to `longest_side`."""
    if isinstance(source, KeptPhoto) and source.preview and longest_side == source.preview_side:
        return source.preview
    with _opened(source) as photo:
        return photo.fitted(longest_side, enlarge)


class _Upright:
    """An open photo, which can be scaled more than once."""

    def __init__(self, stored: Stored) -> None:
        self.stored = stored
        self.size = self._turned(stored.size)

    def prepared(self, side: int, framing: Framing) -> Prepared:
        pixels = np.asarray(self._scaled((side, side)))
        box = inside_surround(pixels) if framing == "trim" else WHOLE
        across, down = box.right - box.left, box.bottom - box.top
        if box != WHOLE:  # Scaled again as a whole, so that the box comes out at the right size.
            larger = self._scaled((_nearest(side / across), _nearest(side / down)))
            left = min(_nearest(box.left * larger.width), larger.width - side)
            top = min(_nearest(box.top * larger.height), larger.height - side)
            pixels = np.asarray(larger.crop((left, top, left + side, top + side)))
        return Prepared(pixels, box, _nearest(min(self.size[0] * across, self.size[1] * down)))

    def fitted(self, longest_side: int, enlarge: bool) -> Image.Image:
        scale = longest_side / max(self.size)
        width, height = (
            max(1, round(n * (scale if enlarge else min(scale, 1)))) for n in self.size
        )
        # No network sees it, and at the kiosk's size a longer filter would take 50 MB more.
        return self._scaled((width, height), left_to_filter=1)

    def _scaled(self, size: Size, left_to_filter: int = 3) -> Image.Image:
        stored, size = self.stored, self._turned(size)
        small = to_srgb(scaled(stored.at_least(size), size, left_to_filter), stored.icc_profile)
        turn = _TURN_UPRIGHT.get(stored.orientation)
        return small if turn is None else small.transpose(turn)

    def _turned(self, size: Size) -> Size:
        return (size[1], size[0]) if self.stored.orientation in _SIDEWAYS else size


@contextmanager
def _opened(source: PhotoSource) -> Iterator[_Upright]:
    if not is_source(source):
        raise TypeError(
            "expected a path, bytes, a binary file, a PIL image or an array, "
            f"not {type(source).__name__}"
        )
    with closing(Budget()) as budget, ExitStack() as files:
        try:
            yield (photo := _Upright(stored_in(source, budget, files)))
            del photo.stored  # Its pixels go before the next large photo gets its turn.
            return
        except Exception as error:  # Decoders raise a dozen unrelated types on damaged input.
            cause = _cause(error)
            is_too_large = isinstance(error, (TooLargeError, Image.DecompressionBombError))
    kind = PhotoTooLargeError if is_too_large else PhotoError
    raise kind(name_of(source), cause)  # Unchained, or its frames would keep the pixels.


def _nearest(number: float) -> int:
    """Halves go up, as in the browser."""
    return int(number + 0.5)


def _cause(error: Exception) -> str:
    if isinstance(error, UnreadableError):
        return str(error)
    if isinstance(error, Image.DecompressionBombError):
        return str(too_many_pixels())
    if isinstance(error, MemoryError):
        return "there is not enough memory to decode the image"
    if isinstance(error, UnidentifiedImageError):
        return "the file is cut short, damaged or of an unusual kind"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    detail = " ".join(str(error).split())
    if "truncated" in detail.lower() or "end of file" in detail.lower():
        return "the file is cut short"
    return f"the file is cut short, damaged or of an unusual kind ({detail})"
