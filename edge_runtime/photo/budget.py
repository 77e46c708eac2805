"""How much memory a photo may take to decode. Large ones wait for each other."""

import threading

from edge_runtime.errors import TooLargeError

MAX_MEGAPIXELS = 250
MAX_SIDE = 65_535
MAX_FILE_MEGABYTES = 150
MAX_DECODE_MEGABYTES = 300
_SMALL_BYTES = 8_000_000
_one_at_a_time = threading.Lock()


class Budget:
    """For one photo. It may hold up other threads from its first large need until it is closed."""

    def __init__(self) -> None:
        self._has_turn = False

    def for_file(self, size: int) -> None:
        """A decoder may hold the whole file, and a copy, before it knows the picture's size."""
        if size > MAX_FILE_MEGABYTES * 1_000_000:
            raise TooLargeError(f"the file is larger than the limit of {MAX_FILE_MEGABYTES} MB")
        self._take(2 * size)

    def for_picture(self, kind: str, size: tuple[int, int], needed: float) -> None:
        """`needed` is in bytes."""
        megapixels = size[0] * size[1] / 1e6
        if megapixels > MAX_MEGAPIXELS or max(size) > MAX_SIDE:
            raise too_many_pixels()
        if needed > MAX_DECODE_MEGABYTES * 1e6:
            raise TooLargeError(
                f"decoding this {kind} of {megapixels:.0f} megapixels would take "
                f"{needed / 1e6:,.0f} MB, over the limit of {MAX_DECODE_MEGABYTES} MB; "
                "save it smaller, or as a baseline JPEG"
            )
        self._take(needed)

    def close(self) -> None:
        if self._has_turn:
            self._has_turn = False
            _one_at_a_time.release()

    def _take(self, needed: float) -> None:
        if needed > _SMALL_BYTES and not self._has_turn:
            self._has_turn = _one_at_a_time.acquire()


def too_many_pixels() -> TooLargeError:
    return TooLargeError(
        f"the image is larger than the limit of {MAX_MEGAPIXELS} megapixels, or {MAX_SIDE:,} a side"
    )
