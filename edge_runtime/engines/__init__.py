"""Where a model runs: LiteRT, its accelerators and delegates, and ONNX Runtime."""
