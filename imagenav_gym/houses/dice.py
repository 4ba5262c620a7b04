"""Random draws that are the same on every machine and in every version of Python and NumPy."""

import random
from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np

T = TypeVar("T")


class Dice:
    """Everything comes from `Random.random` and `RandomState`, the two streams that are promised never to change."""

    def __init__(self, seed: int) -> None:
        self._next = random.Random(seed).random
        self._arrays = np.random.RandomState(seed)

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self._next()

    def whole(self, low: int, high: int) -> int:
        """An integer from `low` to `high`, both included."""
        return low + int((high - low + 1) * self._next())

    def chance(self, probability: float) -> bool:
        return self._next() < probability

    def pick(self, options: Sequence[T]) -> T:
        return options[int(len(options) * self._next())]

    def shuffled(self, items: Iterable[T]) -> list[T]:
        return sorted(items, key=lambda _: self._next())

    def array(self, *shape: int) -> np.ndarray:
        """Uniform float32 values from 0 to 1."""
        return self._arrays.random_sample(shape).astype(np.float32)
