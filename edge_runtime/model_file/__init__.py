"""The model file: a TFLite or ONNX graph with its metadata appended (docs/model-file.md)."""

from __future__ import annotations

import json
import zipfile
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from edge_runtime.answers.patient import Terms
from edge_runtime.answers.prior import Prior
from edge_runtime.answers.refusal import Check
from edge_runtime.answers.triage import PhotoType, Rules, Thresholds
from edge_runtime.errors import ModelError
from edge_runtime.model_file import onnx_metadata
from edge_runtime.model_file.self_test import SelfTest
from edge_runtime.photo.framing import Framing

if TYPE_CHECKING:
    from edge_runtime.datasets import Split

FORMAT_VERSION = 3
# Format 2 added the checks, and 3 framing and close-ups. A reader that skipped them could call a
# wall routine, or judge a close-up by dermoscopy's thresholds.
_READABLE_VERSIONS = (1, 2, 3)
_INFO_MEMBER = "edge-derm.json"
_SPLIT_MEMBER = "split.json"
_MAX_MEMBER_BYTES = 50_000_000
_CHUNK_BYTES = 1 << 18
_MOST_TERM = 20


@dataclass(frozen=True)
class ModelInfo:
    name: str
    quantisation: str
    labels: tuple[str, ...]
    malignant: tuple[str, ...]
    input_size: int
    thresholds: Thresholds
    measured: dict[str, float] | None
    """Scores on the validation part, or None for a form that was never scored."""
    trained_on: str
    trained_from: dict[str, str]
    licence: str
    self_test: SelfTest
    plan: dict[str, str] = field(default_factory=dict)
    """The arithmetic of each block."""
    checks: tuple[Check, ...] = ()
    min_side: int = 0
    candidate_floors: dict[str, float] = field(default_factory=dict)
    """The probability from which each label is in the conformal set."""
    branches: tuple[str, ...] = ()
    maps_from_companion: bool = False
    """FM3 and FM4: the file's own class maps are not maps of the photo."""
    has_maps: bool = True
    """False for a model from elsewhere that does not end in map, average and dense layer."""
    framing: Framing = "whole"
    photo_types: tuple[PhotoType, ...] = ("dermoscopy",)
    """What it answers. `thresholds` and `candidate_floors` are those of the first."""
    close_ups: Rules | None = None
    """For a model of both types, whose graph gives one more measure: above 0 for a close-up."""
    prior: Prior | None = None
    """From `calibrate`. It applies to the graph's probabilities, before any threshold."""
    context: dict[PhotoType, Terms] = field(default_factory=dict)
    close_up_weight: float = 1
    """How much a close-up counts beside a dermoscopic photo of the same lesion."""

    def rules_for(self, photo_type: PhotoType) -> Rules:
        if photo_type == "close_up" and self.close_ups:
            return self.close_ups
        return Rules(self.thresholds, self.candidate_floors)


def write_model(path: Path, graph: bytes, info: ModelInfo, split: Split | None) -> None:
    """Write in place; callers give a scratch path, and publish the file once it is checked."""
    path.write_bytes(graph)
    header = {
        "format_version": FORMAT_VERSION,
        "graph_bytes": len(graph),
        "graph_crc32": zlib.crc32(graph),
    }
    members = {_INFO_MEMBER: json.dumps(header | asdict(info))}
    members |= {_SPLIT_MEMBER: split.to_json()} if split else {}
    if file_format(path) == "onnx":
        with path.open("ab") as file:
            file.writelines(onnx_metadata.entry(name, text) for name, text in members.items())
        return
    with zipfile.ZipFile(path, "a") as archive:
        for name, text in members.items():
            # A ZipInfo carries a fixed date, so that equal models give equal files.
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)


def read_info(path: Path) -> ModelInfo:
    """The file's metadata, once the graph has been checked against its checksum."""
    try:
        fields = json.loads(_read_member(path, _INFO_MEMBER))
        version = fields["format_version"]
        if version not in _READABLE_VERSIONS:
            raise ModelError(f"{path}: model format {version} needs a newer edge-derm")
        if crc32(path, fields["graph_bytes"]) != fields["graph_crc32"]:
            raise ModelError(f"{path}: the model file is damaged (its checksum does not match)")
        return _parse(fields)
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{path}: the model's metadata is damaged ({error!r})") from error


def read_graph(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(json.loads(_read_member(path, _INFO_MEMBER))["graph_bytes"])


def graph_identity(path: Path) -> bytes:
    """Differs between graphs, since the metadata holds the graph's checksum and outputs."""
    return _read_member(path, _INFO_MEMBER)


def read_split(path: Path) -> Split:
    from edge_runtime.datasets import Split  # Kept off the start-up path of `infer`.

    return Split.from_json(_read_member(path, _SPLIT_MEMBER))


def _parse(fields: dict[str, Any]) -> ModelInfo:
    known = {name: fields[name] for name in ModelInfo.__dataclass_fields__ if name in fields}
    known["labels"], known["malignant"] = tuple(known["labels"]), tuple(known["malignant"])
    known["thresholds"] = Thresholds(**known["thresholds"])
    known["checks"] = tuple(Check(**check) for check in known.get("checks", ()))
    known["branches"] = tuple(known.get("branches", ()))
    known["photo_types"] = tuple(known.get("photo_types", ModelInfo.photo_types))
    known["close_ups"] = Rules.from_json(known.get("close_ups"))
    if prior := known.get("prior"):
        known["prior"] = Prior(**prior)
        if len(prior["weights"]) != len(known["labels"]):
            raise ValueError("the prior needs a weight for each label")
    for row in (row for terms in known.get("context", {}).values() for row in terms.values()):
        if len(row) != len(known["labels"]) or not all(abs(term) < _MOST_TERM for term in row):
            raise ValueError("the context needs a modest term for each label")
    if not 0 <= known.get("close_up_weight", 1) <= 1:
        raise ValueError("close_up_weight must be from 0 to 1")
    if known.get("framing", "whole") not in get_args(Framing):
        raise ValueError("an unknown framing")
    if len(known["photo_types"]) != 1 + bool(known["close_ups"]):
        raise ValueError("each photo type needs its thresholds")
    known["self_test"] = SelfTest(**known["self_test"])
    if not set(known["malignant"]) <= set(known["labels"]):
        raise ValueError("a malignant label is not among the labels")
    return ModelInfo(**known)


def file_format(path: Path) -> Literal["tflite", "onnx"]:
    """Known by content, since a file is checked before it takes its name."""
    try:
        with path.open("rb") as file:
            head = file.read(8)
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}") from error
    if head[4:] == b"TFL3":
        return "tflite"
    if head.startswith(onnx_metadata.FIRST_BYTE):
        return "onnx"
    raise ModelError(f"{path}: not a TFLite or ONNX model file")


def _read_member(path: Path, member: str) -> bytes:
    in_onnx = file_format(path) == "onnx"
    try:
        if in_onnx:
            with path.open("rb") as file:
                return onnx_metadata.read_entries(file, _MAX_MEMBER_BYTES)[member]
        with zipfile.ZipFile(path) as archive, archive.open(member) as content:
            return content.read(_MAX_MEMBER_BYTES)
    except Exception as error:  # A damaged archive can raise any of half a dozen types.
        if member == _SPLIT_MEMBER:
            cause = "no list of its training images; the file is a companion, or damaged"
            raise ModelError(f"{path}: {cause}") from error
        raise ModelError(
            f"{path}: no edge-derm metadata; the file is cut short or damaged, "
            "or was not written by `edge-derm convert`"
        ) from error


def crc32(path: Path, length: int) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(min(_CHUNK_BYTES, length - file.tell())):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
