"""Bring any pixel format and colour profile to 8-bit sRGB."""

from __future__ import annotations

import io
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform


def with_plain_channels(image: Image.Image) -> Image.Image:
    """The image as 8-bit RGB, CMYK or grey, which can be resized with a smoothing filter."""
    if image.mode.startswith("I;16"):
        return _high_bytes(image)
    if image.mode in ("I", "F"):
        raise ValueError("32-bit samples have no fixed white; save it with 8 or 16 bits")
    if image.has_transparency_data:
        return _opaque(image)
    return image if image.mode in ("RGB", "CMYK", "L") else image.convert("RGB")


def _high_bytes(image: Image.Image) -> Image.Image:
    return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))


def _opaque(image: Image.Image) -> Image.Image:
    """Blending would shift the colours that a diagnosis rests on, so only invisible pixels change.

    They turn black, like the field outside a dermatoscope.
    """
    image = image if image.mode == "RGBA" else image.convert("RGBA")
    opaque, alpha = image.convert("RGB"), image.getchannel("A")
    if alpha.getextrema()[0] == 0:
        opaque.paste(0, mask=alpha.point([255] + [0] * 255))
    return opaque


def to_srgb(image: Image.Image, icc_profile: bytes | None) -> Image.Image:
    transform = _transform(icc_profile, image.mode) if icc_profile else None
    if transform is not None:
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@lru_cache(maxsize=8)
def _transform(icc_profile: bytes, mode: str) -> ImageCmsTransform | None:
    from PIL import ImageCms  # Slow to import, and most dermatoscopes embed no profile.

    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(icc_profile))
        # Editors that change the mode often leave the old profile behind; viewers ignore it.
        if source.profile.xcolor_space.strip() != {"L": "GRAY"}.get(mode, mode):
            return None
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ValueError, ImageCms.PyCMSError):  # They ignore a damaged one too.
        return None
