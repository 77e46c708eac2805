"""The kinds of picture file, known by their first bytes and by their suffixes."""

import re
from typing import NamedTuple

HEAD_BYTES = 132


class Format(NamedTuple):
    name: str
    suffixes: str
    signature: bytes | None
    """A regular expression for the first bytes."""
    is_read: bool = True


# DICOM comes first, as its preamble may imitate a TIFF. Most cameras' raw files are TIFFs inside.
_FORMATS = (
    Format("DICOM", ".dcm .dicom", rb".{128}DICM"),
    Format("JPEG", ".jpg .jpeg .jpe .jfif", rb"\xff\xd8"),
    Format("PNG", ".png", rb"\x89PNG"),
    Format("WebP", ".webp", rb"RIFF.{4}WEBP"),
    Format(
        "camera raw",
        ".arw .cr2 .cr3 .dng .nef .orf .pef .raf .raw .rw2",
        rb"II\*\0.{4}CR|.{4}ftypcrx |FUJIFILM|IIRO|IIU\0",
        is_read=False,
    ),
    Format("TIFF", ".tif .tiff", rb"II[*+]\0|MM\0[*+]"),
    Format("BMP", ".bmp", rb"BM.{12}[\x0c-\x7c]\0\0\0"),
    Format("AVIF", ".avif", rb".{4}ftyp(.{4}){0,6}avi[fs]"),
    Format("HEIC", ".heic .heif .hif", rb".{4}ftyp(he[iv].|mif.|msf1)"),
    Format("GIF", ".gif", rb"GIF8[79]a", is_read=False),
    Format("JPEG XL", ".jxl", rb"\xff\x0a|\0\0\0\x0cJXL ", is_read=False),
    Format("JPEG 2000", ".jp2 .j2k .jpf .jpx", rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51", is_read=False),
    Format("JPEG XR", ".jxr .wdp", rb"II\xbc", is_read=False),
    Format("Photoshop", ".psd", rb"8BPS", is_read=False),
    Format("Netpbm", ".ppm .pgm .pnm", rb"P[56]\s+[#\d]", is_read=False),
    Format("Targa", ".tga", None, is_read=False),
)
READ_FORMATS = "JPEG, PNG, WebP, TIFF, BMP, HEIC, AVIF or DICOM"
BY_SUFFIX = {suffix: each for each in _FORMATS for suffix in each.suffixes.split()}


def format_of(head: bytes) -> Format | None:
    signed = (each for each in _FORMATS if each.signature and re.match(each.signature, head, re.S))
    return next(signed, None)
