"""Lay out an explanation as one picture."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from edge_runtime.answers.prediction import Prediction
from edge_runtime.diagnoses import DIAGNOSES, NOTICE
from edge_runtime.explanation import Explanation
from edge_runtime.explanation.colours import HEAT, SIGNED, coloured, under_heat, under_values
from edge_runtime.photo import PhotoSource, read_upright

LONGEST_SIDE = 600
_MIN_WIDTH = 420
_CAPTION_HEIGHT = 72
_MARGIN, _LINE, _GAP = 12, 28, 8
_RAMP_WIDTH = 130
_MOST_LABELS = 8
_STRONG, _FAINT = (33, 105, 140), (190, 198, 204)


def draw_figure(
    photo: PhotoSource, prediction: Prediction, explanation: Explanation
) -> Image.Image:
    """Grad-CAM alone, or with SHAP the photo, the differential and each map. Branches go below."""
    upright, label = read_upright(photo, LONGEST_SIDE), explanation.label
    maps, rows = [], []
    if explanation.gradcam is not None:
        method = "Grad-CAM" if explanation.gradcam.any() else "No Grad-CAM map"
        title = f"{method} for {label} ({prediction.scores[label]:.0%})"
        second = _agreement(explanation) if explanation.shap else NOTICE
        panel = _captioned(under_heat(upright, explanation.gradcam), title, second)
        maps.append(_with_ramp(panel, HEAT, "less", "evidence", "more"))
    if shap := explanation.shap:
        title = f"SHAP for {label}"
        second = f"From {shap.base:.0%} all blurred to {shap.probability:.0%}."
        panel = _captioned(under_values(upright, shap.values), title, second)
        maps.append(_with_ramp(panel, SIGNED, "against", "", "for"))
        plain = _captioned(upright, "The photo", NOTICE)
        rows.append(_joined([plain, _differential(prediction, plain.size)], across=True))
    rows.append(_joined(maps, across=True))
    if explanation.branches:
        rows.append(_branches(upright, explanation, rows[0].width))
    return _joined(rows, across=False)


def _agreement(explanation: Explanation) -> str:
    value = explanation.agreement
    return "A map is flat." if value is None else f"Correlation with SHAP: {value:.2f}"


def _differential(prediction: Prediction, size: tuple[int, int]) -> Image.Image:
    shown, risk = prediction.differential[:_MOST_LABELS], prediction.malignant_probability
    width, step = size[0], 44
    panel = Image.new("RGB", (width, max(size[1], 120 + step * len(shown))), "white")
    draw, left, right = ImageDraw.Draw(panel), 2 * _MARGIN, width - 2 * _MARGIN
    draw.text((left, _MARGIN), f"Triage: {prediction.triage}", "black", _font(24))
    if risk is not None:
        draw.text((left, 46), f"Probability of malignancy {risk:.1%}", "black", _font(16))
    for index, (label, probability) in enumerate(shown):
        top, is_candidate = 84 + step * index, label in (prediction.candidates or ())
        name = f"{label}: {DIAGNOSES[label]}" if label in DIAGNOSES else label
        draw.text((left, top), name, "black" if is_candidate else "dimgray", _font(14))
        draw.text((right, top), f"{probability:.1%}", "black", _font(14), "ra")
        end = left + probability * (right - left)
        draw.rectangle((left, top + 20, right, top + 30), "whitesmoke")
        draw.rectangle((left, top + 20, end, top + 30), _STRONG if is_candidate else _FAINT)
    note = "Dark bars: the diagnoses to consider."
    draw.text((left, 88 + step * len(shown)), note, "dimgray", _font(14))
    return panel


def _branches(upright: Image.Image, explanation: Explanation, width: int) -> Image.Image:
    """All on one scale, so that a weak branch looks weak."""
    branches = explanation.branches
    column = (width - _GAP * (len(branches) - 1)) // len(branches)
    small = upright.copy()
    small.thumbnail((column, column))
    hottest = max(float(branch.max()) for branch in branches.values())
    panels = [
        _captioned(
            under_heat(small, branch, hottest),
            f"Branch: {name}",
            f"{branch.mean():+.2f} to the logit",
            column,
        )
        for name, branch in branches.items()
    ]
    return _joined(panels, across=True)


def _captioned(image: Image.Image, first: str, second: str, least: int = _MIN_WIDTH) -> Image.Image:
    width, top = max(image.width, least), image.height + _MARGIN
    panel = Image.new("RGB", (width, image.height + _CAPTION_HEIGHT), "white")
    panel.paste(image, ((width - image.width) // 2, 0))
    draw = ImageDraw.Draw(panel)
    draw.text((_MARGIN, top), first, "black", _font(14))
    draw.text((_MARGIN, top + _LINE), second, "dimgray", _font(14))
    return panel


def _with_ramp(panel: Image.Image, palette: NDArray[np.uint8], *words: str) -> Image.Image:
    right, top = panel.width - _MARGIN, panel.height - _CAPTION_HEIGHT + _MARGIN
    left, draw = right - _RAMP_WIDTH, ImageDraw.Draw(panel)
    ramp = Image.fromarray(np.arange(256, dtype=np.uint8)[None]).resize((_RAMP_WIDTH, 16))
    panel.paste(coloured(ramp, palette), (left, top + 2))
    places = (
        (left, "black", "la"),
        ((left + right) // 2 - 3, "dimgray", "ma"),
        (right, "black", "ra"),
    )
    for word, (x, colour, anchor) in zip(words, places, strict=True):
        draw.text((x, top + _LINE), word, colour, _font(14), anchor)
    return panel


def _joined(panels: list[Image.Image], *, across: bool) -> Image.Image:
    if len(panels) == 1:
        return panels[0]
    along = 0 if across else 1
    size = [max(panel.size[axis] for panel in panels) for axis in (0, 1)]
    size[along] = sum(panel.size[along] + _GAP for panel in panels) - _GAP
    whole, corner = Image.new("RGB", (size[0], size[1]), "white"), [0, 0]
    for panel in panels:
        whole.paste(panel, (corner[0], corner[1]))
        corner[along] += panel.size[along] + _GAP
    return whole


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
