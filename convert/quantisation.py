"""Apply a plan to a float graph with ai-edge-quantizer."""

import io
from contextlib import redirect_stderr

from ai_edge_quantizer import qtyping
from ai_edge_quantizer.quantizer import AlgorithmName, Quantizer

from convert.forms import Arithmetic, Plan
from convert.ranges import Ranges

_Operator = qtyping.TFLOperationName


def quantise(graph: bytes, plan: Plan, ranges: Ranges | None) -> bytes:
    if not plan:
        return graph
    tool = Quantizer(graph)
    for layers, arithmetic in plan.items():
        # Keras names a tensor by its layers, each with a counter: body_1/densenet_1/...
        _add_rule(tool, rf"^body[_\d]*/{layers}", arithmetic)
    calibration = ranges.for_quantizer(graph) if ranges else None
    with redirect_stderr(io.StringIO()):  # One of its progress bars has no switch.
        done = tool.quantize(calibration, enable_progress_bar=False, enable_progress_report=False)
    return bytes(done.quantized_model)


def _add_rule(tool: Quantizer, scope: str, arithmetic: Arithmetic) -> None:
    """XNNPACK has neither int8 hard-swish nor dynamic depthwise convolution; those stay float."""
    if arithmetic == "static":
        tool.add_static_config(scope, _Operator.ALL_SUPPORTED, 8, 8)
        tool.update_quantization_recipe(
            scope, _Operator.HARD_SWISH, None, AlgorithmName.NO_QUANTIZE
        )
    elif arithmetic == "dynamic":
        for operator in (_Operator.CONV_2D, _Operator.FULLY_CONNECTED):
            tool.add_dynamic_config(scope, operator, 8)
    else:
        half = qtyping.TensorQuantizationConfig(16, dtype=qtyping.TensorDataType.FLOAT)
        config = qtyping.OpQuantizationConfig(weight_tensor_config=half, explicit_dequantize=True)
        tool.update_quantization_recipe(
            scope, _Operator.ALL_SUPPORTED, config, AlgorithmName.FLOAT_CASTING
        )
