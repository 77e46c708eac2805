"""The worst errors, with their photos and class maps embedded."""

import base64
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from PIL import Image

from edge_runtime.explanation.colours import under_heat
from edge_runtime.photo import read_upright
from train.evaluation.models import ClassMaps
from train.evaluation.page.markup import tag

MapsOf = Callable[[Path], ClassMaps]
_LONGEST_SIDE = 256


def error_card(error: dict[str, Any], class_maps: MapsOf) -> Element:
    photo = read_upright(path := Path(error["image"]), _LONGEST_SIDE)
    views = [_view(photo, "photo")]
    if "flags" in error:
        title = tag("h4", f"{error['label']} refused as {error['flags'][0]}")
        return tag("article", title, tag("small", path.name), tag("div", *views))
    probabilities, maps = error["probabilities"], class_maps(path)
    for role, label in (("called", error["top"]), ("true", error["label"])):
        if label not in probabilities:  # The model has no such class, and so no map.
            continue
        heat = maps[..., list(probabilities).index(label)]
        caption = f"{role}: {label} {probabilities[label]:.1%}"
        if heat.max() > 0:
            views.append(_view(under_heat(photo, heat), caption))
        else:
            views.append(_view(photo, f"{caption}, no map"))
    risk = error["malignant_probability"]
    about = path.name + ("" if risk is None else f", probability of malignancy {risk:.1%}")
    title = tag("h4", f"{error['label']} called {error['top']}")
    return tag("article", title, tag("small", about), tag("div", *views))


def _view(image: Image.Image, caption: str) -> Element:
    # Pixels alone: Pillow would otherwise carry a JPEG comment over from the patient's file.
    bare = Image.frombytes(image.mode, image.size, image.tobytes())
    bare.save(encoded := io.BytesIO(), "JPEG", quality=85)
    picture = tag("img", alt=caption)
    picture.set("src", f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}")
    return tag("figure", picture, tag("figcaption", caption))
