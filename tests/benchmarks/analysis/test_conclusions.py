"""The frontier, the recommendation and the comparison."""

from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.analysis.choice import Budget, frontier, recommend
from benchmarks.analysis.regression import Baseline
from benchmarks.analysis.scoring import stored_accuracy
from benchmarks.report.findings import Findings
from edge_runtime.errors import DataError
from edge_runtime.model_file import read_split


@given(st.lists(st.tuples(st.integers(1, 6), st.integers(1, 6)), min_size=1, unique=True))
def test_the_frontier_is_what_nothing_beats(made_up, points):
    rows = [made_up.row(f"{ms}/{n}", ms, n / 10, by_turn=[1]) for ms, n in points]
    unbeaten = [
        p for p in points if not any(o != p and o[0] <= p[0] and o[1] >= p[1] for o in points)
    ]
    assert [row.model for row in frontier(rows, "accuracy")] == [
        f"{ms}/{n}" for ms, n in sorted(unbeaten)
    ]


@pytest.fixture(scope="module")
def run(made_up):
    return made_up.run(
        made_up.row("large", 900, 0.80, memory=600),
        made_up.row("medium", 200, 0.79, memory=300),
        made_up.row("small, slow", 40, 0.70, memory=60),
        made_up.row("small", 20, 0.70, memory=80),
        made_up.row("broken", 1, 0.99, speed=None, unavailable="no driver"),
    )


@pytest.mark.parametrize(
    ("latency", "memory", "expected"),
    [
        (None, None, "medium"),
        (500, None, "medium"),
        (500, 299, "small"),
        (None, 70, "small, slow"),
        (30, 70, None),
        (20.1, None, None),  # Its median fits, and its p90 does not.
    ],
)
def test_the_most_accurate_within_the_budget_is_recommended(run, latency, memory, expected):
    best = recommend(run, Budget(latency, memory))
    assert (best and best.model) == expected


@pytest.mark.parametrize(("more_missed", "expected"), [(2, "quick"), (8, "slow")])
def test_a_slower_model_is_recommended_only_for_a_clear_gain(made_up, more_missed, expected):
    missed = range(20 + more_missed)
    quick = made_up.row("quick", 5, 0.79, wrong=missed, missed=missed)
    slow = made_up.row("slow", 50, 0.8, wrong=range(20), missed=range(20))
    assert recommend(made_up.run(quick, slow), Budget()).model == expected


def test_the_advice_names_what_is_nearly_as_good_and_what_comes_closest(run):
    assert (
        Findings([run], Budget())
        .advice(run)[1]
        .startswith("Slower, and better only within noise: large")
    )
    assert Findings([run], Budget(5, 50)).advice(run) == [
        "Nothing runs within 5 ms at p90 and 50 MB.",
        "The quickest is small, cpu, 1 thread, at 20.2 ms.",
        "The smallest is small, slow, cpu, 1 thread, at 60 MB.",
    ]
    assert "may be over the budget" in Findings([run], Budget(20.3)).advice(run)[1]


def verdicts(made_up, before, after, **fields):
    baseline = Baseline(Path("old.json"), [made_up.run(made_up.row("lite", 20, **before))], 0.1)
    changes = baseline.compare(made_up.run(made_up.row("lite", **{"ms": 20} | after), **fields))
    return {change.figure: change.verdict for change in changes if change.verdict != "no worse"}


TIMES = ("whole, p50 (ms)", "whole, p90 (ms)", "inference, p50 (ms)", "photos a second")
WRONG, MISSED = "images called wrongly", "malignancies called benign"


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({}, {}, {}),
        ({}, {"ms": 10}, {}),
        ({}, {"ms": 21.8}, {}),
        ({}, {"ms": 23}, dict.fromkeys(TIMES, "regression")),
        ({}, {"by_turn": [1, 1, 1, 1, 3]}, dict.fromkeys(TIMES, "within noise")),
        ({}, {"ms": 40, "by_turn": [1]}, dict.fromkeys(TIMES, "inconclusive")),
        ({}, {"memory": 90}, {"peak memory (MB)": "regression"}),
        ({}, {"memory": None}, {}),
        ({}, {"whole_graph": False}, {"backend takes the whole graph": "regression"}),
        ({}, {"speed": None, "unavailable": "no driver"}, {"runs": "regression"}),
        ({"wrong": range(50)}, {"wrong": range(60)}, {WRONG: "regression"}),
        ({"wrong": range(50)}, {"wrong": range(8, 60)}, {WRONG: "within noise"}),
        ({"missed": range(9)}, {"missed": range(17)}, {MISSED: "regression"}),
        ({}, {"accuracy": None}, {"accuracy": "not compared"}),
    ],
)
def test_only_a_change_beyond_tolerance_and_noise_is_a_regression(made_up, before, after, expected):
    assert verdicts(made_up, before, after) == expected


def test_a_spoiled_run_proves_nothing_about_time(made_up):
    found = verdicts(made_up, {}, {"ms": 40, "memory": 90}, warnings=["Too hot."])
    assert found == dict.fromkeys(TIMES, "inconclusive") | {"peak memory (MB)": "regression"}


def test_only_like_is_compared_with_like(made_up, run):
    baseline = Baseline(Path("old.json"), [run], 0.1)
    for other, cause in (
        (replace(run, device="Jetson"), "no run on 'Jetson', only on 'Raspberry Pi 5'"),
        (replace(run, workload=replace(run.workload, explanation="none")), "timed other work"),
        (made_up.run(made_up.row("new", 5)), "none of this run's configurations"),
    ):
        with pytest.raises(DataError, match=f"old.json: .*{cause}"):
            baseline.compare(other)
    fewer = baseline.compare(replace(run, rows=run.rows[1:]))
    assert [(c.configuration, c.verdict) for c in fewer if c.verdict != "no worse"] == [
        ("large, cpu, 1 thread", "not compared")
    ]


def test_a_file_without_checks_is_never_recommended(made_up):
    bare = made_up.row("lite-companion", 5, 0.9, has_checks=False)
    assert recommend(made_up.run(bare, made_up.row("lite", 9, 0.7)), Budget()).model == "lite"
    (advice,) = Findings([run := made_up.run(bare)], Budget()).advice(run)
    assert advice.endswith("no file that runs with no budget given checks its photos.")


def test_scores_from_different_images_are_never_ranked(made_up, classifier):
    split = read_split(classifier.path)
    fewer = replace(split, part_of=dict(list(split.part_of.items())[::2]))
    stored = [stored_accuracy(classifier.info, each) for each in (split, fewer)]
    run = made_up.run(*(made_up.row(str(n), 5 + n, accuracy=each) for n, each in enumerate(stored)))
    assert (recommend(run, Budget()), frontier(run.rows, "accuracy")) == (None, [])
    assert "different images" in Findings([run], Budget()).advice(run)[0]
    assert recommend(run, Budget(latency_ms=5.5)).model == "0"
