import errno

import pytest

from edge_runtime.files import replacing


def test_a_failed_write_names_the_file_and_keeps_the_old_one(tmp_path):
    (path := tmp_path / "model.tflite").write_text("old")
    with pytest.raises(OSError, match=r"model\.tflite"), replacing(path) as scratch:
        scratch.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(path.name, "old")]
