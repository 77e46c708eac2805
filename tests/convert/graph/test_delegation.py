import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from convert.graph import VALID, Graph, Operator, Tensor, constant
from convert.graph.delegation import delegation_of, stride_before_pointwise
from convert.graph.running import load, on_pattern


def scaled(tensor, scale, zero=0):
    zeros = np.array([zero], np.int64)
    tensor.quantisation = schema.QuantizationParametersT(scale=np.float32([scale]), zeroPoint=zeros)
    return tensor


def shortcut(static):
    """A ResNet shortcut with int8 weights, which takes every second pixel."""
    image, pixels = Tensor((1, 224, 224, 3), "uint8"), Tensor((1, 224, 224, 3))
    kernel = scaled(constant(np.arange(-12, 12).reshape(8, 1, 1, 3), "int8"), 0.1)
    maps, options = Tensor((1, 112, 112, 8)), schema.Conv2DOptionsT(VALID, 2, 2)
    operators = [Operator("CAST", [image], [pixels])]
    if static:
        source = scaled(Tensor(pixels.shape, "int8"), 1.5, -100)
        mixed, bias = (
            scaled(Tensor(maps.shape, "int8"), 6),
            scaled(constant([0] * 8, "int32"), 0.15),
        )
        operators += [
            Operator("QUANTIZE", [pixels], [source]),
            Operator("CONV_2D", [source, kernel, bias], [mixed], options),
            Operator("DEQUANTIZE", [mixed], [maps], version=2),
        ]
    else:
        operators.append(Operator("CONV_2D", [pixels, kernel, constant([0] * 8)], [maps], options))
    return Graph(image, dict.fromkeys(("probabilities", "class_maps", "features"), maps), operators)


@pytest.mark.parametrize(("static", "tolerance"), [(True, 0), (False, 3)])
def test_no_quantised_shortcut_keeps_its_stride(static, tolerance, tmp_path):
    graph = shortcut(static)
    before = on_pattern(load(graph)).class_maps
    stride_before_pointwise(graph)
    strides = {o.kind: o.options.strideW for o in graph.operators if "CONV" in o.kind}
    assert strides == {"DEPTHWISE_CONV_2D": 2, "CONV_2D": 1}
    assert np.ptp(before) > 500
    np.testing.assert_allclose(on_pattern(load(graph)).class_maps, before, atol=tolerance, rtol=0)
    (path := tmp_path / "m.tflite").write_bytes(graph.to_bytes())
    assert "DEPTHWISE_CONV_2D" not in delegation_of(path).left_out
