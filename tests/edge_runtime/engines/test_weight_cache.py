import json
import zipfile
import zlib

import pytest
from ai_edge_litert.interpreter import Interpreter

from edge_runtime import Classifier
from edge_runtime.engines import hardware, runtimes


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The cache's folder, with `lite` counted as a large model."""
    monkeypatch.setenv("EDGE_DERM_HOME", str(tmp_path / "store"))
    monkeypatch.setattr(runtimes, "_CACHED_FROM_BYTES", 0)
    return tmp_path / "store/packed"


def test_a_second_start_reuses_the_packed_weights(classifier, example, folder):
    assert Classifier("lite").predict(example) == classifier.predict(example)
    (packed,) = folder.iterdir()
    written = packed.stat()
    assert written.st_size > classifier.path.stat().st_size / 2
    second = Classifier("lite")
    assert list(second.predict_many([example] * 3)) == [classifier.predict(example)] * 3
    assert [path.stat().st_mtime_ns for path in folder.iterdir()] == [written.st_mtime_ns]


@pytest.mark.parametrize("kept", [0, 0.5, 1])
def test_a_cut_or_changed_cache_is_made_again(classifier, example, folder, kept):
    Classifier("lite")
    (packed,) = folder.iterdir()
    damaged = bytearray(packed.read_bytes())
    damaged[len(damaged) // 2] ^= 0x40
    packed.write_bytes(damaged := damaged[: int(kept * len(damaged))])
    assert Classifier("lite").predict(example) == classifier.predict(example)
    (packed,) = folder.iterdir()
    assert packed.read_bytes() != damaged


def test_new_weights_under_an_old_name_get_their_own_cache(classifier, example, folder, tmp_path):
    (path := tmp_path / "m.tflite").write_bytes(classifier.path.read_bytes())
    old = Classifier(path).predict(example).probabilities
    with zipfile.ZipFile(path) as archive:
        fields = json.loads(archive.read("edge-derm.json"))
    graph = bytearray(path.read_bytes()[: fields["graph_bytes"]])
    interpreter = Interpreter(model_content=bytes(graph))
    *_, last = (t for t in interpreter.get_tensor_details() if [*t["shape"]] == [960, 1, 1, 160])
    start = graph.index(interpreter.get_tensor(last["index"]).tobytes())
    graph[start : start + 800] = bytes(800)
    (other := tmp_path / "new").write_bytes(graph)
    with zipfile.ZipFile(other, "a") as archive:
        archive.writestr("edge-derm.json", json.dumps(fields | {"graph_crc32": zlib.crc32(graph)}))
    other.replace(path)
    new = Classifier(path).predict(example).probabilities
    assert old != new == Classifier(path, cache=False).predict(example).probabilities


def test_each_processor_has_its_own_cache_and_old_ones_go(folder, monkeypatch):
    for number in range(6):
        monkeypatch.setattr(hardware, "processor", lambda number=number: [number])
        Classifier("lite")
        assert len(list(folder.iterdir())) == min(number + 1, 4)


def test_a_store_that_cannot_be_written_costs_only_time(classifier, example, folder):
    folder.parent.write_text("a file where the store should be")
    assert Classifier("lite").predict(example) == classifier.predict(example)
