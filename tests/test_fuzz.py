"""A short run of benchmarks/fuzz.py."""

import collections
import ctypes
import faulthandler
import itertools

import pytest

from benchmarks import fuzz


@pytest.mark.parametrize(("kind", "count"), [("navmeshes", 1000), ("scenes", 80), ("episodes", 300)])
def test_mutated_files_work_or_are_refused_in_one_line(tmp_path, kind, count):
    samples = fuzz.KINDS[kind](tmp_path)
    outcomes = collections.Counter(fuzz.try_mutant(samples, 100, number) for number in range(count))
    assert min(outcomes[fuzz.WORKED], outcomes[fuzz.REFUSED]) > count / 20


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_fuzzer_notices_a_crash_a_hang_and_a_glut_of_memory(tmp_path, monkeypatch):
    def crash():
        faulthandler.disable()
        ctypes.string_at(0)

    def samples(folder):
        faults = [crash, lambda: any(itertools.repeat(False)), lambda: bytearray(2 * fuzz.MAX_BYTES), lambda: None]
        return [sample(folder / str(number), fault) for number, fault in enumerate(faults)]

    def sample(path, fault):
        path.write_text("sound")
        return fuzz.sample(path, [lambda *_: b"bad"], lambda *_: path.read_text() == "bad" and fault())

    monkeypatch.setattr(fuzz, "MAX_SECONDS", 0.2)
    monkeypatch.setitem(fuzz.KINDS, "faulty", samples)
    assert fuzz.fuzz("faulty", 4, 0, tmp_path, None) == 3
