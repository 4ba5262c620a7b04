"""habitat-lab's episode files."""

import array
import functools
import gzip
import itertools
import math
import sys
from collections.abc import Callable, Container, Iterable, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import msgspec
import numpy as np

from imagenav_gym.datasets.episodes import (
    DIFFICULTIES,
    Episode,
    EpisodeSet,
    Instance,
    Point,
    Quaternion,
    Shard,
    check_pose,
    difficulty_of,
)
from imagenav_gym.datasets.instance_files import GoalRecord, decode_instance, encode_instance
from imagenav_gym.datasets.sources import SceneFile, Source, scene_name
from imagenav_gym.errors import ImageNavError
from imagenav_gym.files import one_line, write_file
from imagenav_gym.jsonfile import read_json
from imagenav_gym.tasks import Task

FORMAT_VERSION = 1  # of the files that we write. habitat-lab ignores the key, and its own files have none

Locate = Callable[[str, Path], Source | None]  # from a `scene_id` and its file; None leaves the scene's episodes out


class _Goal(msgspec.Struct, gc=False):
    position: Point


class _Info(msgspec.Struct, gc=False):
    geodesic_distance: float | None = None
    difficulty: str | int | float | None = None

    @property
    def distance(self) -> float:
        """0 where it is not known. habitat-lab writes Infinity for a path that it did not find."""
        return self.geodesic_distance if self.geodesic_distance and 0 < self.geodesic_distance < math.inf else 0.0

    @property
    def label(self) -> str | None:
        return None if self.difficulty is None else sys.intern(str(self.difficulty).strip().lower())


class _Record(msgspec.Struct, gc=False, omit_defaults=True):
    """The keys of an episode that matter here. Others are ignored."""

    episode_id: int | str
    scene_id: str
    start_position: Point
    start_rotation: Quaternion
    goals: tuple[_Goal, ...] | None = None
    info: _Info | None = None
    goal_object_id: str | int | None = None  # these three in Instance-ImageNav
    goal_image_id: int | None = None
    object_category: str | None = None


class _File(msgspec.Struct):
    episodes: list[_Record]
    goals: dict[str, GoalRecord] | None = None  # in Instance-ImageNav
    imagenav_format_version: int = FORMAT_VERSION


NO_INFO = _Info()


def episode_files(path: Path) -> tuple[list[Path], list[Path]]:
    """The files of a split's folder or index file: those to read at once, and those that hold one scene each."""
    folder = path if path.is_dir() else path.parent
    content = _json_files(folder / "content")
    if not path.is_dir():
        # Like Habitat, an index brings in content/. Another file that merely lies beside it does not.
        return [path], content if content and (json_stem(path) == folder.name or not _read_file(path).episodes) else []
    files = _json_files(folder)
    index = [file for file in files if json_stem(file) == folder.name]
    return (index, content) if index or content else ([], files)


def scenes_named(path: Path) -> set[str]:
    """The names of the scenes in a split's episodes, without reading the files of one scene each."""
    indices, per_scene = episode_files(path)
    scene_ids = {record.scene_id for index in indices for record in _read_file(index).episodes}
    return {*map(_scene_name, scene_ids), *map(json_stem, per_scene)}


def json_stem(path: Path) -> str:
    return path.name.removesuffix(".gz").removesuffix(".json").removesuffix(".basis")


class FileEpisodes(Sequence[Episode]):
    """A file's episodes, in order, checked as a whole and stored in columns: a scene can have tens of thousands.

    Those labelled "extra" lie outside Gibson's usual benchmark.
    """

    def __init__(self, path: Path, task: Task, locate: Locate, extra: bool = True) -> None:
        file = _read_file(path)
        records = [record for record in file.episodes if extra or (record.info or NO_INFO).label != "extra"]
        sources = {scene_id: locate(scene_id, path) for scene_id in dict.fromkeys(one.scene_id for one in records)}
        records = [record for record in records if sources[record.scene_id]]
        goals = file.goals or {}
        instance_of = functools.cache(lambda key: decode_instance(goals[key]))
        self._ids = [record.episode_id for record in records]
        self._sources: list[Any] = [sources[record.scene_id] for record in records]
        self._instances: list[Instance | None] = []
        numbers = array.array("d")
        for record in records:
            try:
                instance = _instance(record, goals, instance_of) if task.instance_goals else None
                check_pose(record.start_position, record.start_rotation)
                check_pose(goal := (instance or _goal(record)).position)
            except ValueError as error:
                raise ImageNavError(f"{path}, episode {one_line(record.episode_id)}: {one_line(error)}.") from error
            self._instances.append(instance)
            image = instance and record.goal_image_id
            numbers.extend(
                (*record.start_position, *record.start_rotation, *goal, (record.info or NO_INFO).distance, image or 0)
            )
        self._numbers = np.array(numbers).reshape(-1, 12)
        folder = next((name for name in DIFFICULTIES for up in path.parents[:2] if up.name.endswith(f"_{name}")), None)
        self._labels = [(record.info or NO_INFO).label or folder for record in records]

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, index: Any) -> Any:
        *pose, distance, image = self._numbers[index].tolist()
        return Episode(
            self._ids[index],
            self._sources[index],
            start_position=tuple(pose[:3]),
            start_rotation=tuple(pose[3:7]),
            goal_position=tuple(pose[7:]),
            geodesic_distance=distance or None,
            difficulty=self._labels[index] or difficulty_of(distance),
            instance=self._instances[index],
            goal_image_id=int(image),
        )


def _goal(record: _Record) -> _Goal:
    if not record.goals:
        raise ValueError("`goals` is empty" + ("" if record.goal_object_id is None else ", as in Instance-ImageNav"))
    return record.goals[0]


def _instance(record: _Record, keys: Container[str], instance_of: Callable[[str], Instance]) -> Instance:
    if record.goal_object_id is None or record.goal_image_id is None:
        raise ValueError("Instance-ImageNav needs `goal_object_id` and `goal_image_id`")
    if (key := _goal_key(record.scene_id, record.goal_object_id)) not in keys:
        raise ValueError(f"the file's `goals` have no {key!r}")
    if not 0 <= record.goal_image_id < len(instance_of(key).photos):
        raise ValueError(f"its goal has no image {record.goal_image_id}")
    return instance_of(key)


def split_by_scene(episodes: Iterable[Episode]) -> list[tuple[Source, Shard]]:
    runs = itertools.groupby(episodes, lambda episode: episode.source)
    return [(source, functools.partial(tuple, tuple(run))) for source, run in runs]


def write_episode_set(folder: Path, split: str, episodes: EpisodeSet) -> Path:
    """Write `folder/SPLIT.json.gz`, and a file in `folder/content/` for each scene, as habitat-lab reads them.

    Returns the first. A scene is named by its path from scene_datasets/ on, a house as it is exported.
    """
    sources = episodes.scenes()
    if len({source.name for source in sources}) < len(sources):
        raise ImageNavError("Two scenes have the same name, and would share one file in content/. Rename one.")
    for source in sources:
        shards = [shard for owner, shard in zip(episodes.sources, episodes.shards, strict=True) if owner == source]
        _write(folder / "content" / f"{source.name}.json.gz", (one for shard in shards for one in shard()), split)
    _write(folder / f"{split}.json.gz", [], split)
    return folder / f"{split}.json.gz"


def habitat_scene_id(source: Source, split: str) -> str:
    if isinstance(source, SceneFile):
        return source.path.as_posix().rpartition("scene_datasets/")[2]
    return f"houses/{split}/{source.name}/{source.name}.glb"


def _write(path: Path, episodes: Iterable[Episode], split: str) -> None:
    records, goals = [], {}
    for episode in episodes:
        start = episode.start_position, episode.start_rotation
        info = _Info(episode.geodesic_distance, episode.difficulty)
        scene_id = habitat_scene_id(episode.source, split)
        record = _Record(episode.episode_id, scene_id, *start, (_Goal(episode.goal_position),), info)
        if instance := episode.instance:
            record.goals, record.object_category = (), instance.category
            record.goal_object_id, record.goal_image_id = str(instance.object_id), episode.goal_image_id
            goals[_goal_key(record.scene_id, instance.object_id)] = instance
        records.append(record)
    table = {"goals": {key: encode_instance(instance) for key, instance in goals.items()}} if goals else {}
    content = {"imagenav_format_version": FORMAT_VERSION, "episodes": records} | table
    write_file(path, gzip.compress(msgspec.json.encode(content), mtime=0))


@functools.lru_cache(1024)
def _goal_key(scene_id: str, object_id: int | str) -> str:
    return f"{_scene_name(scene_id)}_{object_id}"


def _scene_name(scene_id: str) -> str:
    return scene_name(PureWindowsPath(scene_id).name)  # that kind of path takes either separator


def _json_files(folder: Path) -> list[Path]:
    """One file for each name, also where an unpacked copy lies beside the packed one. macOS leaves ._ files."""
    files = [*folder.glob("[!.]*.json"), *folder.glob("[!.]*.json.gz")]
    return sorted({json_stem(file): file for file in files}.values(), key=lambda file: file.name)


def _read_file(path: Path) -> _File:
    try:
        file = read_json(path, _File | list[_Record])
    except msgspec.ValidationError as error:
        inside = " - at `$" in str(error)
        fault = "has a bad value" if inside else 'is not a list of episodes, nor has one under "episodes"'
        raise ImageNavError(f"{path} {fault}: {one_line(error)}.") from error
    file = file if isinstance(file, _File) else _File(file)
    if file.imagenav_format_version > FORMAT_VERSION:
        raise ImageNavError(f"{path} is in a newer format than {FORMAT_VERSION}, which this release reads. Upgrade it.")
    return file
