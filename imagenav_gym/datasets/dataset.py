"""From an environment's options to its episodes and its rules."""

import functools
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from imagenav_gym import houses
from imagenav_gym.datasets.episode_files import FileEpisodes, episode_files, json_stem, scenes_named, split_by_scene
from imagenav_gym.datasets.episodes import DIFFICULTIES, EpisodeSet, Shard
from imagenav_gym.datasets.folders import (
    INSTANCE_LAYOUTS,
    LAYOUTS,
    SPLIT_NAMES,
    Layout,
    SceneFinder,
    base_split,
    instance_version,
    resolve_root,
)
from imagenav_gym.datasets.instances import GeneratedInstanceEpisodes
from imagenav_gym.datasets.sampling import GeneratedImageNavEpisodes
from imagenav_gym.datasets.sources import HouseSeed, SceneFile, Source, to_source
from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import Protocol, make_protocol
from imagenav_gym.scenes.orientation import check_up
from imagenav_gym.tasks import Task

log = logging.getLogger("imagenav_gym")

GENERATED = "generated"
EPISODES_PER_SCENE = {"train": 3000, None: 300}  # by split, where they are generated
HELD_OUT_EPISODES = 30  # in every other split

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Dataset:
    name: str | None  # "houses", a key of LAYOUTS, or None for the user's own scenes
    split: str | None
    only_split_on_disk: bool  # whether the split stands in for the default one
    scenes: tuple[str, ...] | None  # the names of the scenes, where the user chose them
    episodes: EpisodeSet
    protocol: Protocol

    def sources(self) -> list[Source]:
        """The scenes that the episodes are in, each once."""
        return self.episodes.scenes()

    def describe(self) -> dict[str, Any]:
        return {
            "dataset": self.name,
            "split": self.split,
            "only_split_on_disk": self.only_split_on_disk,
            "scenes": self.scenes and list(self.scenes),
            "episodes": self.episodes.origin,
            "generated": self.episodes.origin == GENERATED,
        }


def open_dataset(
    task: Task,
    dataset: str | None,
    rule_changes: Mapping[str, Any] | None = None,
    *,
    protocol: Protocol | str | Mapping[str, Any] | None = None,
    version: int | str | None = None,
    split: str | None = None,
    default_split: str = "train",
    data_root: StrPath | None = None,
    scenes: Sequence[int | StrPath] | int | StrPath | None = None,
    episodes: StrPath | None = None,
    episodes_per_scene: int | None = None,
    extra_episodes: bool = False,
    up: str | None = None,
    part: tuple[int, int] = (0, 1),
) -> Dataset:
    """Check that the data is there, without loading it. `ImageNavEnv` describes the options."""
    for option, path in ("data_root", data_root), ("episodes", episodes):
        if not isinstance(path, str | os.PathLike | None):
            raise ImageNavError(f"`{option}` must be one path, not {path!r}. If that is its name, put ./ before it.")
    if extra_episodes not in (True, False):
        raise ImageNavError(f"`extra_episodes` must be true or false, not {extra_episodes!r}.")
    root = resolve_root(data_root)
    chosen = None if scenes is None else list(_as_list(scenes))
    if chosen == [] or not (dataset or chosen or episodes):
        raise ImageNavError('No scenes are given. Pass scenes=["flat.glb"], or use ImageNav-Houses-v0 as it is.')
    if split is not None and not (isinstance(split, str) and split.replace("-", "_").isidentifier()):
        raise ImageNavError(f"{split!r} is not the name of a split, such as train or val.")
    paths = [Path(episodes).expanduser().absolute()] if episodes else []
    stands_in = False

    layout, preset = LAYOUTS.get(dataset or ""), task.protocol
    if layout and task.instance_goals:
        version = instance_version(
            root, version, next(iter(paths), None), make_protocol(protocol) if protocol else None
        )
        layout, preset = INSTANCE_LAYOUTS[version], f"instance-v{version}"
    elif version is not None:
        raise ImageNavError("`version` chooses among the published episodes of InstanceImageNav-HM3D-v0 only.")
    rules = make_protocol(protocol or preset, **(rule_changes or {}))

    sources: Sequence[Source]
    if layout:
        if up is not None:
            raise ImageNavError(f"`up` is for your own scenes. {layout.title}'s are oriented as in Habitat.")
        _require_scenes(layout, root)
        if split is None and not paths:
            split = _choose_split(layout, root, default_split)
            stands_in = split != default_split
        paths = paths or _published_episodes(layout, root, split or default_split)
        sources = _select(layout, root, chosen) if chosen else [] if paths else layout.scenes(root, split or "")
        if not (sources or paths):
            found = ", ".join(_splits_on_disk(layout, root)) or "none"
            raise ImageNavError(f"{root} has no {layout.title} scenes or episodes for {split!r}. It has: {found}.")
    elif chosen or dataset is None:
        sources = [to_source(scene, up) for scene in chosen or ()]
    else:
        split = split or (None if paths else default_split)
        if split and split not in houses.SPLITS:
            raise ImageNavError(f"Houses has no split {split!r}. Choose from: {', '.join(houses.SPLITS)}.")
        sources = [HouseSeed(seed) for name, seeds in houses.SPLITS.items() if split in (name, None) for seed in seeds]

    if paths:
        finder = SceneFinder(root, sources, only=bool(layout and chosen), up=check_up(up))
        known = {source.name: source for source in sources or (layout.scenes(root) if layout else ())}
        episode_set = _read(paths, task, finder, known, extra=extra_episodes or dataset != "gibson")
    else:
        episode_set = _generate(task, sources, split, episodes_per_scene, rules.body)
        if layout:
            log.warning("%s has no %s episode files for %s, so episodes are generated.", root, layout.title, split)
    names = tuple(source.name for source in sources) if chosen else None
    return Dataset(dataset, split, stands_in, names, _part(episode_set, *part), rules)


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | os.PathLike) or not hasattr(value, "__iter__") else value


def _require_scenes(layout: Layout, root: Path) -> None:
    if not layout.scenes(root):
        folder = root / "scene_datasets" / layout.scene_folders[0]
        raise ImageNavError(
            f"No {layout.title} scenes: {folder} is missing, or has no {layout.scene_pattern.format(split='SPLIT')}. "
            f"{layout.how_to_get}. If your data is elsewhere, set data_root or $IMAGENAV_DATA. "
            "ImageNav-Houses-v0 needs no data."
        )


def _splits_on_disk(layout: Layout, root: Path) -> list[str]:
    """The splits that can be played. Episodes are a small download, so many users have those of absent scenes."""
    names = {source.name for source in layout.scenes(root)}
    return [
        split
        for split in SPLIT_NAMES
        if layout.scenes(root, split) or any(names & scenes_named(path) for path in layout.episodes(root, split))
    ]


def _choose_split(layout: Layout, root: Path, default: str) -> str:
    splits = _splits_on_disk(layout, root)
    if default in splits:
        return default
    if len(splits) != 1:
        found = ", ".join(splits) or f"none of {', '.join(SPLIT_NAMES)}"
        raise ImageNavError(f"{root} has no {layout.title} {default} split. It has {found}: name one with `split`.")
    log.warning(
        "Using the split %s in place of %s: it is the only one of %s in %s.", *splits, default, layout.title, root
    )
    return splits[0]


def _published_episodes(layout: Layout, root: Path, split: str) -> list[Path]:
    paths = layout.episodes(root, split)
    if paths and not paths[0].is_relative_to(root / "datasets" / layout.episode_folders[0]):
        log.warning("Reading %s, since %s has no %s episodes.", paths[0], layout.episode_folders[0], split)
    if 0 < sum(path.name != split for path in paths) < len(DIFFICULTIES):
        found = " and ".join(path.name for path in paths)
        log.warning("%s has only %s, so these are not all the episodes of %s.", paths[0].parent, found, split)
    if not paths and layout.episodes_url:
        folder = root / "datasets" / layout.episode_folders[0]
        raise ImageNavError(
            f"{folder / split} is missing, and goals cannot be generated for scans. Unpack {layout.episodes_url} as "
            f"{folder}, or name another `version` or `split`."
        )
    if not paths and split != base_split(split):
        raise ImageNavError(
            f"The episodes of {split} are missing from {root / 'datasets' / layout.episode_folders[0]}."
        )
    return paths


def _select(layout: Layout, root: Path, chosen: Sequence[Any]) -> list[SceneFile]:
    """A data set's scenes by name, by folder name or by path."""
    known = {key: scene for scene in layout.scenes(root) for key in (scene.name, scene.path.parent.name, scene.path)}
    keys = [str(scene) if str(scene) in known else Path(str(scene)).expanduser().absolute() for scene in chosen]
    for scene, key in zip(chosen, keys, strict=True):
        if key not in known:
            raise ImageNavError(f"`scenes` names {scene!r}, which is not one of the {layout.title} scenes in {root}.")
    return [known[key] for key in keys]


def _read(paths: list[Path], task: Task, finder: SceneFinder, known: Mapping[str, Source], extra: bool) -> EpisodeSet:
    """`known` names the scenes that are surely there. The files of others are read now, to fail before training."""
    shards: list[tuple[Source, Shard]] = []
    for path in paths:
        indices, per_scene = episode_files(path)
        if finder.only:
            per_scene = [file for file in per_scene if json_stem(file) in known] or per_scene
        for file in indices + per_scene:
            shard = functools.partial(FileEpisodes, file, task, finder, extra)
            if file in per_scene and json_stem(file) in known:
                shards.append((known[json_stem(file)], shard))
            else:
                shards += split_by_scene(shard())
    origin = ", ".join(
        str(path.relative_to(finder.root) if path.is_relative_to(finder.root) else path) for path in paths
    )
    episodes = EpisodeSet(shards, origin)
    if not episodes.has(0):
        raise ImageNavError(f"There are no episodes in {origin}{' for these scenes' if finder.only else ''}.")
    return episodes


def _generate(
    task: Task, sources: Sequence[Source], split: str | None, count: int | None, body: tuple[float, float]
) -> EpisodeSet:
    if count is None:
        count = EPISODES_PER_SCENE.get(split, HELD_OUT_EPISODES)
    if not isinstance(count, Real) or not 0 < count <= 10**6 or count % 1:
        raise ImageNavError(f"`episodes_per_scene` must be a whole number from 1 to a million, not {count!r}.")
    if task.instance_goals and not all(isinstance(scene, HouseSeed) for scene in sources):
        raise ImageNavError("Instance-ImageNav goals can be generated only in houses. For a file, give `episodes` too.")
    kind = GeneratedInstanceEpisodes if task.instance_goals else GeneratedImageNavEpisodes
    shards = [(scene, functools.partial(kind, scene, split, int(count), body)) for scene in sources]
    return EpisodeSet(shards, GENERATED)


def _part(episodes: EpisodeSet, rank: int, world: int) -> EpisodeSet:
    """Every `world`-th scene, for one of several processes; all of them if there are too few to go round."""
    if not 0 <= rank < world:
        raise ImageNavError(f"`part` is (rank, number of ranks), with ranks counted from 0, not {(rank, world)}.")
    sources = episodes.scenes()
    if world == 1 or len(sources) < world:
        return episodes
    mine = set(sources[rank::world])
    pairs = zip(episodes.sources, episodes.shards, strict=True)
    return EpisodeSet([pair for pair in pairs if pair[0] in mine], episodes.origin)
