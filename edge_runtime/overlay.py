"""Draw Grad-CAM over a photo."""

from PIL import Image

from edge_runtime.answers.prediction import Prediction
from edge_runtime.explanation import from_maps
from edge_runtime.figure import draw_figure
from edge_runtime.photo import PhotoSource


def draw_gradcam(
    photo: PhotoSource, prediction: Prediction, label: str | None = None
) -> Image.Image:
    """The upright photo under the heat for `label`, or the top class, with a legend."""
    return draw_figure(photo, prediction, from_maps(prediction, label))
