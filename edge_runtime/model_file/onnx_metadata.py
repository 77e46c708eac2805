"""An ONNX model's `metadata_props`, without the onnx package and without reading its weights.

A protobuf message is a row of fields, so entries can be appended, and found by skipping the rest.
"""

import io
from collections.abc import Iterator
from typing import BinaryIO

FIRST_BYTE = b"\x08"
"""The tag of `ir_version`, with which every ONNX file starts."""
_METADATA_PROPS, _KEY, _VALUE = 14, 1, 2
_VARINT, _SIZED = 0, 2


def entry(key: str, value: str) -> bytes:
    return _sized(_METADATA_PROPS, _sized(_KEY, key.encode()) + _sized(_VALUE, value.encode()))


def read_entries(file: BinaryIO, most_bytes: int) -> dict[str, bytes]:
    """Raises ValueError or KeyError on a damaged file."""
    entries = {}
    for number, size in _sized_fields(file):
        if number == _METADATA_PROPS:
            content = file.read(min(size, most_bytes))
            if len(content) < size:
                raise ValueError("an entry is cut short")
            pair = io.BytesIO(content)
            fields = {field: pair.read(length) for field, length in _sized_fields(pair)}
            entries[fields[_KEY].decode()] = fields.get(_VALUE, b"")
    return entries


def _sized_fields(file: BinaryIO) -> Iterator[tuple[int, int]]:
    """Each field's number and size, with the file standing at its content."""
    end, position = file.seek(0, io.SEEK_END), file.seek(0)
    while position < end:
        number, kind = divmod(_read_varint(file), 8)
        if kind not in (_VARINT, _SIZED):
            raise ValueError("not a field of an ONNX model")
        size = _read_varint(file)
        position = file.tell() + (size if kind == _SIZED else 0)
        if kind == _SIZED:
            yield number, size
        file.seek(min(position, end))


def _read_varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 64, 7):
        (byte,) = file.read(1)
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
    raise ValueError("a number is too long")


def _sized(number: int, content: bytes) -> bytes:
    return _varint(number * 8 + _SIZED) + _varint(len(content)) + content


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
