"""Each peer's own converter. The libraries are slow to load, so each function imports its own."""

import io
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.studies.peers.source import Source
from edge_runtime.support.files import replacing

FLOAT_ONNX = "float.onnx"
ONNX_INPUT = "pixels:0"


def convert(source: Source, file: str) -> None:
    if not source.kept(file).exists():
        with replacing(source.kept(file)) as scratch, redirect_stdout(io.StringIO()):
            _CONVERTERS[file](source, scratch)


def _litert(form: str, source: Source, path: Path) -> None:
    import keras
    import tensorflow as tf

    pixels = keras.Input((source.side, source.side, 3))
    model = keras.Model(pixels, source.network(pixels))
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if form != "float":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if form == "fp16":
        converter.target_spec.supported_types = [tf.float16]
    if form == "full":
        converter.representative_dataset = lambda: ([batch] for batch in source.batches())
    path.write_bytes(converter.convert())


def _onnx_float(source: Source, path: Path) -> None:
    import tensorflow as tf
    import tf2onnx
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    def gelu_by_erf(features: tf.Tensor, approximate: bool = False) -> tf.Tensor:
        """TensorFlow uses erfc, which ONNX lacks. This is the form that both peers fuse."""
        return features * (tf.math.erf(features / 2**0.5) + 1) * 0.5

    network = source.network
    pixels = [tf.TensorSpec((1, source.side, source.side, 3), name="pixels")]
    function = tf.function(lambda x: network(x, training=False), pixels, autograph=False)
    with patch.object(tf.nn, "gelu", gelu_by_erf):
        frozen = convert_variables_to_constants_v2(function.get_concrete_function())
    # From the function itself, tf2onnx would make an input of the ViT's position numbers.
    names = [[tensor.name for tensor in ends] for ends in (frozen.inputs, frozen.outputs)]
    tf2onnx.convert.from_graph_def(
        frozen.graph.as_graph_def(), None, *names, opset=18, output_path=str(path)
    )


def _onnx_int8(per_channel: bool, source: Source, path: Path) -> None:
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        batches = ({ONNX_INPUT: batch} for batch in source.batches())

        def get_next(self) -> dict[str, Any] | None:
            return next(self.batches, None)

    convert(source, FLOAT_ONNX)
    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder, "prepared.onnx")
        quantization.quant_pre_process(source.kept(FLOAT_ONNX), prepared, skip_symbolic_shape=True)
        unsigned = quantization.QuantType.QUInt8  # What its x86 kernels take.
        quantization.quantize_static(
            prepared, path, Reader(), per_channel=per_channel, activation_type=unsigned
        )


def _openvino_int8(careful: bool, source: Source, path: Path) -> None:
    import nncf
    import openvino

    convert(source, FLOAT_ONNX)
    options: dict[str, Any] = {"subset_size": len(source.calibration)}
    if careful:
        options["preset"] = nncf.QuantizationPreset.MIXED
        if source.name in ("lite", "fm1", "fm2"):
            options["fast_bias_correction"] = False
        else:
            options["model_type"] = nncf.ModelType.TRANSFORMER
    model = openvino.Core().read_model(source.kept(FLOAT_ONNX))
    model = nncf.quantize(model, nncf.Dataset(list(source.batches())), **options)
    with tempfile.TemporaryDirectory() as folder:  # Its two files, as one that can be renamed.
        openvino.save_model(model, Path(folder, "model.xml"), compress_to_fp16=False)
        parts = [Path(folder, f"model.{suffix}").read_bytes() for suffix in ("xml", "bin")]
    path.write_bytes(b"\0".join(parts))


_CONVERTERS: dict[str, Callable[[Source, Path], None]] = {
    **{f"{form}.tflite": partial(_litert, form) for form in ("float", "fp16", "dynamic", "full")},
    FLOAT_ONNX: _onnx_float,
    "int8.onnx": partial(_onnx_int8, False),
    "channels.onnx": partial(_onnx_int8, True),
    "int8.openvino": partial(_openvino_int8, False),
    "mixed.openvino": partial(_openvino_int8, True),
}
