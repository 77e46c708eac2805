"""The device runtime: classify a photo of a skin lesion with a TFLite model, without TensorFlow.

Research software, not a medical device.
"""

from edge_runtime.answers.patient import Patient
from edge_runtime.answers.prediction import Prediction, Timing
from edge_runtime.classifier import Classifier
from edge_runtime.errors import EdgeDermError, ModelError, PhotoError
from edge_runtime.photo.sources import NamedPhoto

__version__ = "0.6.0"
__all__ = [
    "Classifier",
    "EdgeDermError",
    "ModelError",
    "NamedPhoto",
    "Patient",
    "PhotoError",
    "Prediction",
    "Timing",
]
