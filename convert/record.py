"""What a conversion measured. A released model keeps it, to be rebuilt without data."""

import json
import zipfile
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from convert.gate import Measured
from convert.quantise.calibration import Calibration
from convert.quantise.recipes import Plan, Target
from convert.safeguards import Safeguards
from edge_runtime.answers.triage import Rules, Thresholds
from edge_runtime.errors import ModelError
from edge_runtime.model_file.self_test import SelfTest
from edge_runtime.support.files import replacing, write_atomically

RECORDS_FOLDER = Path(__file__).parent / "released"
RECORDED_TARGETS: tuple[Target, ...] = ("int8", "integer")
"""The other forms are rebuilt from the record of int8."""


@dataclass(frozen=True)
class Record:
    calibration: Calibration | None
    plans: dict[Target, Plan]
    drift: list[float]
    measured: Measured | None
    float_outputs: SelfTest
    outputs: SelfTest
    safeguards: Safeguards | None = None

    def save(self, path: Path) -> None:
        """As JSON, with the calibration's arrays in a file beside it."""
        fields = asdict(self)
        arrays = fields.pop("calibration") | {"probes": fields["safeguards"].pop("probes")}
        with replacing(path.with_suffix(".npz")) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, **arrays)
        write_atomically(path, json.dumps(fields).encode() + b"\n")

    @classmethod
    def load(cls, path: Path) -> "Record":
        try:
            fields = json.loads(path.read_bytes())
            with np.load(path.with_suffix(".npz")) as stored:
                arrays = dict(stored)
            stated = fields.pop("safeguards")
            stated["thresholds"] = Thresholds(**stated["thresholds"])
            stated["close_ups"] = Rules.from_json(stated.get("close_ups"))
            safeguards = Safeguards(**stated, probes=arrays.pop("probes"))
            calibration = Calibration(str(arrays.pop("graph_digest")), **arrays)
            tests = {name: SelfTest(**fields[name]) for name in ("float_outputs", "outputs")}
            return cls(calibration, **fields | tests, safeguards=safeguards)
        except (EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            raise ModelError(f"{path}: the conversion record is damaged; give --data") from error


def record_path(model: str, target: Target = "int8") -> Path:
    return RECORDS_FOLDER / f"{model}-{target if target in RECORDED_TARGETS else 'int8'}.json"
