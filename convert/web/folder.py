"""Write a folder whole or not at all, over nothing but an untouched earlier copy."""

import hashlib
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from edge_runtime.errors import EdgeDermError
from edge_runtime.support.files import blaming, write_atomically

# Not plain SHA256SUMS, which a user's own folder may hold.
_CHECKSUMS = "edge-derm.sha256"


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    target = Path(os.path.realpath(folder))  # A link stays a link.
    if target.exists() and (foreign := _foreign_entry(target)):
        raise EdgeDermError(
            f"{folder}: not replaced, since {foreign.name} is not as this command wrote it; "
            "move it away or give another --out"
        )
    checksums = b"".join(_checksum_line(name, content) for name, content in files.items())
    scratch = target.with_name(f".{os.urandom(6).hex()}.partial")
    new, old = scratch / "new", scratch / "old"
    try:
        with blaming(folder, scratch):
            scratch.mkdir(parents=True)
            for name, content in {**files, _CHECKSUMS: checksums}.items():
                write_atomically(new / name, content)
            if target.exists():
                target.rename(old)
            new.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(scratch, ignore_errors=True)


def _foreign_entry(folder: Path) -> Path | None:
    if not folder.is_dir():
        return folder
    record = folder / _CHECKSUMS
    written = record.read_bytes().splitlines(keepends=True) if record.is_file() else []
    for path in folder.rglob("*"):
        if path.is_symlink():
            return path
        if path.is_dir() or path == record:
            continue
        name = path.relative_to(folder).as_posix()
        if not (written and path.is_file() and _checksum_line(name, path.read_bytes()) in written):
            return path
    return None


def _checksum_line(name: str, content: bytes) -> bytes:
    """As `sha256sum --check` reads it."""
    return os.fsencode(f"{hashlib.sha256(content).hexdigest()}  {name}\n")
