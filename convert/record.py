"""What a released model's int8 conversion measured, kept to replay it without data."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from convert.ranges import Ranges
from edge_runtime.files import write_atomically
from edge_runtime.self_test import SelfTest

RECORDS_FOLDER = Path(__file__).parent / "released"


@dataclass(frozen=True)
class Record:
    ranges: Ranges | None
    drift: list[float]
    measured: dict[str, float] | None
    float_outputs: SelfTest
    outputs: SelfTest

    def save(self, path: Path) -> None:
        write_atomically(path, json.dumps(asdict(self)).encode() + b"\n")

    @classmethod
    def load(cls, path: Path) -> "Record":
        fields = json.loads(path.read_bytes())
        return cls(
            fields["ranges"] and Ranges(**fields["ranges"]),
            fields["drift"],
            fields["measured"],
            SelfTest(**fields["float_outputs"]),
            SelfTest(**fields["outputs"]),
        )


def record_path(model: str) -> Path:
    return RECORDS_FOLDER / f"{model}-int8.json"
