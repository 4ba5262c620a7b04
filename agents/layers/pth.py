"""Read what `torch.save` wrote, without importing or calling anything that the file names.

`torch.load(weights_only=True)` refuses a whole file that holds one foreign object, such as a pickled config.
"""

import pickle
import zipfile
import zlib
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from imagenav_gym.errors import ImageNavError

DTYPES = {
    "FloatStorage": torch.float32,
    "DoubleStorage": torch.float64,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


class _Inert(dict[Any, Any]):
    """Stands in for every class and function. It keeps the items that it is given, as a state dict needs."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass

    def __call__(self, *arguments: Any) -> "_Inert":
        return _Inert()

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def extend(self, items: Any) -> None:
        pass


class _Reader(pickle.Unpickler):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        (name,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
        self._folder = name.removesuffix("data.pkl")
        self._storages: dict[str, Tensor] = {}
        super().__init__(archive.open(name))

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in DTYPES:
            return DTYPES[name]
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda storage, offset, shape, strides, *_: _view(storage, offset, shape, strides)
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        return type("Inert", (_Inert,), {})

    def persistent_load(self, reference: Any) -> Tensor:
        _, dtype, key, *_ = reference
        if key not in self._storages:
            data = bytearray(self._archive.read(f"{self._folder}data/{key}"))
            self._storages[key] = torch.frombuffer(data, dtype=dtype) if data else torch.empty(0, dtype=dtype)
        return self._storages[key]


def _view(storage: Tensor, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Tensor:
    return torch.as_strided(storage, shape, strides, offset)


def is_pth(path: Path) -> bool:
    """Whether the file begins as `torch.save`'s do, even if it is cut short."""
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def read_pth(path: Path) -> Any:
    """Tensors, numbers, strings and plain containers as they were saved. Any other object comes as a dictionary."""
    unreadable = (zipfile.BadZipFile, zlib.error, pickle.UnpicklingError, OSError, EOFError, MemoryError)
    malformed = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
    try:
        with zipfile.ZipFile(path) as archive:
            return _Reader(archive).load()
    except (*unreadable, *malformed) as error:
        raise ImageNavError(f"{path} is damaged ({type(error).__name__}: {error}). Download it again.") from None
