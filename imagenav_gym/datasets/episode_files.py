"""habitat-lab's episode files."""

import functools
import gzip
import itertools
import json
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated

import msgspec

from imagenav_gym.datasets.episodes import DIFFICULTIES, Episode, Point, Quaternion, Shard
from imagenav_gym.datasets.sources import Source
from imagenav_gym.errors import ImageNavError
from imagenav_gym.jsonfile import read_json

Locate = Callable[[str, Path], Source | None]  # from a `scene_id` and its file; None leaves the scene's episodes out


class _Goal(msgspec.Struct, gc=False):
    position: Point


class _Info(msgspec.Struct, gc=False):
    geodesic_distance: float | None = None
    difficulty: str | int | float | None = None


class _Record(msgspec.Struct, gc=False):
    """The keys of an episode that matter here. Others are ignored."""

    episode_id: int | str
    scene_id: str
    start_position: Point
    start_rotation: Quaternion
    goals: Annotated[list[_Goal], msgspec.Meta(min_length=1)]
    info: _Info | None = None


def episode_files(path: Path) -> tuple[list[Path], list[Path]]:
    """The files of a split's folder or index file: those to read at once, and those that hold one scene each."""
    folder = path if path.is_dir() else path.parent
    content = _json_files(folder / "content")
    if not path.is_dir():
        # Like Habitat, an index brings in content/. Another file that merely lies beside it does not.
        return [path], content if content and (json_stem(path) == folder.name or not _records(path)) else []
    files = _json_files(folder)
    index = [file for file in files if json_stem(file) == folder.name]
    return (index, content) if index or content else ([], files)


def json_stem(path: Path) -> str:
    return path.name.removesuffix(".gz").removesuffix(".json").removesuffix(".basis")


def read_episodes(path: Path, locate: Locate, extra: bool = True) -> list[Episode]:
    """A file's episodes, in order. Those labelled "extra" lie outside Gibson's usual benchmark."""
    source_of = functools.cache(lambda scene_id: locate(scene_id, path))
    by_folder = next((name for name in DIFFICULTIES for up in path.parents[:2] if up.name.endswith(f"_{name}")), None)
    episodes = []
    for record in _records(path):
        info = record.info or _Info()
        difficulty = by_folder or _by_distance(info) if info.difficulty is None else str(info.difficulty)
        if (extra or difficulty != "extra") and (source := source_of(record.scene_id)):
            start, rotation, goal = record.start_position, record.start_rotation, record.goals[0].position
            if not (math.isfinite(sum(start + rotation + goal)) and any(rotation)):
                raise ImageNavError(f"{path}: episode {record.episode_id} has a pose that is not finite or is all 0.")
            episodes.append(
                Episode(record.episode_id, source, start, rotation, goal, info.geodesic_distance, difficulty)
            )
    return episodes


def split_by_scene(episodes: Iterable[Episode]) -> list[tuple[Source, Shard]]:
    runs = itertools.groupby(episodes, lambda episode: episode.source)
    return [(source, functools.partial(tuple, tuple(run))) for source, run in runs]


def write_episodes(path: Path, episodes: Iterable[Episode], scene_id: Callable[[Source], str]) -> None:
    """Write a .json.gz file that habitat-lab reads."""
    records = [
        _Record(
            episode.episode_id,
            scene_id(episode.source),
            episode.start_position,
            episode.start_rotation,
            [_Goal(episode.goal_position)],
            _Info(episode.geodesic_distance, episode.difficulty),
        )
        for episode in episodes
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(json.dumps({"episodes": msgspec.to_builtins(records)}).encode(), mtime=0))


def _json_files(folder: Path) -> list[Path]:
    """One file for each name, also where an unpacked copy lies beside the packed one. macOS leaves ._ files."""
    files = [*folder.glob("[!.]*.json"), *folder.glob("[!.]*.json.gz")]
    return sorted({json_stem(file): file for file in files}.values(), key=lambda file: file.name)


def _records(path: Path) -> list[_Record]:
    data = read_json(path)
    try:
        return msgspec.convert(data.get("episodes") if isinstance(data, dict) else data, list[_Record])
    except msgspec.ValidationError as error:
        raise ImageNavError(
            f'{path} is not a list of ImageNav episodes, nor has one under "episodes": {error}.'
        ) from error


def _by_distance(info: _Info) -> str | None:
    distance = info.geodesic_distance or 0
    return next((name for name, (shortest, longest) in DIFFICULTIES.items() if shortest <= distance < longest), None)
