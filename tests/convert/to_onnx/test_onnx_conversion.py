from dataclasses import replace

import numpy as np
import pytest

from convert.export import export
from convert.graph.running import load
from convert.safeguards.check_operators import add_branch_maps, branch_kernels
from convert.to_onnx.operators import to_onnx
from edge_runtime import Classifier
from edge_runtime.engines.onnx_runtime import OnnxEngine
from train.checkpoints.checkpoint import Checkpoint


def test_lite_in_onnx_answers_as_the_released_file_does(edge_derm, classifier, real_data, tmp_path):
    done = edge_derm("convert", "lite", "--format", "onnx", cwd=tmp_path)
    assert done.status == 0, done.err
    assert done.out.endswith("edge-derm infer PHOTO --model lite-fp16.onnx\n")
    (path,) = tmp_path.iterdir()
    converted = Classifier(path)
    kept = ("labels", "malignant", "thresholds", "checks", "candidate_floors", "min_side")
    assert converted.info == replace(
        converted.info, **{k: getattr(classifier.info, k) for k in kept}
    )
    photos = sorted((real_data / "full_size").rglob("*.jpg"))
    pairs = list(zip(converted.predict_many(photos), classifier.predict_many(photos), strict=True))
    assert sum(ours.triage == released.triage for ours, released in pairs) >= len(photos) - 1
    for ours, released in pairs:  # What is left is the rounding of the released file's int8.
        assert ours.scores == pytest.approx(released.scores, abs=0.1)
    assert converted.predict(np.zeros((300, 300, 3), np.uint8)).triage == "unassessable"


def test_fm6_keeps_its_branch_maps_in_onnx(fm6_run, small_backbones, images, tmp_path):
    graph = export(Checkpoint.load(str(fm6_run)), small_backbones)
    add_branch_maps(graph, branch_kernels(graph))
    (path := tmp_path / "m.onnx").write_bytes(to_onnx(graph, half=True))
    expected = load(graph).run(images[0]).branch_maps
    found = OnnxEngine(path, 1, "cpu", {}, cache=False).run(images[0]).branch_maps
    assert np.linalg.norm(found - expected) < 0.02 * np.linalg.norm(expected)


@pytest.mark.parametrize("option", ["--quantize=int8", "--quantize=dynamic", "--integer-only"])
def test_onnx_refuses_the_int8_that_tensorrt_cannot_take(edge_derm, option):
    done = edge_derm("convert", "lite", "--format", "onnx", option)
    assert (done.status, "TensorRT takes neither" in done.err) == (2, True)
