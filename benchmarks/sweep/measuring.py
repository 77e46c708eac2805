"""The order of work: find what runs, time it in turns, then the long modes and the scoring."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from itertools import groupby
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from benchmarks.analysis.scoring import accuracy_of, stored_accuracy
from benchmarks.results import Accuracy, Board, Row, Run, Workload
from benchmarks.sweep.conditions import Monitor, warnings_for
from benchmarks.sweep.configurations import Configuration, Model
from benchmarks.sweep.launching import UnavailableError, launch
from benchmarks.sweep.summaries import single_stream_of, speed_of, sustained_of
from benchmarks.sweep.worker import Report
from edge_runtime.datasets import Sample
from edge_runtime.model_file import read_split
from edge_runtime.support.progress import note, track

MLPERF_SAMPLES, MLPERF_SECONDS = 1024, 60
_ROUNDS, _FEWEST_ROUNDS, _TIMING_SECONDS = 5, 3, 40
_FEWEST_SAMPLES = 3
_PATIENCE_SECONDS = 900  # TensorRT takes minutes to build an engine.


@dataclass(frozen=True)
class Plan:
    photos: Sequence[Path]
    workload: Workload
    samples: Sequence[Sample]
    """To score. Empty without labelled data."""
    scored_earlier: Sequence[Row]
    rounds: int | None
    """None means five, or as few as three on a slow device."""
    turn_seconds: float
    mlperf: bool = False
    sustained_seconds: float | None = None


class Sweep:
    def __init__(self, configurations: Sequence[Configuration], plan: Plan) -> None:
        self._configurations, self._plan, self._monitor = configurations, plan, Monitor()
        self._rows = [configuration.row() for configuration in configurations]
        self._last_started: Model | None = None

    def run(self, device: str, board: Board) -> Run:
        started = datetime.now(timezone.utc).isoformat(timespec="seconds")
        self._probe()
        self._take_turns()
        if self._plan.mlperf:
            self._single_streams()
        # Heat is what the sustained mode is for, so it does not count as spoiling the run.
        conditions = self._monitor.conditions()
        if self._plan.sustained_seconds:
            self._sustain(self._plan.sustained_seconds)
        self._score()
        warnings = warnings_for(conditions)
        return Run(device, started, board, self._plan.workload, conditions, warnings, self._rows)

    def _probe(self) -> None:
        """Untimed, since a first start fills caches."""
        for index, configuration in self._each("Trying"):
            with self._may_fail(index):
                found = launch(configuration, "probe", self._plan.photos, None, _PATIENCE_SECONDS)
                self._record(index, backend=found["backend"], whole_graph=found["whole_graph"])

    def _take_turns(self) -> None:
        plan, began = self._plan, monotonic()
        reports: dict[int, list[Report]] = {index: [] for index in self._usable()}
        rounds = plan.rounds or _ROUNDS
        for done in range(rounds):
            is_slow = done and (monotonic() - began) * (done + 1) / done > _TIMING_SECONDS
            if is_slow and plan.rounds is None and done >= _FEWEST_ROUNDS:
                break
            # Back and forth, so that a steady drift favours no place in the order.
            order = self._usable()[:: -1 if done % 2 else 1]
            for index in track(order, f"Round {done + 1} of {rounds}"):
                with self._may_fail(index), self._monitor.counting_load():
                    if self._configurations[index].model != self._last_started:
                        self._warm_caches(self._configurations[index])
                    reports[index].append(self._stream(index, "turn", plan.turn_seconds))
        for index in self._usable():
            self._record(index, speed=speed_of(reports[index], plan.workload.explanation != "none"))

    def _warm_caches(self, configuration: Configuration) -> None:
        """The others' turns may have pushed out a large model's file and its packed weights."""
        self._last_started = configuration.model
        if configuration.model.is_large:
            launch(configuration, "probe", self._plan.photos, None, _PATIENCE_SECONDS)

    def _single_streams(self) -> None:
        rule: dict[str, Any] = {"seconds": MLPERF_SECONDS, "samples": MLPERF_SAMPLES}
        for index, configuration in self._each("Single stream, a minute or more each"):
            self._monitor.cool_down()
            with self._may_fail(index), self._monitor.counting_load():
                photos, monitor = self._plan.photos, self._monitor
                report = launch(configuration, "single stream", photos, monitor, **rule)
                self._record(index, mlperf=single_stream_of(report))

    def _sustain(self, seconds: float) -> None:
        for index, _ in self._each(f"Sustained, {seconds:g} s each"):
            self._monitor.cool_down()
            with self._may_fail(index):
                report = self._stream(index, "stream", seconds)
                self._record(index, sustained=sustained_of(report, self._monitor.readings))

    def _score(self) -> None:
        """Once for each model and delegate, since threads change only the speed."""
        groups = groupby(self._usable(), key=lambda index: self._rows[index].key[:2])
        for indices in track([list(indices) for _, indices in groups], "Scoring"):
            with self._may_fail(*indices):
                accuracy = self._accuracy(indices[-1])
                for index in indices:
                    self._record(index, accuracy=accuracy)

    def _accuracy(self, index: int) -> Accuracy | None:
        configuration, row, samples = (
            self._configurations[index],
            self._rows[index],
            self._plan.samples,
        )
        if samples:
            report = launch(configuration, "score", [sample.path for sample in samples])
            scores = np.array(report["scores"], np.float32)
            if not np.isfinite(scores).all():
                raise UnavailableError("some of its answers are not numbers")
            return accuracy_of(samples, scores, configuration.model.info, report["refused"])
        if not self._plan.scored_earlier:
            return stored_accuracy(configuration.model.info, read_split(configuration.model.path))
        for earlier in self._plan.scored_earlier:
            same = (earlier.model_digest, earlier.backend) == (row.model_digest, row.backend)
            if same and earlier.accuracy and earlier.accuracy.images_digest:
                return replace(earlier.accuracy, source="earlier result")
        note(f"warning: the earlier result did not score this {row.model} on {row.backend}")
        return None

    def _stream(self, index: int, task: str, seconds: float) -> Report:
        return launch(
            self._configurations[index],
            task,
            self._plan.photos,
            self._monitor,
            patience=_PATIENCE_SECONDS + 2 * seconds,
            explanation=self._plan.workload.explanation,
            seconds=seconds,
            samples=_FEWEST_SAMPLES,
        )

    def _usable(self) -> list[int]:
        return [index for index, row in enumerate(self._rows) if row.unavailable is None]

    def _each(self, description: str) -> Iterator[tuple[int, Configuration]]:
        return ((i, self._configurations[i]) for i in track(self._usable(), description))

    def _record(self, index: int, **found: Any) -> None:
        self._rows[index] = replace(self._rows[index], **found)

    @contextmanager
    def _may_fail(self, *indices: int) -> Iterator[None]:
        """A configuration that fails at any stage is no candidate, and the others go on."""
        try:
            yield
        except UnavailableError as error:
            for index in indices:
                self._rows[index] = replace(
                    self._configurations[index].row(), unavailable=str(error)
                )
