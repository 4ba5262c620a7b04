"""Reading the JSON files that users supply."""

import gzip
import json
import zlib
from pathlib import Path
from typing import Any

import msgspec

from imagenav_gym.errors import ImageNavError
from imagenav_gym.files import LFS_POINTER, one_line

MAX_JSON_BYTES = 2**30  # after decompression


def read_json(path: Path, shape: Any = Any) -> Any:
    """The contents of a .json or .json.gz file. Raises `msgspec.ValidationError` if they are not of type `shape`."""
    data = bytearray()
    try:
        with path.open("rb") as file:
            if file.read(len(LFS_POINTER)) == LFS_POINTER:
                raise ValueError("it is a Git LFS pointer. Run `git lfs pull`")
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            while chunk := file.read(1 << 24):
                data += chunk
                if len(data) > MAX_JSON_BYTES:
                    raise ValueError(f"it holds more than {MAX_JSON_BYTES >> 30} GiB")
        try:
            return msgspec.json.decode(data, type=shape, strict=False)
        except msgspec.DecodeError:  # habitat-lab can write NaN and Infinity, which only Python's slower parser takes
            return msgspec.convert(json.loads(data), shape, strict=False)
    except msgspec.ValidationError:
        raise
    except (OSError, EOFError, zlib.error, ValueError, RecursionError) as error:
        raise ImageNavError(
            f"Cannot read {path} as JSON: {one_line(getattr(error, 'strerror', None) or error)}."
        ) from error
