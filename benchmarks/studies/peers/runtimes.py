"""How each peer loads its form of the network, with its documented settings for latency."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmarks.studies.peers.conversions import ONNX_INPUT
from benchmarks.studies.peers.source import Batch
from edge_runtime.datasets.metrics import Probabilities

if TYPE_CHECKING:
    import keras

Run = Callable[[Batch], Probabilities]


def litert(path: Path, threads: int) -> Run:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_path=str(path), num_threads=threads)
    interpreter.allocate_tensors()
    pixels, output = interpreter.get_input_details()[0], interpreter.get_output_details()[0]

    def run(batch: Batch) -> Probabilities:
        interpreter.set_tensor(pixels["index"], batch)
        interpreter.invoke()
        return interpreter.get_tensor(output["index"])[0]

    return run


def onnx_runtime(path: Path, threads: int) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda batch: session.run(None, {ONNX_INPUT: batch})[0][0]


def openvino(path: Path, threads: int) -> Run:
    """It computes a float graph in bfloat16 where the processor has that."""
    from openvino import Core

    core = Core()
    parts = path.read_bytes().split(b"\0", 1) if path.suffix == ".openvino" else [path]
    model = core.read_model(*parts)
    model.reshape([1, *(size.get_length() for size in model.input().partial_shape[1:])])
    settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda batch: request.infer([batch], share_inputs=True)[0][0]


def limit_tensorflow(threads: int) -> None:
    """Possible only before TensorFlow's first operation in a process."""
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(1)


def keras_predict(network: "keras.Model") -> Run:
    return lambda batch: network.predict(batch, verbose=0)[0]


def keras_predict_on_batch(network: "keras.Model") -> Run:
    return lambda batch: network.predict_on_batch(batch)[0]


def gradient_tape(network: "keras.Model") -> Callable[[Batch], list[Any]]:
    """Probabilities and the top class's Grad-CAM. It is compiled, and tapes only the head."""
    import keras
    import tensorflow as tf

    average, logits = network.get_layer("average"), network.get_layer("logits")
    body = keras.Model(network.input, average.input)

    @tf.function(autograph=False)
    def explained(batch: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        last_map = body(batch, training=False)
        with tf.GradientTape() as tape:
            tape.watch(last_map)
            scores = logits(average(last_map))[0]
            top = tf.reduce_max(scores)
        weights = tf.reduce_mean(tape.gradient(top, last_map), (0, 1, 2))
        heat = tf.nn.relu(tf.reduce_sum(last_map[0] * weights, -1))
        return tf.nn.softmax(scores), tf.math.divide_no_nan(heat, tf.reduce_max(heat))

    return lambda batch: [tensor.numpy() for tensor in explained(batch)]


def keras_gradcam(network: "keras.Model") -> Run:
    explained = gradient_tape(network)
    return lambda batch: explained(batch)[0]
