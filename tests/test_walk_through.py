"""docs/own-photos.md, command by command."""

import csv
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from edge_runtime import Classifier

WORDS = {"nv": "Compound naevus", "bkl": "Seborrhoeic keratosis", "mel": "Malignant melanoma"}
SHORTER = {"train": ["--epochs", 1], "benchmark": ["--seconds", 0.02, "--threads", 1]}


@pytest.mark.skipif(sys.version_info < (3, 11), reason="training needs Python 3.11")
def test_every_command_of_the_walk_through_works(edge_derm, classifier, synthetic_data, tmp_path):
    (clinic := tmp_path / "clinic").mkdir()
    rows = ["Image Name,Clinical Diagnosis,patient_id"]
    for label, words in (WORDS | {"df": "Dermatofibroma"}).items():
        photos = sorted(synthetic_data.glob(f"images/*_{label}_*_0.jpg"))
        for photo in photos[: 1 if label == "df" else None]:
            shutil.copy(photo, clinic)
            rows.append(f"{photo.name},{words},{photo.stem}")
    (clinic / "sheet.csv").write_text("\n".join(rows))

    page = (Path(__file__).parents[1] / "docs/own-photos.md").read_text()
    said = []
    for line in re.findall(r"^edge-derm (.*)", page, re.MULTILINE):
        command = shlex.split(line)
        done = edge_derm(*command, *SHORTER.get(command[0], ()), cwd=tmp_path)
        assert done.status == 0, line + done.err
        said.append(done.out)
    assert len(said) == 8 and said[3].startswith("31 images of 31 lesions")

    tested = [
        row["image"]
        for path in tmp_path.glob("runs/folds/fold-*/split.csv")
        for row in csv.DictReader(path.read_text().splitlines())
        if row["part"] == "test"
    ]
    assert sorted(tested) == sorted(photo.name for photo in clinic.glob("*.jpg"))

    tuned = Classifier(tmp_path / "clinic-int8.tflite")
    assert (tuned.info.labels, tuned.info.malignant) == (
        classifier.info.labels,
        classifier.info.malignant,
    )
    assert tuned.info.photo_types == classifier.info.photo_types
    for photo in synthetic_data.glob("images/*_bcc_*_0.jpg"):
        before, after = (model.predict(photo).scores["bcc"] for model in (classifier, tuned))
        assert after == pytest.approx(before, abs=0.25)
