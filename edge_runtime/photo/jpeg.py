"""A JPEG file: whether it is whole, and its pixels at no more than the scale that is wanted."""

import io
import re
import zlib
from collections.abc import Iterator

from PIL.JpegImagePlugin import JpegImageFile

from edge_runtime.errors import UnreadableError
from edge_runtime.photo.budget import Budget
from edge_runtime.photo.scaling import Raster, Size, of_image

_END = b"\xff\xd9"
_HUFFMAN_TABLES, _SCAN = 0xC4, 0xDA
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_ZEROS = bytes(512)
"""A disk sector."""


class Jpeg:
    def __init__(self, content: bytes, budget: Budget) -> None:
        self._content, self._budget = content, budget
        self.header = JpegImageFile(file := io.BytesIO(content))
        first_scan, layers = file.tell(), self.header.layer
        self._is_progressive = bool(self.header.info.get("progressive"))
        self._held = 2.0 * len(content)
        # With several scans, libjpeg holds every coefficient of the full picture, at any scale.
        if self._is_progressive or content[first_scan - 4 - 2 * len(layers)] != len(layers):
            blocks = [across * down for _, across, down, _ in layers]
            self._held += 2 * self.header.width * self.header.height * sum(blocks) / max(blocks)
        budget.for_picture("JPEG", self.header.size, self._held)
        if content.find(_ZEROS, first_scan) >= 0 and self._has_zeroed_data():
            raise UnreadableError("the file is damaged: part of it is overwritten with zeros")
        if content.rfind(_END, first_scan) < 0:
            if not self._lacks_only_its_end():
                raise UnreadableError("the file is cut short")
            self._content += _END

    def at_least(self, wanted: Size) -> Raster:
        return self._decoded(self._content, wanted)

    def _decoded(self, content: bytes, wanted: Size) -> Raster:
        image = JpegImageFile(io.BytesIO(content))
        draft = image.draft(None, wanted)
        needed = self._held + (1 if image.mode == "L" else 4) * image.width * image.height
        self._budget.for_picture("JPEG", self.header.size, needed)
        image.load()
        return of_image(image, draft[1][2:] if draft else None)

    def _lacks_only_its_end(self) -> bool:
        """Then nothing that might follow changes the picture. Later scans show only in detail."""
        wanted = self.header.size if self._is_progressive else (1, 1)

        def checksum(ending: bytes) -> int:
            raster, total = self._decoded(self._content + ending, wanted), 0
            for top in range(0, height := raster.size[1], 64):
                total = zlib.crc32(raster.rows(top, min(top + 64, height)).tobytes(), total)
            return total

        return checksum(_END) == checksum(bytes(range(255)) * 8 + _END)

    def _has_zeroed_data(self) -> bool:
        """libjpeg takes zeros for data, and draws stripes.

        A whole file can hold a run of them too: in the scans of single bits or of block means, and
        over a flat field if its tables give "end of block" the code of all zeros.
        """
        zeros_are_flat = not self._is_progressive
        for marker, body, start, end in _segments(self._content):
            if marker == _HUFFMAN_TABLES:
                zeros_are_flat &= not any(_first_ac_symbols(body))
            elif marker == _SCAN and self._content.find(_ZEROS, start, end) >= 0:
                begins_detail = body[-2] > 0 and body[-1] >> 4 == 0
                if end == len(self._content) or (begins_detail and not zeros_are_flat):
                    return True
        return False


def _segments(content: bytes) -> Iterator[tuple[int, bytes, int, int]]:
    """Each marker of the first picture, its body, and the span of the coded data after that."""
    found = _MARKER.search(content, 2)
    while found and found[0] != _END:
        body = found.end()
        start = body + max(2, int.from_bytes(content[body : body + 2], "big"))
        found = _MARKER.search(content, start)
        end = found.start() if found else len(content)
        yield content[body - 1], content[body + 2 : start], start, end


def _first_ac_symbols(tables: bytes) -> Iterator[int]:
    while len(tables) > 17:
        if tables[0] >> 4:
            yield tables[17]
        tables = tables[17 + sum(tables[1:17]) :]
