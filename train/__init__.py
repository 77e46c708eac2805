"""Data splits, the networks, fitting and evaluation."""

import os
import platform

# TensorFlow reads these once, on import.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
if platform.machine() == "x86_64":  # Left alone, TensorFlow takes oneDNN only on the newest ones.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
os.environ["KERAS_BACKEND"] = "tensorflow"
