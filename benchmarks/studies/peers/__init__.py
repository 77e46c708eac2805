"""edge-derm beside the other ways to run the same weights (docs/benchmark.md)."""

import os
import sys

# ONNX Runtime and OpenVINO report their use over the network unless stopped before import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
