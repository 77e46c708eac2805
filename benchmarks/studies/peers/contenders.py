"""Every contender, as a function from a photo's file to an answer."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from benchmarks.studies.peers import runtimes
from benchmarks.studies.peers.source import Source
from edge_runtime import Classifier
from edge_runtime.datasets.metrics import Probabilities
from edge_runtime.model_file import graph_identity, read_info
from edge_runtime.model_file.store import cache_key


class Answer(NamedTuple):
    probabilities: Probabilities
    network_ms: float


Answerer = Callable[[Path], Answer]


@dataclass(frozen=True)
class Own:
    """A model file under edge-derm, with its checks, triage and Grad-CAM."""

    path: Path
    explains = True

    @property
    def title(self) -> str:
        return f"edge-derm {read_info(self.path).name}"

    def scores_file(self, source: Source) -> Path:
        return source.keep / f"{self.path.name}-{cache_key(graph_identity(self.path))}.scores.npz"

    def load(self, source: Source, threads: int) -> Answerer:
        classifier = Classifier(self.path, threads=threads, delegate="cpu")

        def answer(photo: Path) -> Answer:
            prediction = classifier.predict(photo)
            scores = prediction.scores
            prediction.gradcam(max(scores, key=scores.__getitem__))
            return Answer(np.array([*scores.values()], np.float32), prediction.timing_ms.infer)

        return answer


@dataclass(frozen=True)
class Peer:
    title: str
    runtime: Callable[..., runtimes.Run]
    file: str | None = None
    """What it runs. None means the Keras network itself."""
    explains: bool = False
    drafts: bool = True
    """Whether Pillow is told to decode a JPEG at reduced scale, which few scripts do."""

    def scores_file(self, source: Source) -> Path:
        """Those that run the Keras network share its scores."""
        runs = f"{self.file}.{self.runtime.__name__}" if self.file else "keras"
        return source.kept(f"{runs}{'' if self.drafts else '.plain'}.scores.npz")

    def load(self, source: Source, threads: int) -> Answerer:
        arguments: Any = (source.kept(self.file), threads) if self.file else (source.network,)
        run, size = self.runtime(*arguments), (source.side, source.side)

        def answer(photo: Path) -> Answer:
            with Image.open(photo) as image:
                if self.drafts:
                    image.draft("RGB", size)
                resampling = Image.Resampling.BILINEAR if self.drafts else None
                rgb = image if image.mode == "RGB" else image.convert("RGB")
                batch = np.asarray(rgb.resize(size, resampling), np.float32)[None]
            started = perf_counter()
            return Answer(run(batch), 1000 * (perf_counter() - started))

        return answer


Contender = Own | Peer

# The first is the reference for agreement.
PEERS = (
    Peer("LiteRT float", runtimes.litert, "float.tflite"),
    Peer("LiteRT fp16", runtimes.litert, "fp16.tflite"),
    Peer("LiteRT dynamic int8", runtimes.litert, "dynamic.tflite"),
    Peer("LiteRT dynamic int8, plain Pillow", runtimes.litert, "dynamic.tflite", drafts=False),
    Peer("LiteRT full int8", runtimes.litert, "full.tflite"),
    Peer("ONNX Runtime float", runtimes.onnx_runtime, "float.onnx"),
    Peer("ONNX Runtime int8", runtimes.onnx_runtime, "int8.onnx"),
    Peer("ONNX Runtime int8, per channel", runtimes.onnx_runtime, "channels.onnx"),
    Peer("OpenVINO float", runtimes.openvino, "float.tflite"),
    Peer("OpenVINO int8", runtimes.openvino, "int8.openvino"),
    Peer("OpenVINO int8, mixed preset", runtimes.openvino, "mixed.openvino"),
    Peer("Keras predict_on_batch", runtimes.keras_predict_on_batch),
    Peer("Keras predict", runtimes.keras_predict),
    Peer("Keras GradientTape Grad-CAM", runtimes.keras_gradcam, explains=True),
)
