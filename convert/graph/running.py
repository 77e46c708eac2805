"""Run a graph that is not yet a finished model file."""

import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

from convert.graph import Graph
from edge_runtime import Classifier
from edge_runtime.engines.litert import Engine
from edge_runtime.engines.outputs import Outputs
from edge_runtime.errors import CheckFailedError, ModelError
from edge_runtime.model_file.self_test import pattern
from edge_runtime.photo import Pixels
from edge_runtime.support.parallel import map_ahead, usable_cores

_MOST_COPIES = 2


def load(graph: Graph | bytes, threads: int | None = None) -> Engine:
    content = graph.to_bytes() if isinstance(graph, Graph) else graph
    try:
        return Engine(content, threads or usable_cores())
    except RuntimeError as error:  # XNNPACK refuses scales that lie too far apart.
        cause = " ".join(str(error).split())
        raise CheckFailedError(
            f"LiteRT cannot run the result ({cause}); try --quantize fp16"
        ) from error


def open_draft(path: Path) -> Classifier:
    """A file that has no name yet, so a fault in it is a failed check."""
    try:
        return Classifier(path, delegate="cpu", cache=False)
    except ModelError as error:
        raise CheckFailedError(str(error).removeprefix(f"{path}: ")) from error


def run_many(graph: Graph, images: Iterable[Pixels]) -> Iterator[Outputs]:
    """Copies that work alone beat threads that wait for each other."""
    content, own = graph.to_bytes(), threading.local()
    copies = min(usable_cores(), _MOST_COPIES)

    def run(pixels: Pixels) -> Outputs:
        if not hasattr(own, "engine"):
            own.engine = load(content, usable_cores() // copies)
        return own.engine.run(pixels)

    return map_ahead(run, images, copies)


def on_pattern(engine: Engine) -> Outputs:
    return engine.run(pattern(engine.input_side))
