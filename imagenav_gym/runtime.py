"""Where compiled code is kept, and how many threads it may run on."""

import contextlib
import functools
import hashlib
import inspect
import logging
import os
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import event, types
from numba.extending import intrinsic
from numba.np.arrayobj import np_cfarray

from imagenav_gym.errors import ImageNavError
from imagenav_gym.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


def cache_root() -> Path:
    """The folder of everything that can be rebuilt: `$IMAGENAV_CACHE`, else the user's cache folder."""
    return Path(os.environ.get("IMAGENAV_CACHE") or platformdirs.user_cache_dir("imagenav-gym")).expanduser()


def bytes_allowed(variable: str, default: float) -> float:
    """A limit that an environment variable may give in gigabytes."""
    text = os.environ.get(variable)
    if not text:
        return default
    with contextlib.suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise ImageNavError(f"${variable} must be a number of gigabytes, such as 20, not {text!r}.")


@functools.cache
def source_hash(package: Path) -> str:
    """A digest of one folder's Python files, for keys that must change when the code does."""
    sources = b"".join(path.read_bytes() for path in sorted(package.rglob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:16]


def kernel(function: Function, constants: ModuleType | None = None, **options: Any) -> Function:
    """Compile with Numba: serial, without the GIL, in IEEE arithmetic, and cached on disk.

    Numba's own cache misses edits to helpers in other files, so ours is keyed by the function's whole folder.
    A kernel may therefore call only kernels of its own folder, and names a module of `constants` that lies elsewhere.
    """
    key = "-".join(source_hash(Path(inspect.getfile(code)).parent) for code in (function, constants) if code)
    compiled = numba.njit(function, nogil=True, error_model="numpy", **options)
    compiled._cache = KernelCache(function, cache_root() / "kernels" / key)
    return cast(Function, compiled)


@intrinsic
def array_at(_: Any, address: Any, shape: Any, dtype: Any) -> Any:
    """For kernels: a view of memory that someone else keeps alive. So one call reaches the arrays of many objects."""
    array = types.Array(dtype.dtype, len(shape), "C")

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], context.get_value_type(types.voidptr))
        return np_cfarray(context, builder, array(types.voidptr, sizes), [pointer, values[1]])

    sizes = types.UniTuple(types.intp, len(shape))
    return array(types.intp, sizes, dtype), emit


class _FirstCompilation(event.Listener):
    """Says once why the program pauses."""

    said = False

    def on_start(self, compilation: Any) -> None:
        if not self.said and compilation.data["dispatcher"].py_func.__module__.startswith("imagenav_gym."):
            self.said = True
            logging.getLogger("imagenav_gym").warning("Compiling kernels for this CPU; later runs will skip this.")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _FirstCompilation())


def thread_count() -> int:
    """`$IMAGENAV_THREADS`, else the number of cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    text = os.environ.get("IMAGENAV_THREADS") or str(cores)
    if not text.strip().isdecimal():
        raise ImageNavError(f"$IMAGENAV_THREADS must be a whole number, such as 4, not {text!r}.")
    return max(1, int(text))
