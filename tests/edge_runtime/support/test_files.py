import errno
import os

import pytest

from edge_runtime.support.files import replacing, write_atomically


def test_a_failed_write_names_the_file_and_keeps_the_old_one(tmp_path):
    (path := tmp_path / "model.tflite").write_text("old")
    with pytest.raises(OSError, match=r"model\.tflite"), replacing(path) as scratch:
        scratch.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(path.name, "old")]


def test_a_link_stays_a_link_and_a_private_file_private(tmp_path):
    (tmp_path / "real.csv").touch(0o600)
    (link := tmp_path / "link.csv").symlink_to("real.csv")
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert (link.read_bytes(), link.stat().st_mode & 0o777) == (b"new", 0o600)


def test_a_pipe_or_device_is_never_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(OSError, match="not an ordinary file"):
        write_atomically(pipe, b"new")
    assert pipe.is_fifo()
