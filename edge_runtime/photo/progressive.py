"""Read a large progressive JPEG at 1/8 scale in little memory.

At any scale libjpeg holds every coefficient of a progressive file: 3 to 8 bytes a pixel, more
than a Raspberry Pi has for a large photo. The 1/8 picture is just the mean of each 8x8 block, and
the file's first scans hold exactly those (ITU-T T.81, annex G).
"""

import math
import os
import re
from array import array
from collections.abc import Iterator
from itertools import cycle, islice

import numpy as np
from PIL import Image, ImageChops
from PIL.JpegImagePlugin import JpegImageFile

_HUFFMAN_FRAME, _HUFFMAN_TABLES, _RESTART_INTERVAL, _SCAN = 0xC2, 0xC4, 0xDD, 0xDA
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_RESTART = re.compile(rb"\xff+[\xd0-\xd7]")
_HEADER_ALLOWANCE = 4_000_000
# Pillow's own conversion rounds down, and libjpeg's does not.
_YCC_TO_RGB = (1, 0, 1.402, -179.456, 1, -0.344136, -0.714136, 135.459, 1, 1.772, 0, -226.816)

# For each 16 bits that may come next: the length of their code, and of the value after it.
_Lookup = list[tuple[int, int]]


def block_means(image: JpegImageFile) -> Image.Image | None:
    """One pixel a block, or None for a cut, damaged or unusual file, which libjpeg should judge."""
    file = image.fp
    assert file is not None
    file.seek(-2, os.SEEK_END)
    if file.read() != b"\xff\xd9":
        return None
    file.seek(0)
    blocks = image.width * image.height * len(image.layer) // 64
    try:
        planes = _planes(image, file.read(blocks + _HEADER_ALLOWANCE))
    except (LookupError, OverflowError, ValueError):
        return None
    transform = image.info.get("adobe_transform")
    named_rgb = bytes(layer[0] for layer in image.layer) == b"RGB"
    is_ycc = transform == 2 if image.mode == "CMYK" else transform != 0 and not named_rgb
    if is_ycc and len(planes) >= 3:
        planes[:3] = Image.merge("RGB", planes[:3]).convert("RGB", _YCC_TO_RGB).split()
    if image.mode == "CMYK":  # Stored inverted; YCCK's colour part is inverted twice.
        planes = [p if is_ycc and i < 3 else ImageChops.invert(p) for i, p in enumerate(planes)]
    return Image.merge(image.mode, planes)


def _planes(image: JpegImageFile, content: bytes) -> list[Image.Image]:
    lookups: dict[int, _Lookup] = {}
    planes: dict[int, Image.Image] = {}
    interval, is_huffman = 0, False
    for marker, body, coded in _segments(content):
        if marker == _HUFFMAN_FRAME:
            is_huffman = True
        elif marker == _RESTART_INTERVAL:
            interval = int.from_bytes(body, "big")
        elif marker == _HUFFMAN_TABLES:
            lookups.update(_lookups(body))
        elif marker == _SCAN and is_huffman and body[-3] == 0 and body[-1] >> 4 == 0:
            members = {body[i]: lookups[body[i + 1] >> 4] for i in range(1, 2 * body[0], 2)}
            planes.update(_scan(image, members, coded, interval, dropped_bits=body[-1]))
            if len(planes) == len(image.layer):
                break
    return [planes[layer[0]] for layer in image.layer]


def _segments(content: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each marker, its body, and the coded data between that and the next marker."""
    found = _MARKER.search(content, 2)
    while found:
        start = found.end()
        end = start + int.from_bytes(content[start : start + 2], "big")
        if found := _MARKER.search(content, end):
            yield content[start - 1], content[start + 2 : end], content[end : found.start()]


def _lookups(body: bytes) -> Iterator[tuple[int, _Lookup]]:
    while body:
        lengths = [length for length in range(1, 17) for _ in range(body[length])]
        lookup: _Lookup = []
        for length, size in zip(lengths, body[17:], strict=False):
            lookup += [(length, size)] * min(1 << 16 - length, (1 << 16) - len(lookup))
        yield body[0], lookup
        body = body[17 + len(lengths) :]


def _scan(
    image: JpegImageFile,
    members: dict[int, _Lookup],
    coded: bytes,
    interval: int,
    dropped_bits: int,
) -> Iterator[tuple[int, Image.Image]]:
    sampling = {name: (across, down) for name, across, down, _ in image.layer}
    most = np.max(list(sampling.values()), axis=0)
    extent = {name: np.multiply(image.size, sampling[name]) / most / 8 for name in members}
    # Several components come interleaved, a few blocks of each to a unit; one comes block by block.
    unit = {name: sampling[name] if len(members) > 1 else (1, 1) for name in members}
    first = next(iter(members))
    columns, rows = (math.ceil(count) for count in extent[first] / unit[first])
    order = [members[name] for name in members for _ in range(math.prod(unit[name]))]
    interval = interval or rows * columns

    differences = array("h")
    for start, part in zip(range(0, rows * columns, interval), _RESTART.split(coded), strict=True):
        count = min(interval, rows * columns - start) * len(order)
        _decode(part.replace(b"\xff\0", b"\xff"), islice(cycle(order), count), differences)
    remaining = np.frombuffer(differences, np.int16).reshape(rows * columns, len(order))

    steps = {
        name: image.quantization[table][0] << dropped_bits for name, _, _, table in image.layer
    }
    size = (math.ceil(image.width / 8), math.ceil(image.height / 8))
    for name, (across, down) in unit.items():
        means, remaining = remaining[:, : across * down].copy(), remaining[:, across * down :]
        for start in range(0, len(means), interval):
            run = means[start : start + interval].reshape(-1)
            np.cumsum(run, out=run)
        means *= steps[name]
        # Half a step stands in for the low bits that later scans add; 1028 is mid-grey, rounded.
        means += 1028 + (steps[name] - (steps[name] >> dropped_bits)) // 2
        means >>= 3
        levels = means.clip(0, 255, out=means).astype(np.uint8).reshape(rows, columns, down, across)
        plane = Image.fromarray(levels.swapaxes(1, 2).reshape(rows * down, columns * across))
        width, height = np.multiply(size, sampling[name]) / most
        yield name, plane.resize(size, Image.Resampling.BILINEAR, (0, 0, width, height))


def _decode(coded: bytes, lookups: Iterator[_Lookup], differences: "array[int]") -> None:
    coded += bytes(8)
    window = held = position = 0
    for lookup in lookups:
        if held < 32:
            word = int.from_bytes(coded[position : position + 4], "big")
            window, held, position = (
                (window & (1 << held) - 1) << 32 | word,
                held + 32,
                position + 4,
            )
        length, size = lookup[window >> held - 16 & 0xFFFF]
        held -= length + size
        span = (1 << size) - 1
        value = window >> held & span
        differences.append(value if value > span >> 1 else value - span)
    if 8 * position - held > 8 * (len(coded) - 8):
        raise ValueError("the scan ends early")
