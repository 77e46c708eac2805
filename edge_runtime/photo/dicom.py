"""Read the photo in a DICOM file. pydicom is optional and slow to import, so it loads on demand."""

from __future__ import annotations

import io
import logging
import warnings
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, BinaryIO

from edge_runtime.errors import EdgeDermError
from edge_runtime.support.extras import how_to_install

if TYPE_CHECKING:
    from PIL import Image
    from pydicom import Dataset

HEAD_BYTES = 132
_COLOUR_JPEG = ("YBR_FULL", "YBR_FULL_422")


class DicomError(EdgeDermError):
    """A cause that is already worded for the user."""


def is_dicom(head: bytes) -> bool:
    return head[HEAD_BYTES - 4 : HEAD_BYTES] == b"DICM"


def pixel_count(file: BinaryIO) -> int:
    header = _read(file, with_pixels=False)
    return int(header.Rows) * int(header.Columns)


def first_frame(file: BinaryIO) -> Image.Image:
    dataset = _read(file, with_pixels=True)

    from PIL import Image
    from pydicom.encaps import get_frame
    from pydicom.uid import JPEGBaseline8Bit

    if not dataset.get("PixelData"):
        raise DicomError("the file is cut short")
    is_jpeg = dataset.file_meta.TransferSyntaxUID == JPEGBaseline8Bit
    image: Image.Image
    if is_jpeg and dataset.PhotometricInterpretation in _COLOUR_JPEG:
        # Left undecoded, it takes the same quick path as the JPEG alone and gets the same answer.
        frames = int(dataset.get("NumberOfFrames") or 1)
        frame = get_frame(dataset.PixelData, 0, number_of_frames=frames)
        image = Image.open(io.BytesIO(frame), formats=["JPEG"])
        if image.size != (dataset.Columns, dataset.Rows):
            raise DicomError("the DICOM header and its image disagree about the size")
    else:
        image = _decoded(dataset)
    if profile := dataset.get("ICCProfile"):
        image.info["icc_profile"] = profile
    return image


def _decoded(dataset: Dataset) -> Image.Image:
    import numpy as np
    from PIL import Image
    from pydicom import pixels

    syntax = dataset.file_meta.TransferSyntaxUID
    try:
        frame = pixels.pixel_array(dataset, index=0, view_only=True)
    except (NotImplementedError, RuntimeError) as error:
        raise DicomError(f"its DICOM encoding cannot be decoded here ({syntax.name})") from error
    bits, kind = dataset.BitsStored, dataset.PhotometricInterpretation
    if kind == "PALETTE COLOR":
        frame = pixels.apply_color_lut(frame, dataset)
        bits = 8 * frame.itemsize
    levels = frame
    if frame.dtype != np.uint8:
        levels = (frame.clip(0) >> max(bits - 8, 0)).astype(np.uint8)
    return Image.fromarray(255 - levels if kind == "MONOCHROME1" else levels)


def _read(file: BinaryIO, with_pixels: bool) -> Dataset:
    _require_pydicom()
    from pydicom import dcmread, filereader, uid

    file.seek(HEAD_BYTES)
    meta = filereader.read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        # pydicom would inflate it whole, however large it turned out to be.
        raise DicomError("deflated DICOM is not read; export it uncompressed or as JPEG")
    file.seek(0)
    dataset = dcmread(file, stop_before_pixels=not with_pixels)
    if not (dataset.get("Rows") and dataset.get("Columns")):
        raise DicomError("the DICOM file holds no image, or is cut short")
    return dataset


@cache
def _require_pydicom() -> None:
    if find_spec("pydicom") is None:
        raise DicomError(f"DICOM needs the `kiosk` extra; {how_to_install('kiosk')}")
    # Its remarks on a malformed header quote the value, which may be a patient's name.
    warnings.filterwarnings("ignore", module="pydicom")
    logging.getLogger("pydicom").propagate = False
