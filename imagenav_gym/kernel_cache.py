"""Compiled kernels on disk, in place of Numba's own cache, which trusts its files blindly.

Numba keeps an index of numbered files. Processes that fill it together, as on different processors that share a home
folder, can pair one's entry with another's code; and a damaged file stops every later start, or is run as it is.
"""

import contextlib
import hashlib
import pickle
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from imagenav_gym.errors import ImageNavError
from imagenav_gym.files import write_file


class KernelCache(NullCache):
    """One function's compilations: a file for each signature and processor, which ends in its CRC-32.

    `folder` must change with the function's source, and with that of everything it calls.
    """

    def __init__(self, function: Callable[..., Any], folder: Path) -> None:
        self._folder, self._name = folder, f"{function.__module__}.{function.__qualname__}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        """None, so that it is compiled again, if the file is missing or damaged."""
        context.refresh()
        path = self._path(signature, context.codegen())
        try:
            data = path.read_bytes()
        except OSError:
            return None
        if data[-4:] != _checksum(path, data[:-4]):
            return None
        return CompileResult._rebuild(context, *pickle.loads(data[:-4]))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # it holds addresses that are good in this process only
            return
        path, data = self._path(signature, compiled.codegen), dumps(compiled._reduce())
        with contextlib.suppress(ImageNavError):  # on a full disk the kernel still runs, and is compiled next time too
            write_file(path, data + _checksum(path, data))

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = [*map(str, signature)], codegen.magic_tuple(), numba.__version__, sys.implementation.cache_tag
        return self._folder / f"{self._name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.kernel"


def _checksum(path: Path, data: bytes) -> bytes:
    return zlib.crc32(data, zlib.crc32(path.name.encode())).to_bytes(4, "little")
