"""Sorting results onto boards. Two share one only if their task, protocol, scenes and episodes are all the same."""

import dataclasses
import functools
import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from agents.evaluation.fingerprint import digest
from agents.evaluation.pooling import parts
from agents.evaluation.results import RAY_CASTERS, Result, close, read_result
from agents.evaluation.scoring import Samples, Scoring
from agents.evaluation.statistics import Estimate, columns, count_outcomes, estimate, estimate_pooled
from imagenav_gym.envs.team.pose_measures import pool
from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import PRESETS, TEAM_PRESETS
from imagenav_gym.tasks import TEAM_TASKS

HOUSES_NOTE = " These are generated houses: their scores cannot be compared with those on Gibson or HM3D."


@dataclass(frozen=True, eq=False)
class Scored:
    path: Path
    result: Result
    values: np.ndarray  # (episodes, metrics): each episode's own scores
    samples: Sequence[Samples] = ()  # each episode's, if the task pools them


@dataclass(frozen=True, eq=False)
class Entry:
    """One line of a board: an agent, or the runs of one recipe."""

    name: str  # no other on its board has it
    files: Sequence[Scored]

    @functools.cached_property
    def values(self) -> np.ndarray:
        """(runs, episodes, metrics)."""
        return np.array([np.mean([file.values for file in run], axis=0) for run in _runs(self.files)])

    @property
    def result(self) -> Result:
        """The first. The others differ only in their seeds, checkpoints and scores."""
        return self.files[0].result

    @property
    def runs(self) -> int:
        return len(self.values)

    @property
    def is_ranked(self) -> bool:
        return not (self.result.privileged or self.result.trained_on_split)

    @property
    def training_steps(self) -> int | None:
        steps = [file.result.training_steps for file in self.files if file.result.training_steps is not None]
        return sum(steps) // len(steps) if steps else None

    @property
    def notes(self) -> list[str]:
        return _notes(self.result)

    @functools.cached_property
    def outcomes(self) -> dict[str, float]:
        """The share of episodes that ended in each way."""
        rows = [row for file in self.files for row in file.result.episodes]
        return {name: count / len(rows) for name, count in count_outcomes(rows, self.result.scoring).items()}

    @functools.cached_property
    def overall(self) -> Estimate:
        return self.over(slice(None))

    def over(self, positions: Sequence[int] | np.ndarray | slice) -> Estimate:
        """The scores on some of the board's episodes. Entries share the draws of scenes, and not those of runs."""
        scenes, seed = self._scenes[positions], zlib.crc32(self.name.encode()) | 1
        if not self.result.scoring.samples:
            return estimate(self.values[:, positions], scenes, seed)
        places = np.arange(len(self._scenes))[positions]
        runs = [[file.samples[place] for file in run for place in places] for run in _runs(self.files)]
        return estimate_pooled(runs, scenes, self.result.scoring, seed)

    @functools.cached_property
    def _scenes(self) -> np.ndarray:
        return np.unique([row.scene for row in self.result.episodes], return_inverse=True)[1]


@dataclass(frozen=True)
class Board:
    entries: Sequence[Entry]  # best first

    @property
    def result(self) -> Result:
        """Any one, for what all share."""
        return self.entries[0].result

    @property
    def scoring(self) -> Scoring:
        return self.result.scoring

    @property
    def ranks(self) -> list[int | None]:
        """Equal scores share a rank."""
        scores = [_standing(entry) for entry in self.entries if entry.is_ranked]
        return [scores.index(_standing(entry)) + 1 if entry.is_ranked else None for entry in self.entries]

    @property
    def title(self) -> str:
        env = self.result.env
        place = env["split"] if not env["scenes"] else ", ".join(env["scenes"][:3] + ["…"] * (len(env["scenes"]) > 3))
        return " · ".join(filter(None, [self.result.env_id, place, self.protocol_name]))

    @property
    def protocol_name(self) -> str:
        """The nearest preset, and how the rules differ from it. Maps are on in an evaluation, so they go unsaid."""
        rules = {key: value for key, value in self.result.env["protocol"].items() if (key, value) != ("maps", True)}
        changes = {
            name: [f"{key}:{value}" for key, value in rules.items() if dataclasses.asdict(preset).get(key) != value]
            for name, preset in (TEAM_PRESETS if self.result.task in TEAM_TASKS else PRESETS).items()
        }
        nearest = min(changes, key=lambda name: len(changes[name]))
        return " ".join([f"{nearest} protocol", *(["with", *changes[nearest]] if changes[nearest] else [])])

    @property
    def fingerprint(self) -> str:
        found = self.result.fingerprint
        return f"{found.scenes}-{found.episodes}" if found else "none"

    @property
    def description(self) -> str:
        rows, scenes = self.result.episodes, len({row.scene for row in self.result.episodes})
        origin = "generated" if self.result.env.get("generated") else f"from {self.result.env['episodes']}"
        return (
            f"{_counted(len(rows), 'episode')} in {_counted(scenes, 'scene')}, {origin}"
            f"{', a subset' if self.result.subset else ''}. Intervals are 95 %, from a bootstrap over "
            f"{'scenes' if scenes > 1 else 'the episodes of this one scene'}"
            f"{' and runs' if any(entry.runs > 1 for entry in self.entries) else ''}."
            f"{HOUSES_NOTE * (self.result.env.get('dataset') == 'houses')}"
        )

    def find(self, name: str) -> Entry | None:
        """By its name, or by the path of one of its files."""
        matches = (e for e in self.entries if name == e.name or any(Path(name) == file.path for file in e.files))
        return next(matches, None)


def read_scored(path: Path) -> Scored:
    """Boards are made from the rows, which must give the file's own scores."""
    result = read_result(path)
    scoring = result.scoring
    if scoring.samples:
        samples = scoring.samples(result.episodes)
        values, scores = np.array([_pooled([one], scoring) for one in samples]), _pooled(samples, scoring)
    else:
        samples, values = [], columns(result.episodes, scoring.keys)
        scores = values.mean(0).tolist()
    for metric, score in zip(scoring.metrics, scores, strict=True):
        stored, rule = result.metrics.get(metric.key, np.nan), metric.pooling
        if not (close(stored, score) or (math.isnan(stored) and math.isnan(score))):
            raise ImageNavError(f"{path} was edited or damaged: its {metric.key} is not the {rule} of its episodes'.")
    return Scored(path, result, values, samples)


def _pooled(episodes: Sequence[Samples], scoring: Scoring) -> list[float]:
    return [pool(np.concatenate(parts(episodes, metric), dtype=float), metric.pooling) for metric in scoring.metrics]


def make_boards(files: Iterable[Scored]) -> list[Board]:
    """The fullest first."""
    grouped: dict[str, dict[str, list[Scored]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        grouped[_conditions(file.result)][_contestant(file.result)].append(file)
    boards = [Board(sorted(_entries(list(groups.values())), key=_standing)) for groups in grouped.values()]
    return sorted(boards, key=lambda board: -len(board.entries))


def _conditions(result: Result) -> str:
    """Without a fingerprint, the episodes' lengths stand in for one."""
    episodes = [(row.scene, str(row.episode_id)) for row in result.episodes]
    axis = result.scoring.axis
    stand_in = not result.fingerprint and axis and columns(result.episodes, [axis.key]).round(3).tobytes()
    rules = {key: str(value).removesuffix(".0") for key, value in result.env["protocol"].items()}  # 90 is 90.0
    return digest([result.task, rules, result.fingerprint, episodes, stand_in])


def _contestant(result: Result) -> str:
    return digest([result.name, _notes(result), result.recipe or result.checkpoint_sha256 or result.agent])


def _notes(result: Result) -> list[str]:
    """What sets a result apart from others on its board."""
    own = " ".join(f"{key}:{value}" for key, value in result.own_protocol.items())
    sensors = result.env.get("sensors", [])
    options = " ".join(f"{key}:{_short(value)}" for key, value in sorted((result.agent_kwargs or {}).items()))
    notes = {
        "privileged": result.privileged,
        "trained on these scenes": result.trained_on_split,
        f"made for {own}": own,
        "with " + ", ".join(sorted(sensors)): sensors,
        options: options,
        "deterministic": result.deterministic,
        f"{result.env['backend']} back end": result.env["backend"] not in RAY_CASTERS,
        "cannot be verified": not result.fingerprint,
    }
    return [note for note, applies in notes.items() if applies]


def _short(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _entries(groups: Sequence[Sequence[Scored]]) -> list[Entry]:
    uses, entries = Counter(files[0].result.name for files in groups), dict[str, Entry]()
    for files in groups:
        name, path = files[0].result.name, files[0].path
        name = f"{name} ({path.name.removesuffix('.json')})" if uses[name] > 1 else name
        while name in entries:
            name += "'"
        # A result that is given twice counts once.
        distinct = list({(f.result.checkpoint_sha256, f.result.seed, f.values.tobytes()): f for f in files}.values())
        entries[name] = Entry(name, distinct)
    return list(entries.values())


def _runs(files: Sequence[Scored]) -> list[list[Scored]]:
    """Each checkpoint is a run, however often it was scored. If there is only one, each evaluation is."""
    by_checkpoint: Mapping[str | None, list[Scored]] = defaultdict(list)
    for file in sorted(files, key=lambda file: (file.result.checkpoint_sha256 or "", file.result.seed)):
        by_checkpoint[file.result.checkpoint_sha256].append(file)
    groups = list(by_checkpoint.values())
    return groups if len(groups) > 1 else [[file] for file in groups[0]]


def _standing(entry: Entry) -> float:
    """Lower is better."""
    scoring = entry.result.scoring
    score = float(entry.overall.means[scoring.metrics.index(scoring.ranked_by)])
    if math.isnan(score):
        return math.inf
    return -score if scoring.ranked_by.higher_is_better else score


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
