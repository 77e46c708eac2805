"""Named arrays and a little text in one safetensors file, written atomically."""

import zlib
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from edge_runtime.errors import ModelError
from edge_runtime.support.files import write_atomically

Arrays = dict[str, NDArray[Any]]


def write_tensors(path: Path, arrays: Arrays, text: dict[str, str]) -> None:
    arrays = {name: array.copy(order="C") for name, array in arrays.items()}
    write_atomically(path, save(arrays, metadata={**text, "crc32": _checksum(arrays)}))


def read_tensors(path: Path) -> tuple[Arrays, dict[str, str]]:
    try:
        with safe_open(path, framework="numpy") as file:
            arrays = {name: file.get_tensor(name) for name in list(file.keys())}
            text = file.metadata() or {}
    except SafetensorError as error:
        raise ModelError(f"{path}: damaged, or not a checkpoint ({error})") from error
    if "crc32" not in text:
        raise ModelError(f"{path}: not written by edge-derm")
    if text["crc32"] != _checksum(arrays):
        raise ModelError(f"{path}: the file is damaged (its checksum does not match)")
    return arrays, text


def _checksum(arrays: Arrays) -> str:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), checksum)
    return f"{checksum:08x}"
