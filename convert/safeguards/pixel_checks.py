"""Checks of exposure, colour and contrast, as operators that read the pixels themselves."""

from typing import NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from convert.graph import SAME, Graph, Tensor, constant
from convert.graph.appending import appended, concatenated, in_float, mixed, pooled

_CELL, _SURROUND, _RIM = 16, 7, 2
_CLIPPED_FROM = 243


class PixelCheck(NamedTuple):
    """Each is worse when higher."""

    weights: tuple[float, ...]
    """Of `pixel_measures`."""
    limit: float
    loosest: float
    """How far the limit may move to take in a source's ordinary photos."""


# The first two are in grey levels, and the last two in percent.
PIXEL_CHECKS = {
    "darkness": PixelCheck((-1, 0, 0, 0, 0, 0, 0), -70.0, -50.0),
    "greyness": PixelCheck((0, -1, -1, 0, 0, 0, 0), -6.0, -4.0),
    "flatness": PixelCheck((0, 0, 0, -100 / 3, -100 / 3, -100 / 3, 0), -11.0, -4.0),
    "glare": PixelCheck((0, 0, 0, 0, 0, 0, 100 / 6), 50.0, 65.0),
}


def pixel_measures(graph: Graph) -> list[Tensor]:
    """Over a grid of cells: the highest brightness, two colour differences and three contrasts
    with the surroundings, and how much of the frame is clipped, from 0 to 6."""
    casts = [o.output for o in graph.readers()[graph.image] if o.kind == "CAST"]
    pixels = casts[0] if casts else in_float(graph, graph.image)
    cells = pooled(graph, "AVERAGE_POOL_2D", pixels, _CELL)
    side = cells.shape[1]

    colours = mixed(graph, cells, np.array([[1 / 3] * 3, [1, -1, 0], [0, 1, -1]]))
    options = schema.Pool2DOptionsT(SAME, 1, 1, _SURROUND, _SURROUND)
    around = appended(graph, "AVERAGE_POOL_2D", [cells], options=options)
    inner = np.pad(np.ones((side - 2 * _RIM,) * 2), _RIM)[None, ..., None].repeat(3, axis=3)
    gaps = appended(graph, "MUL", [appended(graph, "SUB", [cells, around]), constant(inner)])
    contrasts = appended(graph, "DIV", [gaps, appended(graph, "ADD", [around, constant(10)])])
    sizes = appended(graph, "ABS", [concatenated(graph, [colours, contrasts])])
    clipped = appended(graph, "RELU6", [mixed(graph, cells, np.eye(3)[1:2], -_CLIPPED_FROM)])
    wholes = [
        pooled(graph, "MAX_POOL_2D", sizes, side),
        pooled(graph, "AVERAGE_POOL_2D", clipped, side),
    ]
    shapes = [(1, whole.channels) for whole in wholes]
    pairs = zip(wholes, shapes, strict=True)
    return [appended(graph, "RESHAPE", [whole, constant(s, "int32")], s) for whole, s in pairs]
