"""Files of an earlier release, as they are in the repository's history."""

import subprocess
from pathlib import Path

import pytest

from edge_runtime import Classifier

RELEASE = "0d2ef9f"


def test_a_format_2_model_file_gives_its_old_answer(example, tmp_path):
    command = ["git", "show", f"{RELEASE}:edge_runtime/models/lite-int8.tflite"]
    try:
        content = subprocess.check_output(command, cwd=Path(__file__).parent)
    except (FileNotFoundError, subprocess.CalledProcessError):
        pytest.skip("needs git and the repository's history")
    (path := tmp_path / "old.tflite").write_bytes(content)
    old = Classifier(path)
    assert (old.info.framing, old.info.photo_types) == ("whole", ("dermoscopy",))
    answer = old.predict(example)
    assert (answer.triage, answer.candidates, len(answer.scores)) == ("routine", ("nv",), 7)
    assert (answer.scores["nv"], answer.scores["mel"]) == pytest.approx((0.922, 0.047), abs=0.01)
