"""Keep XNNPACK's packed weights on disk, which spares a large model time and memory at start.

XNNPACK trusts whatever file it is given. So a file's name says which model, runtime and processor
it is for, and holds the checksum of its content, which is checked before each use.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from edge_runtime.engines import hardware
from edge_runtime.engines.litert import RUNTIME
from edge_runtime.model_file import crc32, graph_identity
from edge_runtime.model_file.store import cache_key, user_folder

Loaded = TypeVar("Loaded")

_FILES_KEPT = 4
# Room for the packed weights, which for float16 are twice the file's size.
_ROOM_NEEDED = 3


def with_packed_weights(model: Path, load: Callable[[Path], Loaded]) -> Loaded | None:
    """`load` on the model's cache file, which it fills if it is new. None if there can be none."""
    folder = user_folder() / "packed"
    # The instructions decide how weights are packed, and a home folder may serve many machines.
    key = cache_key(graph_identity(model), RUNTIME, hardware.processor())
    scratch = folder / f"{os.urandom(6).hex()}.partial"
    try:
        for path in folder.glob(f"{key}-*.packed"):
            if path.name == _name(key, path):
                return load(path)
            path.unlink(missing_ok=True)

        import shutil  # Slow, and only a first start needs it.

        folder.mkdir(parents=True, exist_ok=True)
        if shutil.disk_usage(folder).free < _ROOM_NEEDED * model.stat().st_size:
            return None
        scratch.touch()
        loaded = load(scratch)
        scratch.replace(folder / _name(key, scratch))
        for old in sorted(folder.iterdir(), key=os.path.getmtime)[:-_FILES_KEPT]:
            old.unlink(missing_ok=True)
        return loaded
    except (OSError, RuntimeError):
        return None
    finally:
        with suppress(OSError):
            scratch.unlink()


def _name(key: str, path: Path) -> str:
    return f"{key}-{crc32(path, path.stat().st_size):08x}.packed"
