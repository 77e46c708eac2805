"""The files of the site, by their paths."""

import base64
import hashlib
import json
from pathlib import Path
from typing import Any

import edge_runtime
from convert.web.icon import icon_png
from convert.web.litert import litert_files
from edge_runtime.answers.patient import AGES, WARNING_SIGNS
from edge_runtime.answers.refusal import ADVICE
from edge_runtime.diagnoses import DIAGNOSES, NOTICE
from edge_runtime.model_file import ModelInfo
from edge_runtime.photo.budget import MAX_MEGAPIXELS

_APP = Path(__file__).with_name("app")
_COMPONENTS = Path(edge_runtime.__file__).with_name("web")
_SERVICE_WORKER = "service-worker.js"
_ICON_SIDES = (192, 512)


def site_files(model: Path, info: ModelInfo) -> dict[str, bytes]:
    constants: dict[str, Any]
    constants = {"ADVICE": ADVICE, "DIAGNOSES": DIAGNOSES, "MAX_MEGAPIXELS": MAX_MEGAPIXELS}
    constants |= {"AGES": AGES, "WARNING_SIGNS": WARNING_SIGNS}
    files = {
        **_sources(_APP),
        **{f"shared/{name}": content for name, content in _sources(_COMPONENTS).items()},
        **{f"litert/{name}": content for name, content in litert_files().items()},
        **{f"icon-{side}.png": icon_png(side) for side in _ICON_SIDES},
        "constants.js": _declarations("export const", constants),
        "manifest.json": json.dumps(_manifest(info), indent=2).encode(),
        "model.tflite": model.read_bytes(),
    }
    # Browsers look for a new version by comparing this one file, so it lists all the others.
    service_worker = files.pop(_SERVICE_WORKER)
    listed = {name: {"sha256": _digest(file), "bytes": len(file)} for name, file in files.items()}
    version = hashlib.sha256(json.dumps(listed).encode() + service_worker).hexdigest()[:16]
    listing = {"VERSION": version, "FILES": listed, "PAGE_TEXT": files["index.html"].decode()}
    return files | {_SERVICE_WORKER: _declarations("const", listing) + b"\n" + service_worker}


def _sources(folder: Path) -> dict[str, bytes]:
    paths = (path for path in sorted(folder.iterdir()) if path.suffix in (".css", ".html", ".js"))
    return {path.name: path.read_bytes() for path in paths}


def _declarations(keyword: str, values: dict[str, Any]) -> bytes:
    lines = (f"{keyword} {name} = {json.dumps(values[name], indent=2)};\n" for name in values)
    return "".join(("// Written by `edge-derm convert --format web`.\n", *lines)).encode()


def _digest(content: bytes) -> str:
    return base64.b64encode(hashlib.sha256(content).digest()).decode()


def _manifest(info: ModelInfo) -> dict[str, Any]:
    return {
        "name": f"edge-derm ({info.name})",
        "short_name": "edge-derm",
        "description": f"Classifies photos of skin lesions. {NOTICE}",
        "start_url": ".",
        "display": "standalone",
        "theme_color": "#0b5a73",
        "background_color": "#f2f5f7",
        "icons": [
            {"src": f"icon-{side}.png", "sizes": f"{side}x{side}", "purpose": purpose}
            for side in _ICON_SIDES
            for purpose in ("any", "maskable")
        ],
    }
