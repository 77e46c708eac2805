"""The ImageNet backbones: where each comes from, and that it is the one expected."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from edge_runtime.errors import ModelError

Triple = tuple[float, float, float]


@dataclass(frozen=True)
class Pretrained:
    repository: str
    revision: str
    mean: Triple = (0.485, 0.456, 0.406)
    deviation: Triple = (0.229, 0.224, 0.225)


PRETRAINED = {
    "densenet201": Pretrained(
        "timm/densenet201.tv_in1k", "8d2e0f14ef7363343a1a15d6535db01e161ab3a9"
    ),
    "resnet50": Pretrained("timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef"),
    "resnet50_tv": Pretrained("timm/resnet50.tv_in1k", "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa"),
    "resnet50v2": Pretrained("timm/resnetv2_50.a1h_in1k", "main"),
    "vit_b16": Pretrained(
        "google/vit-base-patch16-224",
        "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
        mean=(0.5, 0.5, 0.5),
        deviation=(0.5, 0.5, 0.5),
    ),
    "convnext_tiny": Pretrained(
        "timm/convnext_tiny.fb_in22k_ft_in1k", "bc48a87f119bae1b06418f5340bfa97ef75d4609"
    ),
    "mobilenet_v3_large": Pretrained(
        "timm/mobilenetv3_large_100.ra_in1k", "96f46a1c52932f27492dff66c72378eb99b443a7"
    ),
    "mobilenet_v4_small": Pretrained(
        "timm/mobilenetv4_conv_small.e2400_r224_in1k", "331fb803779522b685cf942e15f914fb6741c1eb"
    ),
    "efficientnet_lite0": Pretrained(
        "timm/efficientnet_lite0.ra_in1k", "29046ba6cc39eacfd5c7e6ffc1ae6188cfaa7609"
    ),
}
_HUB_FILES = ("config.json", "model.safetensors")
_WEIGHT_FILES = ("model.safetensors", "model.weights.h5")


def is_timm_preset(backbone: str) -> bool:
    return re.fullmatch(r"timm/\w[\w.-]*", backbone) is not None


def pretrained(backbone: str) -> Pretrained:
    return Pretrained(backbone, "main") if is_timm_preset(backbone) else PRETRAINED[backbone]


class WeightSource:
    """Finds backbones on Hugging Face or in `folder`, and checks them against `checksums`.

    A backbone with no checksum yet adds its own, which is how a checkpoint comes to pin it.
    """

    def __init__(self, folder: Path | None, checksums: dict[str, str] | None = None) -> None:
        self._folder = folder
        self.checksums = dict(checksums or {})

    def weights(self, backbone: str) -> Path:
        """The verified weight file; its configuration lies beside it."""
        repository = pretrained(backbone).repository
        preset = self._folder / repository.split("/")[1] if self._folder else _download(backbone)
        path = next((preset / name for name in _WEIGHT_FILES if (preset / name).is_file()), None)
        if path is None or not (preset / "config.json").is_file():
            raise ModelError(f"{preset}: expected {' and '.join(_HUB_FILES)} of {repository}")
        with path.open("rb") as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()
        if self.checksums.setdefault(backbone, found) != found:
            raise ModelError(
                f"{path}: not the weights that the model was trained on "
                f"(SHA-256 {found[:12]}, expected {self.checksums[backbone][:12]})"
            )
        return path


def _download(backbone: str) -> Path:
    from huggingface_hub import constants, hf_hub_download

    # Mirrors set this to decades, to mean "never", and the HTTP client overflows past 24 days.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 86_400)
    source = pretrained(backbone)
    try:
        paths = [
            hf_hub_download(source.repository, name, revision=source.revision)
            for name in _HUB_FILES
        ]
    except Exception as error:  # The client's network errors share no base class.
        raise ModelError(
            f"{source.repository}: cannot be downloaded from huggingface.co "
            f"({type(error).__name__}); with a copy on disk, give --backbones DIR"
        ) from error
    return Path(paths[0]).parent
