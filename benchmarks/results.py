"""What a benchmark found. The field names are the keys of benchmark.json."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

Stage = Literal["decode", "infer", "explain", "total"]
Metric = Literal["accuracy", "balanced_accuracy", "malignant_sensitivity"]
Explanation = Literal["gradcam", "shap", "none"]

STAGES: tuple[Stage, ...] = ("decode", "infer", "explain", "total")
METRICS: tuple[Metric, ...] = ("accuracy", "balanced_accuracy", "malignant_sensitivity")


@dataclass(frozen=True)
class Estimate:
    """A figure, and its 95% interval if it has one."""

    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Latency:
    """Milliseconds, over the samples of all turns."""

    p50: Estimate
    p90: Estimate
    p99: Estimate


@dataclass(frozen=True)
class Turn:
    """What one process measured. The spread between turns gives the intervals."""

    cold_start_ms: float
    infer_p50_ms: float
    total_p50_ms: float
    total_p90_ms: float
    photos_per_second: float
    peak_memory_mb: float | None


@dataclass(frozen=True)
class Speed:
    samples: int
    cold_start_ms: Estimate
    decode: Latency
    infer: Latency
    explain: Latency | None
    total: Latency
    photos_per_second: Estimate
    peak_memory_mb: float | None
    turns: list[Turn]


@dataclass(frozen=True)
class Accuracy:
    source: Literal["measured", "earlier result", "model file"]
    """`model file` is what `convert` measured on the validation part."""
    images: int
    accuracy: Estimate | None
    balanced_accuracy: Estimate | None
    malignant_sensitivity: Estimate | None
    images_digest: str | None = None
    """Equal for equal images and labels, which may then be compared lesion by lesion."""
    refused: int | None = None
    wrong: list[int] = field(default_factory=list)
    """The lesion's number, for each image that was called wrongly."""
    missed: list[int] = field(default_factory=list)
    """The same, for each malignancy that was called benign."""
    validation_digest: str | None = None
    """For a model file's own scores: equal where they come from the same validation images."""


@dataclass(frozen=True)
class SingleStream:
    p90_ms: float
    samples: int
    seconds: float


@dataclass(frozen=True)
class Window:
    """A stretch of a sustained run."""

    until_seconds: float
    total_p50_ms: float
    celsius: float | None
    megahertz: float | None
    throttling: list[str]


@dataclass(frozen=True)
class Sustained:
    slow_down: float
    """The median time in the last window, over that in the first."""
    windows: list[Window]


@dataclass(frozen=True)
class Row:
    """One configuration. It has either `speed`, or the cause why it is `unavailable`."""

    model: str
    model_digest: str
    form: str
    handle: str
    """What `--model` takes for it."""
    file_mb: float
    delegate: str
    threads: int
    unavailable: str | None = None
    backend: str | None = None
    whole_graph: bool | None = None
    speed: Speed | None = None
    accuracy: Accuracy | None = None
    mlperf: SingleStream | None = None
    sustained: Sustained | None = None
    has_checks: bool = True
    """A file without them, such as a companion, answers whatever it is shown."""

    @property
    def key(self) -> tuple[str, str, int]:
        return self.model, self.delegate, self.threads

    @property
    def title(self) -> str:
        return f"{self.model}, {self.delegate}, {self.threads} thread{'s' * (self.threads > 1)}"

    def figure(self, metric: Metric) -> Estimate | None:
        return getattr(self.accuracy, metric, None)


@dataclass(frozen=True)
class Board:
    name: str
    processor: str
    cores: int
    memory_mb: float | None
    system: str
    governor: str | None
    versions: dict[str, str]


@dataclass(frozen=True)
class Conditions:
    """None means that the board does not tell."""

    load_average: float | None
    """Over the minute before the run."""
    other_cores: float | None
    """The cores that other programs kept busy during the timing, on average."""
    first_celsius: float | None
    peak_celsius: float | None
    throttling: list[str] | None


@dataclass(frozen=True)
class Workload:
    photos: str
    photos_digest: str
    explanation: Explanation


@dataclass(frozen=True)
class Run:
    device: str
    started: str
    board: Board
    workload: Workload
    conditions: Conditions
    warnings: list[str]
    """What spoiled the timing. Empty for a clean run."""
    rows: list[Row]
