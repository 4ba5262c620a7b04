"""habitat-lab's episode files."""

import functools
import gzip
import itertools
import math
from collections.abc import Callable, Iterable
from pathlib import Path, PureWindowsPath
from typing import Any

import msgspec

from imagenav_gym.datasets.episodes import DIFFICULTIES, Episode, EpisodeSet, Point, Quaternion, Shard, difficulty_of
from imagenav_gym.datasets.instance_files import decode_instance, encode_instance
from imagenav_gym.datasets.sources import SceneFile, Source, scene_name
from imagenav_gym.errors import ImageNavError
from imagenav_gym.jsonfile import read_json
from imagenav_gym.tasks import Task

Locate = Callable[[str, Path], Source | None]  # from a `scene_id` and its file; None leaves the scene's episodes out


class _Goal(msgspec.Struct, gc=False):
    position: Point


class _Info(msgspec.Struct, gc=False):
    geodesic_distance: float | None = None
    difficulty: str | int | float | None = None


class _Record(msgspec.Struct, gc=False, omit_defaults=True):
    """The keys of an episode that matter here. Others are ignored."""

    episode_id: int | str
    scene_id: str
    start_position: Point
    start_rotation: Quaternion
    goals: list[_Goal] | None = None
    info: _Info | None = None
    goal_object_id: str | int | None = None  # these three in Instance-ImageNav
    goal_image_id: int | None = None
    object_category: str | None = None


def episode_files(path: Path) -> tuple[list[Path], list[Path]]:
    """The files of a split's folder or index file: those to read at once, and those that hold one scene each."""
    folder = path if path.is_dir() else path.parent
    content = _json_files(folder / "content")
    if not path.is_dir():
        # Like Habitat, an index brings in content/. Another file that merely lies beside it does not.
        return [path], content if content and (json_stem(path) == folder.name or not _contents(path)[0]) else []
    files = _json_files(folder)
    index = [file for file in files if json_stem(file) == folder.name]
    return (index, content) if index or content else ([], files)


def json_stem(path: Path) -> str:
    return path.name.removesuffix(".gz").removesuffix(".json").removesuffix(".basis")


def read_episodes(path: Path, task: Task, locate: Locate, extra: bool = True) -> list[Episode]:
    """A file's episodes, in order. Those labelled "extra" lie outside Gibson's usual benchmark."""
    records, goals = _contents(path)
    source_of = functools.cache(lambda scene_id: locate(scene_id, path))
    instance_of = functools.cache(lambda key: decode_instance(goals[key]))
    by_folder = next((name for name in DIFFICULTIES for up in path.parents[:2] if up.name.endswith(f"_{name}")), None)

    def episode(record: _Record, source: Source) -> Episode:
        instance, image = None, record.goal_image_id or 0
        if not task.instance_goals:
            if not record.goals:
                raise ValueError("`goals` is empty" + ", as in Instance-ImageNav" * (record.goal_object_id is not None))
        elif record.goal_object_id is None or record.goal_image_id is None:
            raise ValueError("Instance-ImageNav needs `goal_object_id` and `goal_image_id`")
        elif (key := _goal_key(record.scene_id, record.goal_object_id)) not in goals:
            raise ValueError(f"the file's `goals` have no {key!r}")
        elif not 0 <= image < len((instance := instance_of(key)).photos):
            raise ValueError(f"its goal has no image {image}")
        goal = instance.position if instance else (record.goals or [])[0].position
        start, rotation, info = record.start_position, record.start_rotation, record.info or _Info()
        if not (math.isfinite(sum(start + rotation + goal)) and any(rotation)):
            raise ValueError("it has a pose that is not finite or is all 0")
        distance = info.geodesic_distance
        difficulty = (by_folder or difficulty_of(distance or 0)) if info.difficulty is None else str(info.difficulty)
        return Episode(record.episode_id, source, start, rotation, goal, distance, difficulty, instance, image)

    episodes = []
    for record in records:
        if (extra or not record.info or record.info.difficulty != "extra") and (source := source_of(record.scene_id)):
            try:
                episodes.append(episode(record, source))
            except ValueError as error:
                raise ImageNavError(f"{path}, episode {record.episode_id}: {str(error).rstrip('.')}.") from error
    return episodes


def split_by_scene(episodes: Iterable[Episode]) -> list[tuple[Source, Shard]]:
    runs = itertools.groupby(episodes, lambda episode: episode.source)
    return [(source, functools.partial(tuple, tuple(run))) for source, run in runs]


def write_episode_set(folder: Path, split: str, episodes: EpisodeSet) -> Path:
    """Write `folder/SPLIT.json.gz`, and a file in `folder/content/` for each scene, as habitat-lab reads them.

    Returns the first. A scene is named by its path from scene_datasets/ on, a house as it is exported.
    """
    sources = list(dict.fromkeys(episodes.sources))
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
        record = _Record(episode.episode_id, scene_id, *start, [_Goal(episode.goal_position)], info)
        if instance := episode.instance:
            record.goals, record.object_category = [], instance.category
            record.goal_object_id, record.goal_image_id = str(instance.object_id), episode.goal_image_id
            goals[_goal_key(record.scene_id, instance.object_id)] = instance
        records.append(record)
    table = {"goals": {key: encode_instance(instance) for key, instance in goals.items()}} if goals else {}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(msgspec.json.encode({"episodes": records} | table), mtime=0))


def _goal_key(scene_id: str, object_id: int | str) -> str:
    return f"{scene_name(PureWindowsPath(scene_id).name)}_{object_id}"  # that kind of path takes either separator


def _json_files(folder: Path) -> list[Path]:
    """One file for each name, also where an unpacked copy lies beside the packed one. macOS leaves ._ files."""
    files = [*folder.glob("[!.]*.json"), *folder.glob("[!.]*.json.gz")]
    return sorted({json_stem(file): file for file in files}.values(), key=lambda file: file.name)


def _contents(path: Path) -> tuple[list[_Record], dict[str, Any]]:
    """A file's episodes, and its table of Instance-ImageNav goals."""
    data = read_json(path)
    data = data if isinstance(data, dict) else {"episodes": data}
    try:
        return msgspec.convert(data.get("episodes"), list[_Record]), msgspec.convert(data.get("goals") or {}, dict)
    except msgspec.ValidationError as error:
        raise ImageNavError(f'{path} is not a list of episodes, nor has one under "episodes": {error}.') from error
