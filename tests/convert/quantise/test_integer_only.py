import numpy as np
import pytest

from convert import convert_model, gate, pipeline
from convert.graph import Graph
from convert.graph.delegation import delegation_of
from convert.graph.running import load
from convert.quantise.equalisation import channel_groups
from convert.quantise.hard_swish import gated_tensors, with_gates
from edge_runtime import Classifier
from edge_runtime.photo import prepare


@pytest.fixture(scope="module")
def integer_lite(lite_graph, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "export", lambda *_: lite_graph.copy())
        return convert_model("lite", integer_only=True, out=tmp_path_factory.mktemp("integer"))


def test_gates_give_what_hard_swish_gave_and_free_its_channels(lite_graph, images):
    gated = with_gates(lite_graph)
    assert "HARD_SWISH" not in {o.kind for o in gated.operators}
    assert len(gated_tensors(gated)) == sum(o.kind == "HARD_SWISH" for o in lite_graph.operators)
    before, after = load(lite_graph), load(gated)
    for pixels in images[:3]:
        expected = before.run(pixels).class_maps
        np.testing.assert_allclose(after.run(pixels).class_maps, expected, atol=0.01)

    groups, _ = channel_groups(gated)
    stem = next(o.output for o in gated.operators if o.kind == "CONV_2D")
    first_sum = next(o.output for o in gated.operators if o.output.name.endswith("blocks.0.0:add"))
    assert len({0, *groups[stem], *groups[first_sum]}) == 1 + 16 + 16


def test_lite_is_rebuilt_in_integers_without_data(integer_lite):
    assert (integer_lite.path.name, integer_lite.is_replay) == ("lite-integer.tflite", True)
    assert integer_lite.info.measured["agreement"] >= gate.LEAST_AGREEMENT
    operators = Graph.from_bytes(integer_lite.path.read_bytes()).operators
    body = [o for o in operators if o.output.name.startswith("mobilenet")]
    arithmetic = [o for o in body if o.kind != "DEQUANTIZE"]
    assert len(arithmetic) > 130 and {o.output.dtype for o in arithmetic} == {"int8"}
    assert delegation_of(integer_lite.path).partitions == 1


def test_integers_keep_lites_answers_on_real_photos(integer_lite, lite_graph, real_data):
    photos = [prepare(p, 224) for p in sorted((real_data / "other_clinics").rglob("*.jpg"))]
    exact, rounded = load(lite_graph), Classifier(integer_lite.path).runner.engine
    moves = []
    for pixels in photos:
        before, after = (each.run(pixels).class_maps.mean((0, 1)) for each in (exact, rounded))
        second, first = before.argsort()[-2:]
        moves.append((after - before)[first] - (after - before)[second])
    assert len(moves) == 120 and np.std(moves) < 0.25
