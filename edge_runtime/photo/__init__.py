"""From a photo to the pixels that a network sees. Training and the device both call `prepare`."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, TypeAlias

import numpy as np
from PIL import Image, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile

from edge_runtime.errors import EdgeDermError, PhotoError
from edge_runtime.photo import dicom
from edge_runtime.photo.colour import to_srgb, with_plain_channels
from edge_runtime.photo.framing import WHOLE, Box, Framing, inside_surround

if TYPE_CHECKING:
    from numpy.typing import NDArray

Pixels: TypeAlias = "NDArray[np.uint8]"
PhotoSource: TypeAlias = "str | os.PathLike[str] | bytes | Pixels"
Size: TypeAlias = tuple[int, int]
Extent: TypeAlias = tuple[float, float]

MAX_MEGAPIXELS = 250
MAX_STREAM_MEGABYTES = 1000
_MAX_PIXELS = MAX_MEGAPIXELS * 1_000_000
_TOO_LARGE = f"the image is larger than the limit of {MAX_MEGAPIXELS} megapixels"
# Pillow's own guard would refuse a 200-megapixel phone photo.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, _MAX_PIXELS)

_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF")
_SIGNATURES = (b"\xff\xd8", b"\x89PNG", b"BM", b"II*\0", b"MM\0*")
_LARGE_PROGRESSIVE_SIDE = 1800
_FILTER, _LEFT_TO_FILTER = Image.Resampling.HAMMING, 3
_ORIENTATION_TAG = 0x0112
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
    with _opened(source) as photo:
        pixels = np.asarray(photo.scaled((side, side)))
        box = inside_surround(pixels) if framing == "trim" else WHOLE
        across, down = box.right - box.left, box.bottom - box.top
        if box != WHOLE:  # Scaled again as a whole, so that the box comes out at the right size.
            larger = photo.scaled((_nearest(side / across), _nearest(side / down)))
            left = min(_nearest(box.left * larger.width), larger.width - side)
            top = min(_nearest(box.top * larger.height), larger.height - side)
            pixels = np.asarray(larger.crop((left, top, left + side, top + side)))
        width, height = photo.size
        return Prepared(pixels, box, _nearest(min(width * across, height * down)))


def read_upright(source: PhotoSource, longest_side: int, enlarge: bool = True) -> Image.Image:
    """The upright photo in sRGB with its own proportions, scaled to `longest_side`."""
    with _opened(source) as photo:
        width, height = photo.size
        scale = longest_side / max(width, height)
        scale = scale if enlarge else min(scale, 1)
        return photo.scaled((max(1, round(width * scale)), max(1, round(height * scale))))


def megapixels(content: bytes) -> float:
    """The size that a file's header claims, which is known without decoding it."""
    try:
        if dicom.is_dicom(content):
            return dicom.pixel_count(io.BytesIO(content)) / 1e6
        image = _open(io.BytesIO(content))
    except Exception as error:
        raise PhotoError(name_of(content), _cause(error)) from error
    return image.width * image.height / 1e6


def read_stream(stream: BinaryIO) -> io.BytesIO:
    """All of a pipe, which decoders cannot read as it comes."""
    content = stream.read(MAX_STREAM_MEGABYTES * 1_000_000 + 1)
    if len(content) > MAX_STREAM_MEGABYTES * 1_000_000:
        raise _RefusalError(f"the piped input is over the limit of {MAX_STREAM_MEGABYTES} MB")
    return io.BytesIO(content)


def name_of(source: PhotoSource) -> str:
    if isinstance(source, (str, os.PathLike)):
        return os.fspath(source)
    return "<array>" if isinstance(source, np.ndarray) else "<bytes>"


def _nearest(number: float) -> int:
    """Halves go up, as in the browser."""
    return int(number + 0.5)


@contextmanager
def _opened(source: PhotoSource) -> Iterator[_Photo]:
    if not isinstance(source, (str, os.PathLike, bytes, np.ndarray)):
        raise TypeError(f"expected a path, bytes or an array, not {type(source).__name__}")
    try:
        if isinstance(source, np.ndarray):
            yield _Photo(_from_array(source), None)
            return
        with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
            seekable = file if file.seekable() else read_stream(file)
            yield _Photo(_open(seekable), seekable)
    except Exception as error:  # Decoders raise a dozen unrelated types on damaged input.
        raise PhotoError(name_of(source), _cause(error)) from error


class _Photo:
    """An open photo, which can be scaled more than once. Sizes are those of the upright photo."""

    def __init__(self, image: Image.Image, file: BinaryIO | None) -> None:
        if image.width * image.height > _MAX_PIXELS:
            raise _RefusalError(_TOO_LARGE)
        if not isinstance(image, JpegImageFile):
            image.load()  # The TIFF and HEIC decoders turn the image and clear the tag themselves.
        self._orientation = image.getexif().get(_ORIENTATION_TAG, 1)
        self._profile = image.info.get("icc_profile")
        self.size = self._turned(image.size)
        self._image = image if isinstance(image, JpegImageFile) else with_plain_channels(image)
        self._file, self._is_drafted = file, False

    def scaled(self, size: Size) -> Image.Image:
        size, image, extent = self._turned(size), self._image, None
        if isinstance(image, JpegImageFile) and self._file:
            if self._is_drafted:  # A JPEG is decoded at the scale that is wanted.
                self._file.seek(0)
                image = JpegImageFile(self._file)
            image, extent = _reduced_jpeg(image, size)
            self._is_drafted = True
        small = to_srgb(_scaled(image, size, extent), self._profile)
        turn = _TURN_UPRIGHT.get(self._orientation)
        return small if turn is None else small.transpose(turn)

    def _turned(self, size: Size) -> Size:
        return (size[1], size[0]) if self._orientation in _SIDEWAYS else size


class _RefusalError(EdgeDermError):
    """A cause that is already worded for the user."""


def _from_array(pixels: Pixels) -> Image.Image:
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or pixels.size == 0:
        raise _RefusalError(
            f"an array must be uint8 RGB, height x width x 3, not {pixels.dtype} {pixels.shape}"
        )
    return Image.fromarray(pixels)


def _open(file: BinaryIO) -> Image.Image:
    head = file.read(dicom.HEAD_BYTES)
    if not head:
        raise _RefusalError("the file is empty")
    file.seek(0)
    if dicom.is_dicom(head):  # First, as its preamble may imitate a TIFF.
        if dicom.pixel_count(file) > _MAX_PIXELS:
            raise _RefusalError(_TOO_LARGE)
        return dicom.first_frame(file)
    if head[4:8] == b"ftyp":
        try:
            from pi_heif import HeifImageFile  # Slow to import, and few photos need it.
        except ImportError:  # Termux has none.
            raise _RefusalError("HEIC needs the pi-heif package") from None

        return HeifImageFile(file)
    try:
        return Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        if head.startswith(_SIGNATURES):
            raise _RefusalError("the file is cut short or damaged") from None
        raise _RefusalError(
            "the file is not a JPEG, PNG, WebP, TIFF, BMP, HEIC or DICOM image"
        ) from None


def _reduced_jpeg(image: JpegImageFile, wanted: Size) -> tuple[Image.Image, Extent]:
    """The JPEG at 1/2, 1/4 or 1/8 scale, and its extent without the padded edge."""
    if image.info.get("progressive") and min(image.size) >= _LARGE_PROGRESSIVE_SIDE:
        from edge_runtime.photo.progressive import block_means  # Rarely needed.

        if (means := block_means(image)) is not None:
            return means, (image.width / 8, image.height / 8)
    draft = image.draft(None, wanted)
    return image, draft[1][2:] if draft else image.size


def _scaled(image: Image.Image, size: Size, extent: Extent | None) -> Image.Image:
    """Step by step, since Pillow's releases round differently when they choose the steps."""
    width, height = extent or image.size
    if 0 < height - size[1] <= 1:  # HAM10000 at half scale: dropping a row saves a whole pass.
        image, height = image.crop((0, 0, image.width, size[1])), size[1]
    across, down = _block_side(width / size[0]), _block_side(height / size[1])
    if across * down > 1:
        width, height = int(width / across), int(height / down)  # Whole blocks only.
        image = image.reduce((across, down), (0, 0, width * across, height * down))
    narrow = image.resize((size[0], image.height), _FILTER, (0, 0, width, image.height))
    return narrow.resize(size, _FILTER, (0, 0, size[0], height))


def _block_side(shrinking: float) -> int:
    """How many pixels to average before the filter: a power of two, whose mean has one rounding."""
    return 1 << int(shrinking / _LEFT_TO_FILTER / 2).bit_length()


def _cause(error: Exception) -> str:
    if isinstance(error, (_RefusalError, dicom.DicomError)):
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
