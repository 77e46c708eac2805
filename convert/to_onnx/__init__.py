"""From a finished float model file to ONNX, for Jetson."""
