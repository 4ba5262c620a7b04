"""The result file: JSON that says what was scored, under which rules, and how each episode went.

Every release must open every earlier result. A new field needs a default; any other change needs a new version, with
a conversion in `read_result`.
"""

import math
import os
from pathlib import Path
from typing import Annotated, Any, Generic

import msgspec
import numpy as np

from agents.evaluation.fingerprint import Fingerprint
from agents.evaluation.formation import FORMATION_SCORING
from agents.evaluation.localization import LOCALIZATION_SCORING
from agents.evaluation.navigation import NAVIGATION
from agents.evaluation.scoring import R, Scoring
from agents.evaluation.statistics import Interval, Scores, columns, summarise
from imagenav_gym.errors import ImageNavError
from imagenav_gym.files import write_file
from imagenav_gym.jsonfile import read_json
from imagenav_gym.tasks import FORMATION, IMAGENAV, INSTANCE_IMAGENAV, LOCALIZATION

FORMAT_VERSION = 2
SCORINGS: dict[str, Scoring] = {  # by task
    IMAGENAV.name: NAVIGATION,
    INSTANCE_IMAGENAV.name: NAVIGATION,
    LOCALIZATION.name: LOCALIZATION_SCORING,
    FORMATION.name: FORMATION_SCORING,
}
TOLERANCE = 1e-5  # between a stored score and the same one computed again, perhaps on another machine
LARGEST_SCORE = 1e15
RAY_CASTERS = ("cpu", "cuda")  # the back ends that draw alike


class Result(msgspec.Struct, Generic[R], frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    task: str
    agent: str  # as it was given
    agent_kwargs: dict[str, Any] | msgspec.UnsetType = msgspec.UNSET  # left out of the file if there are none
    name: str  # on a board
    privileged: bool  # whether it saw more than the observations
    checkpoint_sha256: str | None = None  # for an agent of one's own, of its module
    recipe: str | None = None  # a digest, equal for runs that differ only in their seed
    training_seed: int | None = None
    training_steps: Annotated[int, msgspec.Meta(ge=0, lt=10**18)] | None
    trained_on_split: bool  # whether its run trained in any of these scenes
    own_protocol: dict[str, Any] = {}  # the agent's own value of each rule that was changed
    env_id: str
    env_kwargs: dict[str, Any]
    env: dict[str, Any]  # the environment's `describe()`: split, origin of the episodes, protocol, sensors, back end
    navmeshes: dict[str, str]  # for each scene: from its "file", "built" here, or rebuilt by "habitat"
    fingerprint: Fingerprint | None  # version 1 did not record it
    seed: int
    deterministic: bool
    subset: bool  # whether only some of the environment's episodes were played
    version: str  # of this package
    versions: dict[str, str] = {}  # of Python, and of the libraries that scores depend on
    metrics: dict[str, float]
    intervals: dict[str, Interval]
    outcomes: dict[str, int]
    groups: dict[str, dict[str, Scores]]  # by a field of the rows, then by its value
    episodes: Annotated[list[R], msgspec.Meta(min_length=1)]

    @property
    def scoring(self) -> Scoring[R]:
        return SCORINGS[self.task]


class _Env(msgspec.Struct):
    """What readers rely on in `env`."""

    split: str | None
    scenes: list[str] | None
    episodes: str
    protocol: dict[str, bool | int | float | str | None]
    backend: str
    sensors: list[str] = []  # a team has none


def close(stored: float, computed: float) -> bool:
    return math.isclose(stored, computed, rel_tol=0, abs_tol=TOLERANCE)


def prepare_output(path: Path) -> None:
    """Fail now, rather than after the last episode."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir() or not os.access(path.parent, os.W_OK):
            raise ImageNavError(f"Cannot write {path}. Give -o the name of a file in a folder that you can write to.")
        if path.exists() and not (path.is_file() and _is_replaceable(path)):
            raise ImageNavError(f"{path} exists and is not a result, so it is left as it is. Give -o another name.")
    except OSError as error:
        raise ImageNavError(f"Cannot write {path}: {error.strerror}.") from error
    if path.suffix == ".gz":
        raise ImageNavError(f"{path} would not be compressed. Name a .json file, and gzip it afterwards.")


def _is_replaceable(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(1 << 24)
    return not start or (b'"format_version"' in start and b'"privileged"' in start)


def write_result(result: Result, path: Path) -> None:
    """Replace `path` in one step. Each field, group and episode has one line."""
    depths = {"groups": 2, "episodes": 1}
    values = {key: value for key, value in msgspec.structs.asdict(result).items() if value is not msgspec.UNSET}
    fields = {key: _lines(value, depths.get(key, 0)) for key, value in values.items()}
    write_file(path, bytes(_lines(fields, 1)) + b"\n")


def _lines(value: Any, depth: int) -> msgspec.Raw:
    """JSON with a line for each item of the outer `depth` levels."""
    if not (depth and value):
        return msgspec.Raw(msgspec.json.encode(value, enc_hook=_plain))
    if isinstance(value, list):
        return msgspec.Raw(b"[\n" + b",\n".join(_lines(item, depth - 1) for item in value) + b"\n]")
    items = (msgspec.json.encode(key) + b": " + _lines(item, depth - 1) for key, item in value.items())
    return msgspec.Raw(b"{\n" + b",\n".join(items) + b"\n}")


def _plain(value: object) -> object:
    """Options given from Python can be paths, ranges and NumPy's values."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return list(value) if isinstance(value, range) else str(value)


def read_result(path: str | os.PathLike[str]) -> Result:
    """A result of any version, as the current one's fields. `format_version` stays the file's."""
    data = read_json(Path(path))
    not_one = f"{path} is damaged, or is not a result file of zoo.evaluate"
    if not isinstance(data, dict) or not isinstance(version := data.get("format_version"), int):
        raise ImageNavError(f"{not_one} (it has no format_version).")
    if version > FORMAT_VERSION:
        raise ImageNavError(f"{path} has format version {version}. Upgrade imagenav-gym to read it.")
    try:
        msgspec.json.encode(data)  # refuses text that is not Unicode
        data = _from_version_1(data) if version == 1 else data
        if data["task"] not in SCORINGS:
            raise ImageNavError(f"{path} is for the task {data['task']!r}, which this release cannot score.")
        scoring = SCORINGS[data["task"]]
        result = msgspec.convert(data, Result[scoring.row])  # type: ignore[name-defined]
        msgspec.convert(result.env, _Env)
        numbers = _numbers(result)
    except KeyError as error:
        raise ImageNavError(f"{not_one} (it has no {error}).") from error
    except (TypeError, ValueError, OverflowError, RecursionError, msgspec.ValidationError) as error:
        raise ImageNavError(f"{not_one} ({error}).") from error
    if not (np.abs(numbers) < LARGEST_SCORE).all():
        raise ImageNavError(f"{not_one} (a score is not a finite number).")
    if version == 1:
        return msgspec.structs.replace(result, **summarise(result.episodes, scoring) | {"metrics": result.metrics})
    return result


def _numbers(result: Result) -> np.ndarray:
    """All that scores are made from."""
    scoring = result.scoring
    if scoring.samples:
        return np.concatenate(
            [part.ravel() for samples in scoring.samples(result.episodes) for part in samples.values()]
        )
    return columns(result.episodes, scoring.keys + ([scoring.axis.key] if scoring.axis else []))


def _from_version_1(data: dict[str, Any]) -> dict[str, Any]:
    """It had neither a fingerprint nor outcomes, and no statistics but the means."""
    return data | {
        "task": str(data["env_id"]).partition("-")[0],
        "name": data["agent"],
        "fingerprint": None,
        "intervals": {},
        "outcomes": {},
        "groups": {},
    }
