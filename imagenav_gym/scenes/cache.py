"""Arrays that are costly to make, kept on disk by content and memory-mapped, so that processes share them.

Both bounds drop what was used longest ago. An array that is still in use stays valid after either has dropped it.
"""

import contextlib
import functools
import hashlib
import os
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from filelock import FileLock

from imagenav_gym.runtime import cache_root

DEFAULT_DISK_GB = 20.0
KEPT_ENTRIES = 128  # at most this many stay mapped when nothing uses them, each holding a file descriptor,
KEPT_BYTES = 2e9  # and at most this much

_kept: dict[Path, np.ndarray] = {}  # used longest ago first


def cached(key: tuple[object, ...], build: Callable[[], np.ndarray]) -> np.ndarray:
    """The read-only array that `build` gives.

    `key` starts with a word for the kind of array, and its repr must change whenever the array would.
    """
    name = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
    path = cache_root() / "scenes" / f"{name}.npy"
    if (array := _read(path)) is not None:
        return array
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # then writing fails too, and says why
            # One of 256 locks for each kind, never deleted: processes that start together build an entry once.
            stack.enter_context(FileLock(cache_root() / "locks" / f"{key[0]}-{name[:2]}"))
        if (array := _read(path)) is not None:
            return array
        built = build()
        try:
            _write(path, built)
            return _mapped(path)
        except OSError as error:
            warnings.warn(f"Cannot cache in {path.parent} ({error.strerror}): set $IMAGENAV_CACHE.", stacklevel=1)
            return built


def file_digest(path: Path) -> str:
    """A hash of a file's content, computed once in a process for as long as the file is unchanged."""
    status = path.stat()
    return _digest(path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@functools.lru_cache(4096)
def _digest(path: Path, *_: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _mapped(path: Path) -> np.ndarray:
    array = _kept.pop(path, None)
    if array is None:
        array = np.asarray(np.lib.format.open_memmap(path, mode="r"))
    total = array.nbytes
    for count, (other, kept) in enumerate(list(_kept.items())[::-1], start=2):
        total += kept.nbytes
        if count > KEPT_ENTRIES or total > KEPT_BYTES:
            _kept.pop(other, None)
    _kept[path] = array
    with contextlib.suppress(OSError):  # a read-only cache is still of use
        os.utime(path, ns=(time.time_ns(),) * 2)  # the file system's own clock is coarser
    return array


def _read(path: Path) -> np.ndarray | None:
    """An entry, or None if it is missing or cut short."""
    try:
        return _mapped(path)
    except (OSError, ValueError):
        return None


def _write(path: Path, array: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    _make_room(path.parent, float(os.environ.get("IMAGENAV_CACHE_GB") or DEFAULT_DISK_GB) * 1e9 - array.nbytes)
    partial = path.with_suffix(".partial")  # the lock keeps other writers out
    try:
        with partial.open("wb") as file:
            np.save(file, array)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _make_room(folder: Path, limit: float) -> None:
    """Delete the entries used longest ago, until the rest take at most `limit` bytes."""
    entries = []
    for path in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):  # another process is doing the same
            entries.append((path.stat(), path))
    total = sum(status.st_size for status, _ in entries)
    for status, path in sorted(entries, key=lambda entry: entry[0].st_mtime_ns):
        if total <= limit:
            break
        with contextlib.suppress(OSError):
            path.unlink()
        total -= status.st_size
