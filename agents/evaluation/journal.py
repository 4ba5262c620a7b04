"""The rows of an unfinished evaluation, kept beside its result so that the same command can go on from them."""

import contextlib
from pathlib import Path
from typing import Generic

import msgspec

from agents.evaluation.fingerprint import digest
from agents.evaluation.scoring import R
from imagenav_gym.errors import ImageNavError


class Journal(Generic[R]):
    """One line for each finished episode: a checksum, and the row.

    The file's name holds a digest of `settings`, which are all that rows depend on, so no other evaluation reads it.
    """

    def __init__(self, output: Path, settings: object, row: type[R]) -> None:
        self.path = output.with_name(f"{output.name}.{digest([settings])[:10]}.progress")
        self._row = row

    def read(self) -> list[R]:
        """The episode of a line that is cut short or damaged is played again."""
        lines = []
        with contextlib.suppress(OSError):
            lines = [line.partition(b" ") for line in self.path.read_bytes().splitlines()]
        intact = (row for checksum, _, row in lines if checksum == digest([row]).encode())
        return [msgspec.json.decode(row, type=self._row) for row in intact]

    def add(self, row: R) -> None:
        data = msgspec.json.encode(row)
        try:
            with self.path.open("ab") as file:
                file.write(b"\n" + digest([data]).encode() + b" " + data)  # the break first: it ends a torn line
        except OSError as error:
            raise ImageNavError(f"Cannot write {self.path}: {error.strerror}. Run this again to resume.") from error

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
