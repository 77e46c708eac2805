"""What makes a finished graph's answers safe to show, fitted on that graph's own outputs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from convert.graph import Graph
from convert.graph.running import run_many
from convert.safeguards.context import fit_close_up_weight, fit_context
from convert.safeguards.feature_checks import (
    Features,
    Readings,
    ScopeExamples,
    fit_pixel_limits,
    fit_probes,
)
from edge_runtime.answers.patient import Terms
from edge_runtime.answers.triage import PhotoType, Rules, Thresholds
from edge_runtime.datasets import Sample
from edge_runtime.photo import Pixels
from edge_runtime.support.progress import note
from train.checkpoints.checkpoint import Checkpoint
from train.evaluation import thresholds
from train.evaluation.outcomes import Outcomes


@dataclass(frozen=True)
class Safeguards:
    temperature: float
    thresholds: Thresholds
    candidate_floors: dict[str, float]
    probe_limits: dict[str, float]
    probes: NDArray[np.float32]
    """A row for each of `probe_limits`: weights for the features, then a bias."""
    pixel_limits: dict[str, float] = field(default_factory=dict)
    photo_types: Sequence[PhotoType] = ("dermoscopy",)
    close_ups: Rules | None = None
    context: dict[PhotoType, Terms] = field(default_factory=dict)
    close_up_weight: float = 1


def fit_safeguards(
    graph: Graph,
    checkpoint: Checkpoint,
    train: Sequence[Sample],
    validation: Readings,
    outcomes: Outcomes,
    examples: ScopeExamples,
) -> Safeguards:
    """`graph` is as `probed` gives it, and `outcomes` are its answers to `validation`."""
    note("Fitting triage and the checks of each photo")
    run = checkpoint.run

    def features_of(images: Iterable[Pixels]) -> Features:
        return np.array([outputs.features for outputs in run_many(graph, images)])

    probes, limits = fit_probes(features_of, run, train, validation, examples, checkpoint.probes)
    temperature = thresholds.fit_temperature(outcomes)
    outcomes = thresholds.at_temperature(outcomes, temperature)
    photo_types = sorted(run.photo_types, key=lambda kind: kind != "dermoscopy")
    types = np.array([sample.photo_type for sample in validation.samples])
    first, *others = (
        thresholds.fit_rules(validation.samples, outcomes, np.flatnonzero(types == kind), kind)
        for kind in photo_types
    )
    return Safeguards(
        temperature,
        first.thresholds,
        first.candidate_floors,
        limits,
        probes,
        fit_pixel_limits(validation),
        photo_types,
        others[0] if others else None,
        fit_context(train, validation.samples, outcomes),
        fit_close_up_weight(validation.samples, outcomes),
    )
