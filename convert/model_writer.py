"""Finish a graph as a model file."""

import hashlib
import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from convert.graph import Graph
from convert.graph.delegation import stride_before_pointwise
from convert.graph.running import load, on_pattern
from convert.graph.wide_kernels import split_wide_kernels
from convert.quantise.forms import Built
from convert.quantise.recipes import Target
from convert.safeguards.check_operators import (
    MIN_SIDE,
    add_branch_maps,
    add_safeguards,
    branch_kernels,
)
from edge_runtime.answers.triage import Thresholds
from edge_runtime.engines.litert import Engine
from edge_runtime.errors import CheckFailedError
from edge_runtime.model_file import ModelInfo, write_model
from edge_runtime.model_file.self_test import LEAST_MAP_TOLERANCE, MOST_MAP_TOLERANCE, SelfTest
from train.checkpoints.checkpoint import Checkpoint
from train.models.pretrained import pretrained


def as_shipped(built: Built, exact: Graph) -> Graph:
    """With every rewrite. Only the safeguards, fitted on its answers, are still to come."""
    stride_before_pointwise(graph := Graph.from_bytes(built.content))
    split_wide_kernels(graph)
    add_branch_maps(graph, branch_kernels(exact))
    return graph


def write_finished(
    path: Path, name: str, checkpoint: Checkpoint, exact: Graph, built: Built, target: Target
) -> Engine:
    """`built` is made from the float graph `exact`, and its record holds the safeguards."""
    record, graph = built.record, as_shipped(built, exact)
    assert record.safeguards
    info = replace(
        _described(name, checkpoint, exact),
        quantisation=target,
        measured=record.measured,
        plan=dict(record.plans[target]),
        thresholds=record.safeguards.thresholds,
        candidate_floors=record.safeguards.candidate_floors,
        photo_types=tuple(record.safeguards.photo_types),
        close_ups=record.safeguards.close_ups,
        context=record.safeguards.context,
        close_up_weight=record.safeguards.close_up_weight,
        checks=add_safeguards(graph, record.safeguards),
        min_side=MIN_SIDE,
        maps_from_companion=checkpoint.run.architecture.description.maps_from_companion,
    )
    # Processors round int8 differently, and so differ from each other about as much as from float.
    rounding = math.dist(record.outputs.class_maps, record.float_outputs.class_maps)
    rounding /= math.hypot(*record.float_outputs.class_maps) or 1
    return _write(path, graph, info, checkpoint, min(round(3 * rounding, 2), MOST_MAP_TOLERANCE))


def write_bare(
    path: Path, name: str, checkpoint: Checkpoint, exact: Graph, form: Graph, target: Target
) -> None:
    """With no safeguards, so it calls nothing routine: a companion, or a file to be timed."""
    split_wide_kernels(graph := form.copy())
    add_branch_maps(graph, branch_kernels(exact))
    info = replace(_described(name, checkpoint, exact), quantisation=target)
    _write(path, graph, info, checkpoint, 0 if target == "none" else MOST_MAP_TOLERANCE)


def _described(name: str, checkpoint: Checkpoint, exact: Graph) -> ModelInfo:
    run, digest = checkpoint.run, hashlib.sha256()
    for weight in sorted(checkpoint.weights):
        digest.update(checkpoint.weights[weight].tobytes())
    backbones = {pretrained(n).repository: s for n, s in run.backbone_checksums.items()}
    return ModelInfo(
        name=name,
        quantisation="none",
        labels=run.labels,
        malignant=run.malignant,
        input_size=run.architecture.input_side,
        framing=run.framing,
        has_maps=run.architecture.description.has_maps,
        thresholds=Thresholds(),
        measured=None,
        trained_on=run.trained_on,
        trained_from=backbones | {"checkpoint": digest.hexdigest()},
        licence=run.licence,
        self_test=SelfTest([], []),  # Filled in from the finished graph.
        branches=tuple(branch_kernels(exact)),
    )


def _write(
    path: Path, graph: Graph, info: ModelInfo, checkpoint: Checkpoint, tolerance: float
) -> Engine:
    engine = load(content := graph.to_bytes())
    outputs = on_pattern(engine)
    if not all(np.isfinite(values).all() for values in outputs if values is not None):
        raise CheckFailedError("some of its outputs are not numbers")
    self_test = replace(
        SelfTest.expecting(outputs), map_tolerance=max(tolerance, LEAST_MAP_TOLERANCE)
    )
    write_model(path, content, replace(info, self_test=self_test), checkpoint.split)
    return engine
