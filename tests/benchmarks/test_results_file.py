import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.analysis.choice import Budget
from benchmarks.analysis.regression import Baseline
from benchmarks.report.findings import Findings
from benchmarks.report.terminal import format_findings
from benchmarks.report.writing import write_reports
from benchmarks.results import SingleStream, Sustained, Window
from benchmarks.results_file import read_results, write_results
from edge_runtime.errors import DataError


@pytest.fixture(scope="module")
def stored(made_up, tmp_path_factory):
    sustained = Sustained(1.0, [Window(1.0, 20.0, 70.0, None, ["throttling"])])
    row = made_up.row(
        "lite", 20, by_turn=[1, 1.1], mlperf=SingleStream(5.0, 1024, 60.0), sustained=sustained
    )
    path = tmp_path_factory.mktemp("results") / "stored.json"
    write_results(path, [run := made_up.run(row)], {})
    return path, run


def test_results_come_back_as_they_were(stored):
    assert read_results(stored[0]) == [stored[1]]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[:-20], "not a result of `edge-derm benchmark`, or cut short"),
        (lambda text: "[]", "not a result"),
        (lambda text: text.replace('version": 1', 'version": 2'), "results format 2 needs another"),
        (
            lambda text: text.replace('"threads": 1', '"threads": "1"'),
            r"runs\[0\].rows\[0\].threads is",
        ),
        (
            lambda text: text.replace("200.0", "0"),
            "lite, cpu, 1 thread has a timing that is missing",
        ),
    ],
)
def test_a_damaged_file_is_named_with_the_cause(stored, tmp_path, change, cause):
    (tmp_path / "bad.json").write_text(change(stored[0].read_text()))
    with pytest.raises(DataError, match=f"bad.json: .*{cause}"):
        read_results(tmp_path / "bad.json")


def places(node, path=()):
    children = (
        node.items()
        if isinstance(node, dict)
        else enumerate(node)
        if isinstance(node, list)
        else ()
    )
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


@settings(max_examples=150)
@given(
    st.data(),
    st.sampled_from([None, 0, -1, 1e308, 1e-300, float("nan"), "", "\ud800", [], {}, True]),
)
def test_any_one_wrong_value_is_refused_or_reported(stored, data, value):
    path, run = stored
    content = node = copy.deepcopy(json.loads(path.read_text()))
    *parents, last = data.draw(st.sampled_from(list(places(content))))
    for key in parents:
        node = node[key]
    node[last] = value
    (changed := path.with_name("changed.json")).write_text(json.dumps(content))
    try:
        runs = read_results(changed)
        findings = Findings(runs, Budget(30), Baseline(changed, [run], 0.1).compare(runs[0]))
    except DataError as error:
        assert str(error).startswith(str(changed))
    else:
        write_reports(path.parent, findings)
        assert next(format_findings(findings)) == runs[0].device
        assert read_results(path.parent) == runs
