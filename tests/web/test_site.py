"""Writing the site."""

import os
import subprocess
import sys

import pytest

from convert.web import folder, litert, write_site
from convert.web.folder import write_folder
from edge_runtime.errors import EdgeDermError, ModelError
from edge_runtime.model_file.store import find_model

OLD = {"index.html": b"old", "gone/old.js": b"old"}
NEW = {"index.html": b"new", "litert/new.js": b"new"}


def contents(root):
    files = (path for path in root.rglob("*") if path.is_file())
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in files}


def test_the_command_needs_no_node_and_no_tensorflow_and_repeats_itself(tmp_path):
    script = (
        "import sys; sys.modules['tensorflow'] = sys.modules['keras'] = None\n"
        "from edge_runtime.cli.app import main; main(['convert', '--format', 'web'])"
    )
    without_programs = os.environ | {"PATH": ""}
    said = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=without_programs, text=True
    )
    assert [path.name for path in tmp_path.iterdir()] == ["plus-int8-web"]
    assert "http.server 8224 --bind 127.0.0.1 --directory plus-int8-web" in said
    written = contents(tmp_path / "plus-int8-web")
    assert written["model.tflite"] == find_model("plus").read_bytes()
    write_site("plus", tmp_path / "again")
    assert written == contents(tmp_path / "again/plus-int8-web")


def test_an_earlier_site_is_replaced_whole(tmp_path):
    write_folder(tmp_path / "site", OLD)
    write_folder(tmp_path / "site", NEW)
    found = contents(tmp_path)
    assert found.pop("site/edge-derm.sha256")
    assert found == {f"site/{name}": content for name, content in NEW.items()}


@pytest.mark.parametrize("name", ["notes.txt", "index.html", "gone/.mine"])
def test_a_file_that_the_user_added_or_changed_is_never_lost(tmp_path, name):
    write_folder(tmp_path / "site", OLD)
    (tmp_path / "site" / name).write_bytes(b"mine")
    before = contents(tmp_path)
    with pytest.raises(EdgeDermError, match=f"not replaced, since {name.split('/')[-1]} is not"):
        write_folder(tmp_path / "site", NEW)
    assert contents(tmp_path) == before


def test_a_file_in_the_folders_place_is_kept(tmp_path):
    (tmp_path / "site").write_bytes(b"mine")
    with pytest.raises(EdgeDermError, match="not replaced"):
        write_folder(tmp_path / "site", NEW)
    assert contents(tmp_path) == {"site": b"mine"}


def test_a_full_disk_leaves_the_earlier_site(tmp_path, monkeypatch):
    write_folder(tmp_path / "site", OLD)
    before = contents(tmp_path)
    write = folder.write_atomically

    def fill_up(path, content):
        write(path, content)
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(folder, "write_atomically", fill_up)
    with pytest.raises(OSError, match="No space"):
        write_folder(tmp_path / "site", NEW)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "length", "message"),
    [("cut.tflite", 5000, "cut short"), ("lite.onnx", None, r"needs a \.tflite file")],
)
def test_a_wrong_model_writes_nothing(tmp_path, name, length, message):
    (tmp_path / name).write_bytes(find_model("lite").read_bytes()[:length])
    with pytest.raises(ModelError, match=message):
        write_site(str(tmp_path / name), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_damaged_runtime_is_refused(tmp_path, monkeypatch):
    (tmp_path / "cut.tar.xz").write_bytes(litert.ARCHIVE.read_bytes()[:-1])
    monkeypatch.setattr(litert, "ARCHIVE", tmp_path / "cut.tar.xz")
    with pytest.raises(EdgeDermError, match="damaged"):
        litert.litert_files()
