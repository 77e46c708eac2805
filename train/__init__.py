"""Data splits, the networks, fitting and evaluation."""

import os

# TensorFlow reads these once, on import.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["KERAS_BACKEND"] = "tensorflow"
