"""Read the photo in a DICOM file. pydicom is optional and slow to import, so it loads on demand."""

from __future__ import annotations

import logging
import warnings
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from edge_runtime.errors import UnreadableError
from edge_runtime.photo.formats import HEAD_BYTES
from edge_runtime.support.extras import how_to_install

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from pydicom import Dataset

_COLOUR_JPEG = ("YBR_FULL", "YBR_FULL_422")
_BYTES_A_CONVERTED_PIXEL = 40
"""pydicom converts colour and depth in whole copies, some of them in float32."""


def size_and_cost(file: BinaryIO) -> tuple[tuple[int, int], int]:
    """The width and height, and the bytes that a pixel takes to decode beyond the file's own."""
    header = _read(file, with_pixels=False)
    is_stored_plainly = (
        not header.file_meta.TransferSyntaxUID.is_compressed
        and header.get("BitsAllocated") == 8
        and header.get("PhotometricInterpretation") in ("RGB", "MONOCHROME2")
    )
    cost = 3 if is_stored_plainly else 0 if _is_jpeg(header) else _BYTES_A_CONVERTED_PIXEL
    return (int(header.Columns), int(header.Rows)), cost


def first_frame(file: BinaryIO) -> tuple[bytes | NDArray[np.uint8], bytes | None]:
    """A JPEG file or the pixels, and any colour profile."""
    dataset = _read(file, with_pixels=True)

    from pydicom.encaps import get_frame

    if not dataset.get("PixelData"):
        raise UnreadableError("the file is cut short")
    if not _is_jpeg(dataset):
        return _decoded(dataset), dataset.get("ICCProfile")
    # Left undecoded, it takes the same quick path as the JPEG alone and gets the same answer.
    frames = int(dataset.get("NumberOfFrames") or 1)
    return get_frame(dataset.PixelData, 0, number_of_frames=frames), dataset.get("ICCProfile")


def _is_jpeg(dataset: Dataset) -> bool:
    from pydicom.uid import JPEGBaseline8Bit

    is_colour = dataset.get("PhotometricInterpretation") in _COLOUR_JPEG
    return is_colour and dataset.file_meta.TransferSyntaxUID == JPEGBaseline8Bit


def _decoded(dataset: Dataset) -> NDArray[np.uint8]:
    from pydicom import pixels

    syntax = dataset.file_meta.TransferSyntaxUID
    try:
        frame = pixels.pixel_array(dataset, index=0, view_only=True)
    except (NotImplementedError, RuntimeError) as error:
        raise UnreadableError(
            f"its DICOM encoding cannot be decoded here ({syntax.name})"
        ) from error
    bits, kind = dataset.BitsStored, dataset.PhotometricInterpretation
    if kind == "PALETTE COLOR":
        frame = pixels.apply_color_lut(frame, dataset)
        bits = 8 * frame.itemsize
    levels = frame
    if frame.dtype != np.uint8:
        levels = (frame.clip(0) >> max(bits - 8, 0)).astype(np.uint8)
    return 255 - levels if kind == "MONOCHROME1" else levels


def _read(file: BinaryIO, with_pixels: bool) -> Dataset:
    _require_pydicom()
    from pydicom import dcmread, filereader, uid

    file.seek(HEAD_BYTES)
    meta = filereader.read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        # pydicom would inflate it whole, however large it turned out to be.
        raise UnreadableError("deflated DICOM is not read; export it uncompressed or as JPEG")
    file.seek(0)
    dataset = dcmread(file, stop_before_pixels=not with_pixels)
    if not (dataset.get("Rows") and dataset.get("Columns")):
        raise UnreadableError("the DICOM file holds no image, or is cut short")
    return dataset


@cache
def _require_pydicom() -> None:
    if find_spec("pydicom") is None:
        raise UnreadableError(f"DICOM needs the `kiosk` extra; {how_to_install('kiosk')}")
    # Its remarks on a malformed header quote the value, which may be a patient's name.
    warnings.filterwarnings("ignore", module="pydicom")
    logging.getLogger("pydicom").propagate = False
