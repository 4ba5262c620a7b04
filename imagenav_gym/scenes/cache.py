"""Arrays that are costly to make, kept on disk by content and memory-mapped, so that processes share them.

An entry is an .npy file followed by its CRC-32. Both bounds drop what was used longest ago. An array that is still in
use stays valid after either has dropped it.
"""

import contextlib
import functools
import hashlib
import os
import time
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np
from filelock import FileLock

from imagenav_gym.errors import ImageNavError
from imagenav_gym.files import replacing
from imagenav_gym.runtime import bytes_allowed, cache_root

FORMAT_VERSION = 2  # part of every entry's name, so that a release never opens another's
DEFAULT_DISK_BYTES = 20e9
KEPT_ENTRIES = 32  # at most this many stay mapped when nothing uses them, each holding a file descriptor,
KEPT_BYTES = 2e9  # and at most this much
CHUNK_BYTES = 1 << 18

Stamp = tuple[Path, int, int, int]  # a file as it is now: its path, inode, size and time of modification

_kept: dict[Stamp, np.ndarray] = {}  # used longest ago first


def cached(key: tuple[object, ...], build: Callable[[], np.ndarray]) -> np.ndarray:
    """The read-only array that `build` gives.

    `key` starts with a word for the kind of array, and its repr must change whenever the array would.
    """
    name = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
    path = cache_root() / "scenes" / f"{name}.v{FORMAT_VERSION}.npy"
    if (array := _read(path)) is not None:
        return array
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, NotImplementedError):  # without a lock, work may only be done twice
            # One of 256 locks for each kind, never deleted: processes that start together build an entry once.
            stack.enter_context(FileLock(cache_root() / "locks" / f"{key[0]}-{name[:2]}"))
        if (array := _read(path)) is not None:
            return array
        built, room = build(), bytes_allowed("IMAGENAV_CACHE_GB", DEFAULT_DISK_BYTES)
        try:
            _write(path, built, room)
        except ImageNavError as error:
            cause = getattr(error.__cause__, "strerror", error)
            warnings.warn(f"Cannot cache in {path.parent} ({cause}): set $IMAGENAV_CACHE.", stacklevel=1)
        return built if (array := _read(path)) is None else array


def file_digest(path: Path) -> str:
    """A hash of a file's content, computed once in a process for as long as the file is unchanged."""
    status = path.stat()
    return _digest(path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@functools.lru_cache(4096)
def _digest(path: Path, *_: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read(path: Path) -> np.ndarray | None:
    """An entry, or None if it is missing or damaged."""
    try:
        status = path.stat()
        stamp = path, status.st_ino, status.st_size, status.st_mtime_ns
        _verify(stamp)
        array = _mapped(stamp)
    except (OSError, ValueError):
        return None
    with contextlib.suppress(OSError):  # a read-only cache is still of use
        os.utime(path, ns=(time.time_ns(), status.st_mtime_ns))  # the file system's own time of access is coarser
    return array


@functools.lru_cache(8192)
def _verify(stamp: Stamp) -> None:
    """Kernels follow the indices in an entry unchecked, so each process reads it through once before it trusts it."""
    path, _, size, _ = stamp
    with path.open("rb") as file:
        if _checksum(file, size - 4) != file.read():
            raise ValueError("wrong checksum")


def _checksum(file: BinaryIO, size: int) -> bytes:
    """Of the first `size` bytes, and of the name, so that no entry can pass for another."""
    crc = zlib.crc32(Path(file.name).name.encode())
    for start in range(0, size, CHUNK_BYTES):
        crc = zlib.crc32(file.read(min(CHUNK_BYTES, size - start)), crc)
    return crc.to_bytes(4, "little")


def _mapped(stamp: Stamp) -> np.ndarray:
    array = _kept.pop(stamp, None)
    if array is None:
        array = np.asarray(np.lib.format.open_memmap(stamp[0], mode="r"))
    total = array.nbytes
    for count, (other, kept) in enumerate(list(_kept.items())[::-1], start=2):
        total += kept.nbytes
        if count > KEPT_ENTRIES or total > KEPT_BYTES:
            _kept.pop(other, None)
    _kept[stamp] = array
    return array


def _write(path: Path, array: np.ndarray, room: float) -> None:
    with replacing(path) as partial:
        _make_room(path.parent, room - array.nbytes)
        np.save(partial, array)
        with partial.open("rb+") as file:
            file.write(_checksum(file, partial.stat().st_size))


def _make_room(folder: Path, limit: float) -> None:
    """Delete the entries used longest ago, until the rest take at most `limit` bytes."""
    entries = []
    for path in folder.glob("*.npy"):
        with contextlib.suppress(FileNotFoundError):  # another process is doing the same
            entries.append((path.stat(), path))
    total = sum(status.st_size for status, _ in entries)
    for status, path in sorted(entries, key=lambda entry: entry[0].st_atime_ns):
        if total <= limit:
            break
        with contextlib.suppress(OSError):
            path.unlink()
        total -= status.st_size
