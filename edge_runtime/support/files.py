"""Atomic writes."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block succeeds."""
    if path.exists() and not path.is_file():
        raise OSError(errno.EINVAL, "not an ordinary file", str(path))
    target = Path(os.path.realpath(path))  # A link stays a link.
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        with blaming(path, scratch):
            scratch.touch(target.stat().st_mode | 0o600 if target.exists() else 0o666)
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def blaming(path: Path, scratch: Path | None = None) -> Iterator[None]:
    """Name `path` in an error that names no file, as a full disk's does, or only `scratch`."""
    try:
        yield
    except OSError as error:
        if error.filename in (None, str(scratch)):
            error.filename = str(path)
        raise


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)
