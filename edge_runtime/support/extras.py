"""The optional parts of the install, and how to get one that is missing."""

from importlib.util import find_spec

from edge_runtime.errors import EdgeDermError

_MODULES = {
    "explain": ("shap",),
    "jax": ("jax",),
    "kiosk": (
        *("argon2", "fastapi", "fastapi_swagger", "fhirclient", "httpx2"),
        *("jinja2", "oauthlib", "pydicom", "python_multipart", "uvicorn"),
    ),
    "onnx": ("onnx", "onnxruntime"),
    "peers": ("nncf", "onnxruntime", "openvino", "tf2onnx"),
    "train": ("tensorflow", "keras_hub", "ai_edge_quantizer"),
}


def has_extra(extra: str) -> bool:
    return all(map(find_spec, _MODULES[extra]))


def how_to_install(extra: str) -> str:
    return f'in the edge-derm folder, run: pip install ".[{extra}]"'


def require_extra(extra: str, purpose: str) -> None:
    if not has_extra(extra):
        python = " and Python 3.11 or later" if extra == "train" else ""
        raise EdgeDermError(f"{purpose} needs the `{extra}` extra{python}; {how_to_install(extra)}")
