"""How each peer converts a Keras network to int8, and runs the result."""

import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from benchmarks.stock import UsualScript, batch_of, stock_form
from edge_runtime.metrics import Probabilities
from train.architecture import INPUT_SIDE

# Both peers report their use over the network unless they are stopped before import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

Run = Callable[[NDArray[np.float32]], Probabilities]


class Source:
    """A network and its calibration images. What takes long is made only if a peer asks."""

    def __init__(self, build: Callable[[], keras.Model], calibration: Sequence[Path]) -> None:
        self._build, self.calibration = build, calibration
        self._folder = tempfile.TemporaryDirectory()
        self._network = None

    def network(self) -> keras.Model:
        self._network = self._network or self._build()
        return self._network

    def onnx(self) -> Path:
        path = Path(self._folder.name, "float.onnx")
        if not path.exists():
            import tf2onnx

            network = self.network()
            pixels = [tf.TensorSpec((1, INPUT_SIDE, INPUT_SIDE, 3), name="pixels")]
            function = tf.function(lambda x: network(x, training=False), pixels, autograph=False)
            with patch.object(tf.nn, "gelu", _gelu_by_erf):
                frozen = convert_variables_to_constants_v2(function.get_concrete_function())
            # From the function itself, tf2onnx would make an input of the ViT's position numbers.
            names = [[tensor.name for tensor in ends] for ends in (frozen.inputs, frozen.outputs)]
            tf2onnx.convert.from_graph_def(
                frozen.graph.as_graph_def(), None, *names, opset=18, output_path=str(path)
            )
        return path


def _gelu_by_erf(features: tf.Tensor, approximate: bool = False) -> tf.Tensor:
    """TensorFlow uses erfc, which ONNX lacks. This is the form that both peers fuse."""
    return features * (tf.math.erf(features / 2**0.5) + 1) * 0.5


@dataclass(frozen=True)
class Peer:
    file: str
    convert: Callable[[Source, Path], None]
    load: Callable[[Path, int], Run]


def _litert_convert(form: str, source: Source, path: Path) -> None:
    path.write_bytes(stock_form(source.network(), form, source.calibration))


def _litert_load(path: Path, threads: int) -> Run:
    return UsualScript(path.read_bytes(), threads).run


def _onnx_convert(source: Source, path: Path) -> None:
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        batches = ({"pixels:0": batch_of(image)} for image in source.calibration)

        def get_next(self) -> dict[str, Any] | None:
            return next(self.batches, None)

    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder, "prepared.onnx")
        quantization.quant_pre_process(source.onnx(), prepared, skip_symbolic_shape=True)
        unsigned = quantization.QuantType.QUInt8  # What its x86 kernels take.
        quantization.quantize_static(prepared, path, Reader(), activation_type=unsigned)


def _onnx_load(path: Path, threads: int) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda batch: session.run(None, {"pixels:0": batch})[0][0]


def _openvino_convert(source: Source, path: Path) -> None:
    import nncf
    import openvino

    model = nncf.quantize(
        openvino.Core().read_model(source.onnx()),
        nncf.Dataset(source.calibration, batch_of),
        subset_size=len(source.calibration),
    )
    with tempfile.TemporaryDirectory() as folder:  # Its two files, as one that can be renamed.
        openvino.save_model(model, Path(folder, "model.xml"), compress_to_fp16=False)
        parts = [Path(folder, f"model.{suffix}").read_bytes() for suffix in ("xml", "bin")]
    path.write_bytes(b"\0".join(parts))


def _openvino_load(path: Path, threads: int) -> Run:
    import openvino

    core = openvino.Core()
    model = core.read_model(*path.read_bytes().split(b"\0", 1))
    settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda batch: request.infer([batch])[0][0]


PEERS = {
    "LiteRT float": Peer("float.tflite", partial(_litert_convert, "float"), _litert_load),
    "LiteRT dynamic int8": Peer(
        "dynamic.tflite", partial(_litert_convert, "dynamic int8"), _litert_load
    ),
    "LiteRT full int8": Peer("full.tflite", partial(_litert_convert, "full int8"), _litert_load),
    "ONNX Runtime int8": Peer("int8.onnx", _onnx_convert, _onnx_load),
    "OpenVINO int8": Peer("int8.openvino", _openvino_convert, _openvino_load),
}
