"""A file that holds disk space, and gives it up when something else has filled the disk."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

BYTES = 32_000_000
"""Enough to delete the largest case, whose pages are written once more as zeros."""
_NAME = "reserved-space"


def hold(folder: Path) -> None:
    path = folder / _NAME
    if path.exists() or shutil.disk_usage(folder).free < 3 * BYTES:
        return
    with suppress(OSError), path.open("wb") as file:
        path.chmod(0o600)
        file.write(os.urandom(BYTES // 32) * 32)  # Zeros would take no room on some disks.


def release_if_needed(folder: Path) -> None:
    if shutil.disk_usage(folder).free < BYTES:
        (folder / _NAME).unlink(missing_ok=True)
