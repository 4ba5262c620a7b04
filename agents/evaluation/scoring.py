"""What a task tells the result file, the statistics and the boards about itself."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec
import numpy as np

from imagenav_gym.envs.team.pose_measures import Pooling

Samples = Mapping[str, np.ndarray]  # of one episode, by metric: a value for each pair, step or map


class Row(msgspec.Struct, frozen=True, gc=False):
    """One episode of a result. A task's subclass adds its measures, and whatever replays it."""

    index: int  # in the environment's episode list
    scene: str
    episode_id: int | str


R = TypeVar("R", bound=Row)


@dataclass(frozen=True)
class Metric:
    """A score: the mean over episodes of a field of the rows, or else the `pooling` of all their samples."""

    key: str
    title: str
    digits: int
    is_share: bool = False  # from 0 to 1
    percent: bool = False
    higher_is_better: bool = True
    pooling: Pooling = "mean"
    subset: str = ""  # of the samples, if it takes only some

    @property
    def label(self) -> str:
        return f"{self.subset.capitalize()}: {self.title}" if self.subset else self.title

    def format(self, value: float, sign: str = "") -> str:
        """Without the unit, which the title gives. A dash where there was nothing to measure."""
        return "–" if math.isnan(value) else f"{value * (100 if self.percent else 1):{sign}z.{self.digits}f}"


@dataclass(frozen=True)
class Axis:
    """A field of the rows that charts take as their horizontal axis."""

    key: str
    title: str
    step: float  # the narrowest bin


@dataclass(frozen=True)
class Scoring(Generic[R]):
    row: type[R]
    metrics: tuple[Metric, ...]  # in order
    headlines: int  # the first so many are charted and compared
    ranked_by: Metric
    groups: Mapping[str, tuple[str, ...]]  # the fields that scores are broken down by, and which values come first
    outcomes: Mapping[str, str]  # the values of the rows' `outcome`, with titles; empty if they have none
    axis: Axis | None
    samples: Callable[[Sequence[R]], list[Samples]] | None = None  # raises `ValueError` for damaged rows
    columns: int | None = None  # the first so many metrics are a table's, and the others are listed apart
    default_episodes: int | None = None  # if playing a whole split takes too long

    @property
    def keys(self) -> list[str]:
        return [metric.key for metric in self.metrics]
