"""Writing a file so that it is either whole or as it was, and what the readers of users' files share."""

import contextlib
import glob
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import psutil

from imagenav_gym.errors import ImageNavError

REMEDY = "Is the disk full, or the folder read-only?"
LFS_POINTER = b"version https://git-lfs"  # how a file begins whose content was never fetched
MAX_CAUSE = 600  # characters


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], remedy: str = REMEDY) -> Iterator[Path]:
    """A file to write, of the same name as `path`, which takes its place in one step if the block ends well.

    Missing folders are made, and a symbolic link is written through. An `OSError` becomes an `ImageNavError`.
    """
    target = Path(path).expanduser()
    try:
        real = Path(os.path.realpath(target))
        if target.exists() and not target.is_file():
            raise ImageNavError(f"Cannot write {path}: it is a folder or a device. Name a file.")
        with _scratch_folder(real) as scratch:
            partial = scratch / target.name
            yield partial
            partial.chmod(scratch.stat().st_mode & 0o666)  # some libraries write their files private
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(real)
    except OSError as error:
        cause = error.strerror or error
        raise ImageNavError(f"Cannot write {path}, which was left as it was: {cause}. {remedy}") from error


def write_file(path: str | os.PathLike[str], content: bytes | str, remedy: str = REMEDY) -> None:
    """Replace `path` in one step. Text is written as UTF-8."""
    with replacing(path, remedy) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def one_line(cause: object) -> str:
    """A cause that may quote a damaged file, fit to end a message: short, with no control character or full stop."""
    text = str(cause).rstrip(".")
    text = text if len(text) <= MAX_CAUSE else f"{text[: MAX_CAUSE // 2]} … {text[-MAX_CAUSE // 2 :]}"
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


@contextlib.contextmanager
def _scratch_folder(target: Path) -> Iterator[Path]:
    """This process's own, beside `target`. A folder, since some libraries put temporary files beside what they write.

    Those that killed processes left for the same target are removed. In a container, they may have had our id.
    """
    for left in target.parent.glob(f".{glob.escape(target.name)}.*.partial"):
        owner = left.suffixes[-2].lstrip(".")
        if owner.isdecimal() and (int(owner) == os.getpid() or not psutil.pid_exists(int(owner))):
            shutil.rmtree(left, ignore_errors=True)
    scratch = target.with_name(f".{target.name}.{os.getpid()}.partial")
    scratch.mkdir(parents=True, exist_ok=True)
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
