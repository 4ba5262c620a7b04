import importlib.util
import itertools
from pathlib import Path

import pytest

from imagenav_gym import ImageNavError
from imagenav_gym.runtime import cache_root, thread_count

SOURCE = "from imagenav_gym.runtime import kernel\n@kernel\ndef double(x):\n    return 2 * x\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    """A function that gives the kernel as a new process would have it."""
    monkeypatch.setenv("IMAGENAV_CACHE", str(tmp_path / "cache"))
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "doubling.py").write_text(SOURCE)
    return lambda: importlib.reload(importlib.import_module("doubling")).double


def test_a_damaged_kernel_is_compiled_again(tmp_path, load):
    assert (load()(2), load()(0.25)) == (4, 0.5)
    files = sorted(tmp_path.glob("cache/kernels/*/*.kernel"))
    one, other = (file.read_bytes() for file in files)
    middle = len(one) // 2
    flipped = one[:middle] + bytes([one[middle] ^ 1]) + one[middle + 1 :]
    for content, compilations in [*zip([b"", one[:middle], flipped, other], itertools.repeat(1)), (one, 0)]:
        files[0].write_bytes(content)
        double = load()
        assert (double(2), double(0.25)) == (4, 0.5)
        assert double.stats.cache_misses.total() == compilations


def test_a_kernel_runs_where_it_cannot_be_kept(tmp_path, load):
    (tmp_path / "cache").write_text("a file in the folder's place")
    assert load()(2) == 4
    assert not list(tmp_path.rglob("*.nb?"))


def test_variables_are_read_as_people_set_them(monkeypatch):
    monkeypatch.setenv("IMAGENAV_CACHE", "~/cache")
    assert cache_root() == Path.home() / "cache"
    monkeypatch.setenv("IMAGENAV_THREADS", "all")
    with pytest.raises(ImageNavError, match=r"IMAGENAV_THREADS.*'all'"):
        thread_count()
