"""Estimates for boards that were not at hand, from others' published times (docs/benchmark.md)."""

from typing import Annotated, NamedTuple

import typer

from convert.graph import Graph
from edge_runtime.errors import ModelError
from edge_runtime.model_file import file_format, read_info
from edge_runtime.model_file.store import find_model
from edge_runtime.support.tables import aligned


class Published(NamedTuple):
    network: str
    billion_multiply_adds: float
    milliseconds: float


class Board(NamedTuple):
    slow: Published
    fast: Published
    is_gpu: bool = False

    def milliseconds(self, billions: float) -> tuple[float | None, float]:
        """At the two published rates. Below `slow`'s size, a GPU's time is mostly overhead."""
        if self.is_gpu and billions < self.slow.billion_multiply_adds:
            return None, self.slow.milliseconds
        low, high = (
            billions / p.billion_multiply_adds * p.milliseconds for p in (self.fast, self.slow)
        )
        return low, high


BOARDS = {
    "Raspberry Pi 4": Board(
        Published("MobileNetV3-Large, XNNPACK float", 0.219, 40),
        Published("MobileNetV1, XNNPACK int8", 0.569, 24),
    ),
    "Raspberry Pi 5": Board(
        Published("YOLO11n, TFLite float", 3.25, 324.2),
        Published("YOLO11s, ncnn", 10.75, 197.4),
    ),
    "Orin Nano Super, CPU": Board(
        Published("YOLO11n, TFLite float", 3.25, 328.3),
        Published("YOLO11s, ncnn", 10.75, 122.0),
    ),
    "Orin Nano Super, TensorRT": Board(
        Published("YOLO11n, float16", 3.25, 4.91),
        Published("YOLO11m, float16", 34.0, 13.99),
        is_gpu=True,
    ),
}


def estimates(
    models: Annotated[list[str], typer.Argument(help="Model names or .tflite files.")],
) -> None:
    """Estimate each network's time on a Raspberry Pi and a Jetson. Nothing is measured."""
    rows = [["estimated ms", "billion multiply-adds", *BOARDS]]
    for path in map(find_model, models):
        name = read_info(path).name
        if file_format(path) == "onnx":
            raise ModelError(f"{path}: give the model's .tflite file")
        billions = sum(o.multiply_adds for o in Graph.from_bytes(path.read_bytes()).operators) / 1e9
        ranges = (board.milliseconds(billions) for board in BOARDS.values())
        cells = [
            f"{_rough(low)} to {_rough(high)}" if low else f"under {_rough(high)}"
            for low, high in ranges
        ]
        rows.append([name, f"{billions:.2f}", *cells])
    print(*aligned(rows, 1), sep="\n")


def _rough(value: float) -> str:
    return f"{float(f'{value:.2g}'):,g}"
