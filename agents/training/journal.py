"""A run's measures and pictures, for TensorBoard and in progress.csv. A resumed run adds to both."""

import csv
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from torch.utils.tensorboard import SummaryWriter

from imagenav_gym.errors import ImageNavError


class Journal:
    def __init__(self, folder: Path) -> None:
        self._board = SummaryWriter(str(folder))
        self._table = folder / "progress.csv"

    def write(self, stage: str, samples: int, seconds: float, measures: Mapping[str, float]) -> None:
        """A measure that is not defined, such as an accuracy over no pairs, is left out."""
        measures = {name: value for name, value in measures.items() if math.isfinite(value)}
        try:
            with self._table.open("a", newline="", encoding="utf-8") as file:
                table = csv.writer(file)
                if not file.tell():
                    table.writerow(["stage", "samples", "seconds", "measure", "value"])
                table.writerows([stage, samples, f"{seconds:.1f}", name, f"{x:.6g}"] for name, x in measures.items())
            for name, value in measures.items():
                self._board.add_scalar(f"{stage}/{name}", value, samples)
            self._board.flush()
        except OSError as error:
            raise ImageNavError(f"Cannot write the logs in {self._table.parent}: {error}. Is the disk full?") from None

    def show(self, stage: str, samples: int, pictures: Mapping[str, np.ndarray]) -> None:
        for name, picture in pictures.items():
            self._board.add_image(f"{stage}/{name}", picture, samples, dataformats="HWC")

    def close(self) -> None:
        self._board.close()
