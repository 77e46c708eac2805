"""From an uploaded file to the photo that is kept: upright sRGB pixels, and nothing else."""

import io
from typing import IO

from PIL import Image

from edge_runtime.photo import read_upright

KEPT_SIDE = 3072
_THUMBNAIL_SIDE = 192
_PREVIEW_SIDE = 480


def cleaned(upload: IO[bytes]) -> tuple[tuple[int, int], bytes, bytes]:
    """The photo's size, its JPEG and its thumbnail."""
    photo = read_upright(upload, KEPT_SIDE, enlarge=False)
    small = photo.reduce(max(1, max(photo.size) // _THUMBNAIL_SIDE))
    return photo.size, _jpeg(photo, 95), _jpeg(small, 80)


def preview(upload: IO[bytes]) -> bytes:
    """For the kiosk's screen, as browsers cannot show HEIC, TIFF or DICOM."""
    return _jpeg(read_upright(upload, _PREVIEW_SIDE), 85)


def _jpeg(photo: Image.Image, quality: int) -> bytes:
    photo.info.clear()  # Pillow would carry over a comment or XMP.
    file = io.BytesIO()
    photo.save(file, "JPEG", quality=quality, subsampling="4:2:2")  # As DICOM's YBR_FULL_422.
    return file.getvalue()
