"""Read and write benchmark.json."""

import json
import math
from collections.abc import Sequence
from dataclasses import MISSING, asdict, fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from benchmarks.results import Run
from edge_runtime.errors import DataError
from edge_runtime.support.files import write_atomically

FORMAT_VERSION = 1
RESULTS_FILE = "benchmark.json"
_MAX_MEGABYTES = 200
_types_of = cache(get_type_hints)


def results_path(path: Path) -> Path:
    return path / RESULTS_FILE if path.is_dir() else path


def write_results(path: Path, runs: Sequence[Run], conclusions: dict[str, Any]) -> None:
    """`conclusions` are drawn from the runs, and are not read back."""
    content = {"format_version": FORMAT_VERSION, **conclusions, "runs": runs}
    write_atomically(path, json.dumps(content, default=asdict, indent=1).encode() + b"\n")


def read_results(path: Path) -> list[Run]:
    """The runs in a results file, or in the folder that holds one."""
    path = results_path(path)
    if path.stat().st_size > _MAX_MEGABYTES * 1_000_000:
        raise DataError(f"{path}: too large to be a benchmark result")
    try:
        content = json.loads(path.read_bytes())
        version, stored = content["format_version"], content["runs"]
    except (KeyError, RecursionError, TypeError, ValueError) as error:
        raise DataError(f"{path}: not a result of `edge-derm benchmark`, or cut short") from error
    if version != FORMAT_VERSION:
        raise DataError(f"{path}: results format {version} needs another version of edge-derm")
    try:
        runs: list[Run] = _checked(list[Run], stored, "runs")
        _check_timings(runs)
    except ValueError as error:
        raise DataError(f"{path}: the results are damaged: {error}") from error
    return runs


def _checked(kind: Any, value: Any, where: str) -> Any:
    """`value` as the type `kind`. Raises `ValueError`, saying where it does not fit."""
    origin, arguments = get_origin(kind), get_args(kind)
    if type(None) in arguments:
        return None if value is None else _checked(arguments[0], value, where)
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        given = [
            each.name
            for each in fields(kind)
            if each.name in value or each.default is each.default_factory is MISSING
        ]
        types = _types_of(kind)
        return kind(
            **{key: _checked(types[key], value.get(key), f"{where}.{key}") for key in given}
        )
    if origin is list and isinstance(value, list):
        return [_checked(arguments[0], item, f"{where}[{n}]") for n, item in enumerate(value)]
    if origin is dict and isinstance(value, dict):
        return {key: _checked(arguments[1], item, f"{where}.{key}") for key, item in value.items()}
    if kind is float:
        if type(value) in (int, float) and abs(value) < 1e15 and not math.isnan(value):
            return float(value)
    elif value in arguments if origin is Literal else type(value) is kind:
        return value
    raise ValueError(f"{where} is missing or of the wrong kind")


def _check_timings(runs: list[Run]) -> None:
    """The comparison and the charts take logarithms."""
    if not runs:
        raise ValueError("they hold no run")
    for row in (row for run in runs for row in run.rows):
        if (row.speed is None) == (row.unavailable is None):
            raise ValueError(f"{row.title} must be either timed or unavailable")
        if row.speed is None:
            continue
        figures = [figure for turn in row.speed.turns for figure in vars(turn).values()]
        figures += vars(row.speed.total.p90).values()
        if row.sustained:
            values = [value for window in row.sustained.windows for value in vars(window).values()]
            figures += [value for value in values if isinstance(value, float)] or [0]
        if not row.speed.turns or not all(1e-5 < f < 1e8 for f in figures if f is not None):
            raise ValueError(f"{row.title} has a timing that is missing or impossible")
