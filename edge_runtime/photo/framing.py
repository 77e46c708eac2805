"""Find a black or plain surround, to be trimmed before scaling, and put maps back in their place.

convert/web/app/framing.js is the same rule for the browser. A model file names its rule, so a
change to any number here needs a new name.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

Framing = Literal["whole", "trim"]
Number = TypeVar("Number", np.float32, np.float64)

_BLACK_BELOW = 40
_FLAT_WITHIN, _PLAIN_WITHIN, _EDGE_BEYOND = 2, 10, 25
"""In levels from the surround's colour."""
_STRAY_SHARE = 32
"""One pixel in this many may stand out from a line that is still surround."""
_LEAST_KEPT_SHARE = 5
_LAYERS = 2
"""As in a printed photo through a tube: a white border, and then a black field."""
_PLACED_SIDE = 28


class Box(NamedTuple):
    """A part of the upright photo, in fractions of its width and height."""

    left: float = 0
    top: float = 0
    right: float = 1
    bottom: float = 1


WHOLE = Box()


def inside_surround(pixels: NDArray[np.uint8]) -> Box:
    """What is left of a photo, squashed to a square, without the surround at each side."""
    side = len(pixels)
    left, top, right, bottom = 0, 0, side, side
    for _ in range(_LAYERS):
        rows = pixels[top:bottom, left:right]
        columns = rows.transpose(1, 0, 2)
        cuts = [_surround_lines(lines) for lines in (columns, rows, columns[::-1], rows[::-1])]
        width, height = right - left - cuts[0] - cuts[2], bottom - top - cuts[1] - cuts[3]
        # A blank picture, or a speck on one, is left for the checks to refuse.
        if not any(cuts) or min(width, height) * _LEAST_KEPT_SHARE < side:
            break
        left, top, right, bottom = left + cuts[0], top + cuts[1], right - cuts[2], bottom - cuts[3]
    return Box(left / side, top / side, right / side, bottom / side)


def _surround_lines(lines: NDArray[np.uint8]) -> int:
    """How many lines to cut from the start: the plain ones, and the one that they blend into."""
    length = lines.shape[1]
    colour = lines[0].sum(0, np.int32) // length
    is_black = colour.max() < _BLACK_BELOW

    def strays(some: NDArray[np.uint8], within: int) -> NDArray[np.int64]:
        stray = some >= _BLACK_BELOW if is_black else np.abs(some - colour) > within
        return (stray[..., 0] | stray[..., 1] | stray[..., 2]).sum(-1)

    if strays(lines[0], _PLAIN_WITHIN) * _STRAY_SHARE > length:
        return 0
    plain = strays(lines, _PLAIN_WITHIN) * _STRAY_SHARE <= length
    count = len(lines) if plain.all() else int(plain.argmin()) + 1
    # Smooth skin is plain too, but it is neither as flat as a drawn border nor ends in an edge.
    is_flat = strays(lines[0], _FLAT_WITHIN) * _STRAY_SHARE <= length
    has_edge = count < len(lines) and 2 * strays(lines[count], _EDGE_BEYOND) > length
    return count if is_flat or has_edge else 0


def placed(maps: NDArray[Number], box: Box) -> NDArray[Number]:
    """Maps of `box` as maps of the whole photo, with the same means, and zero over the surround."""
    if box == WHOLE:
        return maps
    down = _spreading(maps.shape[0], box.top, box.bottom)
    across = _spreading(maps.shape[1], box.left, box.right)
    tall = np.einsum("yr,rc...->yc...", down, maps)
    return np.einsum("xc,yc...->yx...", across, tall).astype(maps.dtype)


def _spreading(cells: int, start: float, end: float) -> NDArray[np.float64]:
    """Along one axis: smooth to the finer grid, then give each cell to those that it falls on."""
    steps, width = np.arange(_PLACED_SIDE), end - start
    places = ((steps + 0.5) * cells / _PLACED_SIDE - 0.5).clip(0, cells - 1)
    smoothing = (1 - np.abs(places[:, None] - np.arange(cells))).clip(0)
    starts, targets = start * _PLACED_SIDE + steps * width, steps[:, None]
    overlaps = np.minimum(starts + width, targets + 1) - np.maximum(starts, targets)
    return overlaps.clip(0) / width @ smoothing
