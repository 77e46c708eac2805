"""Apply a plan to a float graph with ai-edge-quantizer."""

import io
from contextlib import redirect_stderr

from ai_edge_quantizer import qtyping, quantizer

from convert.forms import Plan
from convert.ranges import Ranges

_EVERY_OPERATOR = qtyping.TFLOperationName.ALL_SUPPORTED


def quantise(graph: bytes, plan: Plan, ranges: Ranges | None) -> bytes:
    if not plan:
        return graph
    tool = quantizer.Quantizer(graph)
    for layers, arithmetic in plan.items():
        # Keras names a tensor by its layers, each with a counter: body_1/densenet_1/...
        scope = rf"^body[_\d]*/{layers}(?![a-z_]*(normalise|depthwise))"
        if arithmetic == "static":
            tool.add_static_config(scope, _EVERY_OPERATOR, activation_num_bits=8, weight_num_bits=8)
        elif arithmetic == "dynamic":
            tool.add_dynamic_config(scope, _EVERY_OPERATOR, num_bits=8)
        else:
            half = qtyping.TensorQuantizationConfig(num_bits=16, dtype=qtyping.TensorDataType.FLOAT)
            config = qtyping.OpQuantizationConfig(
                weight_tensor_config=half, explicit_dequantize=True
            )
            tool.update_quantization_recipe(
                scope, _EVERY_OPERATOR, config, quantizer.AlgorithmName.FLOAT_CASTING
            )
    calibration = ranges.for_quantizer(graph) if ranges else None
    with redirect_stderr(io.StringIO()):  # One of its progress bars has no switch.
        result = tool.quantize(calibration, enable_progress_bar=False, enable_progress_report=False)
    return bytes(result.quantized_model)
