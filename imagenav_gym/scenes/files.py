"""What the readers of scene files share."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from imagenav_gym.errors import ImageNavError

PARSER_ERRORS = LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError


def side_path(file: Path, name: str) -> Path:
    """Where the file lies that `file` calls `name`. Exporters write backslashes on Windows, and some write quotes."""
    return file.parent / name.strip('"').replace("\\", "/")


def read_side_file(path: Path) -> bytes:
    if not path.is_file():
        raise ImageNavError(f"it needs {path}, which is missing. Keep a scene together with the files that it names")
    return path.read_bytes()


@contextlib.contextmanager
def refusing_damage(kinds: tuple[type[Exception], ...] = PARSER_ERRORS) -> Iterator[None]:
    """Turn the ways in which a parser trips over a bad file into one error."""
    try:
        yield
    except (ImageNavError, MemoryError):
        raise
    except kinds as error:
        raise ImageNavError(f"it is damaged ({type(error).__name__}: {error})") from error
