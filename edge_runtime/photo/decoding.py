"""From a file to its stored pixels, within what each format costs to decode."""

import io
import os
from collections.abc import Callable
from typing import BinaryIO, NamedTuple

from PIL import Image

from edge_runtime.errors import UnreadableError
from edge_runtime.photo import dicom
from edge_runtime.photo.budget import Budget
from edge_runtime.photo.formats import HEAD_BYTES, READ_FORMATS, format_of
from edge_runtime.photo.jpeg import Jpeg
from edge_runtime.photo.scaling import Raster, Size, of_array, of_image

_ORIENTATION_TAG = 0x0112
# At the peak of decoding, as `python -m benchmarks memory` measures it.
_BYTES_A_PIXEL = {"PNG": 4.3, "BMP": 4.3, "TIFF": 4, "WebP": 17, "AVIF": 17, "HEIC": 5.1}
_COPIES_OF_THE_FILE = {"PNG": 0, "BMP": 0, "TIFF": 1, "WebP": 2, "AVIF": 2, "HEIC": 1}
_ROWS_PER_STRIP, _TILE_WIDTH, _TILE_LENGTH = 278, 322, 323


class Stored(NamedTuple):
    size: Size
    at_least: Callable[[Size], Raster]
    """The pixels, which may come at a reduced scale, but not below the size given."""
    orientation: int = 1
    icc_profile: bytes | None = None


def of_raster(raster: Raster, orientation: int = 1, icc_profile: bytes | None = None) -> Stored:
    return Stored(raster.size, lambda _: raster, orientation, icc_profile)


def of_pillow(image: Image.Image) -> Stored:
    image.load()  # First, as the TIFF decoder turns the image and clears the tag itself.
    return of_raster(of_image(image), _orientation(image), image.info.get("icc_profile"))


def decoded(file: BinaryIO, budget: Budget) -> Stored:
    length = file.seek(0, os.SEEK_END)
    if not length:
        raise UnreadableError("the file is empty")
    file.seek(0)
    found = format_of(file.read(HEAD_BYTES))
    if found is None:
        raise UnreadableError(f"the file is not a {READ_FORMATS} image")
    if not found.is_read:
        raise UnreadableError(f"{found.name} files are not read; save it as a JPEG")
    budget.for_file(length)
    file.seek(0)
    if found.name == "JPEG":
        return _jpeg(file.read(), budget)
    if found.name == "DICOM":
        return _dicom(file, length, budget)
    held = _COPIES_OF_THE_FILE[found.name] * length
    if found.name == "HEIC":
        return _heic(file, held, budget)
    if found.name == "WebP":  # Its decoder takes the canvas's memory as it opens the file.
        size = _webp_size(file.read(30))
        budget.for_picture("WebP", size, held + _BYTES_A_PIXEL["WebP"] * size[0] * size[1])
    image = Image.open(file, formats=[found.name.upper()])
    pixels = image.width * image.height
    held += _tiff_buffers(image) if found.name == "TIFF" else 0
    budget.for_picture(found.name, image.size, held + _BYTES_A_PIXEL[found.name] * pixels)
    return of_pillow(image)


def _jpeg(content: bytes, budget: Budget) -> Stored:
    jpeg = Jpeg(content, budget)
    header = jpeg.header
    return Stored(header.size, jpeg.at_least, _orientation(header), header.info.get("icc_profile"))


def _dicom(file: BinaryIO, length: int, budget: Budget) -> Stored:
    size, bytes_a_pixel = dicom.size_and_cost(file)
    budget.for_picture("DICOM", size, length + bytes_a_pixel * size[0] * size[1])
    frame, icc_profile = dicom.first_frame(file)
    stored = _jpeg(frame, budget) if isinstance(frame, bytes) else of_raster(of_array(frame))
    if stored.size != size:
        raise UnreadableError("the DICOM header and its image disagree about the size")
    return stored._replace(icc_profile=icc_profile or stored.icc_profile)


def _heic(file: BinaryIO, held: int, budget: Budget) -> Stored:
    """libheif turns it upright. Its pixels stay in libheif's buffer, which Pillow would copy."""
    try:
        from pi_heif import open_heif  # Slow to import, and few photos need it.
    except ImportError:  # Termux has none.
        raise UnreadableError("HEIC needs the pi-heif package") from None

    heif = open_heif(io.BytesIO(file.read()), remove_stride=False)
    cost = _BYTES_A_PIXEL["HEIC"] * (1 if heif.info.get("chroma", 420) == 420 else 1.5)
    cost *= (2 if heif.info["bit_depth"] > 8 else 1) * (1.5 if heif.has_alpha else 1)
    budget.for_picture("HEIC", heif.size, held + cost * heif.size[0] * heif.size[1])
    data, stride = heif.data, heif.stride

    def rows(top: int, bottom: int) -> Image.Image:
        size, content = (heif.size[0], bottom - top), data[top * stride : bottom * stride]
        return Image.frombytes(heif.mode, size, content, "raw", heif.mode, stride)

    return of_raster(Raster(heif.size, rows), icc_profile=heif.info.get("icc_profile"))


def _webp_size(head: bytes) -> Size:
    """Only the extended and the lossless headers are read: a lossy one is checked once opened."""
    if head[12:16] == b"VP8X":
        return int.from_bytes(head[24:27], "little") + 1, int.from_bytes(head[27:30], "little") + 1
    if head[12:16] == b"VP8L":
        bits = int.from_bytes(head[21:25], "little")
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    return 0, 0


def _tiff_buffers(image: Image.Image) -> int:
    """One strip or tile at up to 8 bytes a pixel, and a second picture if it must be turned."""
    tags = image.getexif()
    piece = tags.get(_TILE_WIDTH, 0) * tags.get(_TILE_LENGTH, 0)
    piece = piece or image.width * min(tags.get(_ROWS_PER_STRIP, image.height), image.height)
    return 8 * piece + 4 * image.width * image.height * (_orientation(image) != 1)


def _orientation(image: Image.Image) -> int:
    try:
        return image.getexif().get(_ORIENTATION_TAG, 1)
    except Exception:  # Damaged EXIF raises many types, and leaves the pixels whole.
        return 1
