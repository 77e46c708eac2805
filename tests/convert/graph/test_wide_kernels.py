import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from convert.graph import SAME, VALID, Graph, Operator, Tensor, constant
from convert.graph.delegation import delegation_of
from convert.graph.running import load, on_pattern
from convert.graph.wide_kernels import split_wide_kernels
from edge_runtime.model_file.store import find_model


def filtered(stored="float32", side=224, padding=SAME, stride=1):
    """The pixels under a random 7x7 filter, whose weights are kept as `stored`."""
    image, pixels = Tensor((1, 224, 224, 3), "uint8"), Tensor((1, 224, 224, 3))
    kernel = constant(np.random.default_rng(0).integers(-99, 99, (1, 7, 7, 3)), stored)
    operators = [Operator("CAST", [image], [pixels])]
    if stored == "int8":
        kernel.quantisation = schema.QuantizationParametersT(
            scale=np.float32([1, 2, 4]), zeroPoint=np.zeros(3, np.int64), quantizedDimension=3
        )
    if stored != "float32":
        operators.append(Operator("DEQUANTIZE", [kernel], [Tensor(kernel.shape)], version=5))
        kernel = operators[-1].output
    maps = Tensor((1, side, side, 3), name="maps")
    options = schema.DepthwiseConv2DOptionsT(padding, stride, stride, depthMultiplier=1)
    inputs = [pixels, kernel, constant([5, -7, 11])]
    operators.append(Operator("DEPTHWISE_CONV_2D", inputs, [maps], options))
    return Graph(image, dict.fromkeys(("probabilities", "class_maps", "features"), maps), operators)


def taps(graph):
    kernels = (o.inputs[1] for o in graph.operators if o.kind == "DEPTHWISE_CONV_2D")
    return [kernel.size // kernel.channels for kernel in kernels]


@pytest.mark.parametrize("stored", ["float32", "float16", "int8"])
def test_the_pieces_add_up_to_the_whole_even_at_the_edges(stored, tmp_path):
    graph = filtered(stored)
    before = on_pattern(load(graph)).class_maps
    split_wide_kernels(graph)
    assert taps(graph) == [21, 20, 8]
    assert np.ptp(before) > 10_000
    np.testing.assert_array_equal(on_pattern(load(graph)).class_maps, before)  # Whole numbers.
    (path := tmp_path / "m.tflite").write_bytes(graph.to_bytes())
    assert delegation_of(path).left_out == ["CAST"]


@pytest.mark.parametrize("options", [{"side": 218, "padding": VALID}, {"side": 112, "stride": 2}])
def test_a_kernel_whose_pieces_would_not_line_up_stays_whole(options):
    split_wide_kernels(graph := filtered(**options))
    assert taps(graph) == [49]


def test_the_packaged_plus_has_no_kernel_too_wide_for_xnnpack():
    *blocks, last_norm = taps(Graph.from_bytes(find_model("plus").read_bytes()))
    assert (blocks, last_norm) == ([21, 20, 8] * 18, 1)
