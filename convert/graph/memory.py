"""Hand freed memory back between the stages of a conversion."""

import ctypes
import gc
import sys


def release_memory() -> None:
    """Keras and TensorFlow leave cycles, and glibc keeps what they free: gigabytes for FM6."""
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
