"""From a checkpoint to a quantised, checked model file."""

import train  # noqa: F401  (sets up TensorFlow's environment before anything imports it)
