"""The baseline: the stock converter's int8 forms, run by the usual script."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray
from PIL import Image

from edge_runtime.metrics import Probabilities
from edge_runtime.photo import prepare
from train.architecture import INPUT_SIDE

INT8_FORMS = ("dynamic int8", "full int8")


def stock_forms(network: keras.Model, calibration: Sequence[Path]) -> dict[str, bytes]:
    return {f"stock {form}": stock_form(network, form, calibration) for form in INT8_FORMS}


def stock_form(network: keras.Model, form: str, calibration: Sequence[Path]) -> bytes:
    """`form` is "float" or one of `INT8_FORMS`."""
    pixels = keras.Input((INPUT_SIDE, INPUT_SIDE, 3))
    converter = tf.lite.TFLiteConverter.from_keras_model(keras.Model(pixels, network(pixels)))
    if form != "float":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if form == "full int8":
        converter.representative_dataset = lambda: ([batch_of(path)] for path in calibration)
    with redirect_stdout(io.StringIO()):
        return converter.convert()


def batch_of(path: Path) -> NDArray[np.float32]:
    return prepare(path, INPUT_SIDE)[None].astype(np.float32)


class UsualScript:
    def __init__(self, graph: bytes, threads: int) -> None:
        self._interpreter = Interpreter(model_content=graph, num_threads=threads)
        self._interpreter.allocate_tensors()
        self._input = self._interpreter.get_input_details()[0]["index"]
        self._output = self._interpreter.get_output_details()[0]["index"]

    def predict(self, path: Path) -> Probabilities:
        image = Image.open(path).convert("RGB").resize((INPUT_SIDE, INPUT_SIDE))
        return self.run(np.asarray(image, np.float32)[None])

    def run(self, batch: NDArray[np.float32]) -> Probabilities:
        self._interpreter.set_tensor(self._input, batch)
        self._interpreter.invoke()
        return self._interpreter.get_tensor(self._output)[0]
