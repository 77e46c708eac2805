"""The baseline: the stock converter's int8 forms, run by the usual script."""

from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

from edge_runtime.metrics import Probabilities
from edge_runtime.photo import prepare
from train.architecture import INPUT_SIDE


def stock_forms(network: keras.Model, calibration: Sequence[Path]) -> dict[str, bytes]:
    pixels = keras.Input((INPUT_SIDE, INPUT_SIDE, 3))
    converter = tf.lite.TFLiteConverter.from_keras_model(keras.Model(pixels, network(pixels)))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    dynamic = converter.convert()
    converter.representative_dataset = lambda: (
        [prepare(path, INPUT_SIDE)[None].astype(np.float32)] for path in calibration
    )
    return {"stock dynamic int8": dynamic, "stock full int8": converter.convert()}


class UsualScript:
    def __init__(self, graph: bytes, threads: int) -> None:
        self._interpreter = Interpreter(model_content=graph, num_threads=threads)
        self._interpreter.allocate_tensors()
        self._input = self._interpreter.get_input_details()[0]["index"]
        self._output = self._interpreter.get_output_details()[0]["index"]

    def predict(self, path: Path) -> Probabilities:
        image = Image.open(path).convert("RGB").resize((INPUT_SIDE, INPUT_SIDE))
        self._interpreter.set_tensor(self._input, np.asarray(image, np.float32)[None])
        self._interpreter.invoke()
        return self._interpreter.get_tensor(self._output)[0]
