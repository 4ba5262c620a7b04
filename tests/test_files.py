import errno
import os
import subprocess

import pytest

from imagenav_gym import ImageNavError
from imagenav_gym.files import replacing, write_file


def test_a_file_is_replaced_whole_and_nothing_else_is_left(tmp_path):
    path = tmp_path / "new folder" / "résumé [1].txt"
    write_file(path, b"old")
    with replacing(path) as partial:
        partial.write_text("new")
        assert (partial.name, path.read_text()) == (path.name, "old")
    assert [(file.name, file.read_text()) for file in path.parent.iterdir()] == [(path.name, "new")]


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), ImageNavError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_write_leaves_the_old_file(tmp_path, fault, raised):
    write_file(tmp_path / "a.txt", "old")
    with pytest.raises(raised, match=r"a\.txt.*No space left|^$"), replacing(tmp_path / "a.txt") as partial:
        partial.write_text("ha")
        raise fault
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a.txt", "old")]


def test_a_link_is_written_through_and_a_folder_is_refused(tmp_path):
    (tmp_path / "link").symlink_to("real")
    write_file(tmp_path / "link", "é")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_bytes() == "é".encode()
    with pytest.raises(ImageNavError, match="is a folder"):
        write_file(tmp_path, "text")


def test_only_what_a_dead_process_left_is_cleared_away(tmp_path):
    with subprocess.Popen(["true"]) as dead:
        pass
    for process in dead.pid, os.getppid():
        (tmp_path / f".a.txt.{process}.partial").mkdir()
    write_file(tmp_path / "a.txt", "text")
    assert {file.name for file in tmp_path.iterdir()} == {"a.txt", f".a.txt.{os.getppid()}.partial"}
