"""Places on the floor, and maps of them.

A place is (metres forward, metres to the left), and a heading is (cos, sin) of an angle to the left.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from agents.layers.replay import constant


class Grid(NamedTuple):
    """A square map that wraps round, stored row after row."""

    side: int
    cell: float
    """In metres."""

    def cells(self, places: Tensor) -> Tensor:
        # The odd offset keeps the places that whole steps lead to away from the cells' borders.
        row, column = ((places / self.cell + 0.4321).floor().long() % self.side).unbind(-1)
        return row * self.side + column

    def around(self, place: Tensor, heading: Tensor, offsets: Tensor) -> Tensor:
        """(batch, N): the cells at (N, 2) offsets from each agent, in its own frame."""
        return self.cells(place[:, None] + turned(offsets, heading[:, None]))


def headings(degrees: Iterable[float]) -> tuple[tuple[float, float], ...]:
    return tuple((math.cos(math.radians(angle)), math.sin(math.radians(angle))) for angle in degrees)


def turned(vectors: Tensor, heading: Tensor) -> Tensor:
    """Vectors (..., 2), turned by a heading that broadcasts with them."""
    (x, y), (cos, sin) = vectors.unbind(-1), heading.unbind(-1)
    return torch.stack([cos * x - sin * y, sin * x + cos * y], -1)


def turned_back(vectors: Tensor, heading: Tensor) -> Tensor:
    return turned(vectors, heading * constant((1, -1), heading.device))
