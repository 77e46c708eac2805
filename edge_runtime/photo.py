"""From a photo to the pixels that a network sees. Training and the device both call `prepare`."""

from __future__ import annotations

import io
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, BinaryIO, TypeAlias

import numpy as np
from PIL import Image, UnidentifiedImageError

from edge_runtime.colour import to_srgb, with_plain_channels
from edge_runtime.errors import PhotoError

if TYPE_CHECKING:
    from numpy.typing import NDArray

Pixels: TypeAlias = "NDArray[np.uint8]"
PhotoSource: TypeAlias = "str | os.PathLike[str] | bytes | Pixels"
Size: TypeAlias = tuple[int, int]

MAX_MEGAPIXELS = 250
_MAX_PIXELS = MAX_MEGAPIXELS * 1_000_000
_TOO_LARGE = f"the image is larger than the limit of {MAX_MEGAPIXELS} megapixels"
# Pillow's own guard would refuse a 200-megapixel phone photo.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, _MAX_PIXELS)

_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF")
_SIGNATURES = (b"\xff\xd8", b"\x89PNG", b"II*\0", b"MM\0*")
_ORIENTATION_TAG = 0x0112
_TURN_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def prepare(source: PhotoSource, side: int) -> Pixels:
    """The whole upright frame, squashed to `side` x `side` sRGB pixels."""
    return np.asarray(_read(source, lambda _: (side, side)))


def read_upright(source: PhotoSource, longest_side: int) -> Image.Image:
    """The upright photo in sRGB with its own proportions, scaled to `longest_side`."""

    def scaled(size: Size) -> Size:
        scale = longest_side / max(size)
        return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))

    return _read(source, scaled)


def name_of(source: PhotoSource) -> str:
    if isinstance(source, (str, os.PathLike)):
        return os.fspath(source)
    return "<array>" if isinstance(source, np.ndarray) else "<bytes>"


def _read(source: PhotoSource, size_for: Callable[[Size], Size]) -> Image.Image:
    if not isinstance(source, (str, os.PathLike, bytes, np.ndarray)):
        raise TypeError(f"expected a path, bytes or an array, not {type(source).__name__}")
    try:
        if isinstance(source, np.ndarray):
            return _resized(_from_array(source), size_for)
        with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
            return _resized(_open(file), size_for)
    except Exception as error:  # Decoders raise a dozen unrelated types on damaged input.
        raise PhotoError(name_of(source), _cause(error)) from error


class _Refusal(Exception):
    """A cause that is already worded for the user."""


def _from_array(pixels: Pixels) -> Image.Image:
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or pixels.size == 0:
        raise _Refusal(
            f"an array must be uint8 RGB, height x width x 3, not {pixels.dtype} {pixels.shape}"
        )
    return Image.fromarray(pixels)


def _open(file: BinaryIO) -> Image.Image:
    head = file.read(12)
    if not head:
        raise _Refusal("the file is empty")
    file.seek(0)
    if head[4:8] == b"ftyp":
        from pi_heif import HeifImageFile  # Slow to import, and few photos need it.

        return HeifImageFile(file)
    try:
        return Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        if head.startswith(_SIGNATURES):
            raise _Refusal("the file is cut short or damaged") from None
        raise _Refusal("the file is not a JPEG, PNG, WebP, TIFF, BMP or HEIC image") from None


def _resized(image: Image.Image, size_for: Callable[[Size], Size]) -> Image.Image:
    if image.width * image.height > _MAX_PIXELS:
        raise _Refusal(_TOO_LARGE)
    # A JPEG decodes straight to 1/2, 1/4 or 1/8 scale; `frame` leaves out the padded edge.
    draft = image.draft(None, size_for(image.size)) if image.format in ("JPEG", "MPO") else None
    frame = draft[1] if draft else None
    image.load()
    # Read after loading: the TIFF and HEIC decoders turn the image and clear the tag themselves.
    turn = _TURN_UPRIGHT.get(image.getexif().get(_ORIENTATION_TAG, 1))
    profile = image.info.get("icc_profile")
    small = with_plain_channels(image).resize(
        size_for(image.size), Image.Resampling.HAMMING, frame, reducing_gap=3.0
    )
    small = to_srgb(small, profile)
    return small if turn is None else small.transpose(turn)


def _cause(error: Exception) -> str:
    if isinstance(error, _Refusal):
        return str(error)
    if isinstance(error, Image.DecompressionBombError):
        return _TOO_LARGE
    if isinstance(error, MemoryError):
        return "there is not enough memory to decode the image"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    detail = " ".join(str(error).split())
    if "truncated" in detail.lower() or "end of file" in detail.lower():
        return "the file is cut short"
    return f"the file is cut short, damaged or of an unusual kind ({detail})"
