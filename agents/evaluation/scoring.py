"""What a task tells the result file, the statistics and the boards about itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec


class Row(msgspec.Struct, frozen=True, gc=False):
    """One episode of a result. A task's subclass adds its measures, and whatever replays it."""

    index: int  # in the environment's episode list
    scene: str
    episode_id: int | str


R = TypeVar("R", bound=Row)


@dataclass(frozen=True)
class Metric:
    """A field of the rows, whose mean over episodes is a score."""

    key: str
    title: str
    digits: int
    is_share: bool = False  # from 0 to 1
    percent: bool = False
    higher_is_better: bool = True

    def format(self, value: float, sign: str = "") -> str:
        """Without the unit, which the title gives."""
        return f"{value * (100 if self.percent else 1):{sign}z.{self.digits}f}"


@dataclass(frozen=True)
class Axis:
    """A field of the rows that charts take as their horizontal axis."""

    key: str
    title: str
    step: float  # the narrowest bin


@dataclass(frozen=True)
class Scoring(Generic[R]):
    row: type[R]
    metrics: tuple[Metric, ...]  # the columns, in order
    headlines: int  # the first so many are charted and compared
    ranked_by: Metric
    groups: Mapping[str, tuple[str, ...]]  # the fields that scores are broken down by, and which values come first
    outcomes: Mapping[str, str]  # the values of the rows' `outcome`, with titles; empty if they have none
    axis: Axis | None

    @property
    def keys(self) -> list[str]:
        return [metric.key for metric in self.metrics]
