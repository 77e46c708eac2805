"""The scaling benchmark's inputs, what it led to, and the estimates."""

import gc
import sys

import numpy as np
import pytest
from PIL import Image

from benchmarks.studies import scaling_inputs as inputs
from benchmarks.studies.estimates import BOARDS
from edge_runtime.datasets import read_dataset
from edge_runtime.datasets.identity import image_key
from edge_runtime.photo import prepare


@pytest.mark.parametrize("name", inputs.FORMATS)
def test_each_format_holds_the_photo(example, tmp_path, name):
    written = prepare(inputs.in_format(example, name, 0.1, tmp_path), 32)
    grey, expected = (
        np.asarray(Image.fromarray(p).convert("L"), int) for p in (written, prepare(example, 32))
    )
    assert np.abs(grey - expected).mean() < 3


@pytest.mark.parametrize(("layout", "lesions"), [("with a table", 150), ("in class folders", 200)])
def test_a_generated_data_set_is_read_whole(example, tmp_path, layout, lesions):
    inputs.LAYOUTS[layout](example, 200, tmp_path)
    dataset = read_dataset(tmp_path)
    assert (len(dataset.samples), len(dataset.labels), dataset.problems) == (200, 8, ())
    assert len({sample.lesion for sample in dataset.samples}) == lesions
    assert all(sample.key == image_key(sample.path) for sample in dataset.samples)
    assert gc.isenabled()


def test_the_benchmarks_run_from_the_command_line(edge_derm, example, tmp_path):
    def run(*arguments):
        done = edge_derm("-m", "benchmarks", *arguments, program=sys.executable)
        assert done.status == 0, done.err
        return [line.split() for line in done.out.splitlines() if line]

    options = ("--photos", example.parent, "--keep", tmp_path, "--scale", 0.001)
    assert [row[0] for row in run("scaling", "--part", "data", *options)] == ["read", *["100"] * 4]
    *rows, false_webp, kiosk = run(
        "memory", "--model", "lite", "--photo", example, "--keep", tmp_path, "--scale", 0.002
    )
    assert ({row[-3] for row in rows[1:]}, false_webp[-3]) == ({"3"}, "0")
    assert " ".join(kiosk[7:11]) == "took 27 of 30"
    # The paper that defines MobileNetV3-Large gives 219 million, with a head of 1,000 classes.
    assert float(run("estimates", "lite-int8")[1][1]) == pytest.approx(0.219, abs=0.012)


def test_an_estimate_spans_the_published_rates():
    assert BOARDS["Raspberry Pi 4"].milliseconds(5.69) == pytest.approx((240, 1039.3), abs=0.1)
    assert BOARDS["Orin Nano Super, TensorRT"].milliseconds(0.2) == (None, 4.91)
