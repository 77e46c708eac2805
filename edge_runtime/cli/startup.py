"""Start-up chores shared by the subcommands."""

import ctypes
import os
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def hide_native_logs() -> None:
    """LiteRT and TensorFlow write notices straight to file descriptor 2, with no off switch.

    Python's own standard error moves to a copy of it, so messages and tracebacks still appear.
    """
    if os.environ.get("EDGE_DERM_VERBOSE") or sys.stderr is not sys.__stderr__:
        return
    sys.stderr = os.fdopen(os.dup(2), "w", 1, errors="backslashreplace")
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)


def bound_allocator() -> None:
    """Left alone, glibc lets each thread keep much of the largest photo that it has decoded."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        mallopt(_M_TRIM_THRESHOLD, 8 << 20)
        mallopt(_M_ARENA_MAX, 4)
