"""The result file: JSON that says what was scored, under which rules, and how each episode went.

Every release must open every earlier result. A new field needs a default; any other change needs a new version.
"""

import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from imagenav_gym.errors import ImageNavError
from imagenav_gym.jsonfile import read_json

FORMAT_VERSION = 1
METRICS = ("success", "spl", "soft_spl", "distance_to_goal", "steps", "collisions")


class Row(msgspec.Struct, frozen=True):
    index: int  # in the environment's episode list
    scene: str
    episode_id: int | str
    difficulty: str | None
    category: str | None  # of the goal, in Instance-ImageNav
    success: float
    spl: float
    soft_spl: float
    start_distance: float
    distance_to_goal: float
    path_length: float
    steps: int
    collisions: int
    actions: str  # one digit each


class Result(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    agent: str
    privileged: bool  # whether it saw more than the observations
    training_steps: int | None
    trained_on_split: bool  # whether its run trained on this very split
    env_id: str
    env_kwargs: dict[str, Any]
    env: dict[str, Any]  # the environment's `describe()`: split, origin of the episodes, protocol, sensors, back end
    navmeshes: dict[str, str]  # for each scene: from its "file", "built" here, or rebuilt by "habitat"
    seed: int
    deterministic: bool
    subset: bool  # whether only some of the environment's episodes were played
    version: str  # of this package
    metrics: dict[str, float]
    episodes: list[Row]


def mean_metrics(rows: Sequence[Row]) -> dict[str, float]:
    return {name: statistics.fmean(getattr(row, name) for row in rows) for name in METRICS}


def write_result(result: Result, path: Path) -> None:
    """Replace `path` in one step."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(result, enc_hook=str), indent=1) + b"\n")
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise ImageNavError(f"Cannot write {path}: {error.strerror}.") from error


def read_result(path: Path) -> Result:
    data = read_json(path)
    try:
        if data["format_version"] > FORMAT_VERSION:
            raise ImageNavError(f"{path} has format version {data['format_version']}. Upgrade imagenav-gym to read it.")
        return msgspec.convert(data, Result)
    except (KeyError, TypeError, msgspec.ValidationError) as error:
        raise ImageNavError(f"{path} is not a result file of zoo.evaluate ({error}).") from error
