"""Where Habitat keeps each data set, under a data root."""

import os
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from imagenav_gym.datasets.episode_files import episode_files
from imagenav_gym.datasets.episodes import DIFFICULTIES
from imagenav_gym.datasets.sources import SceneFile, Source, scene_name
from imagenav_gym.errors import ImageNavError
from imagenav_gym.files import one_line
from imagenav_gym.protocols import PRESETS, Protocol

SPLIT_NAMES = ("train", "val", "test", "minival", "example")


@dataclass(frozen=True)
class Layout:
    """One published data set."""

    title: str
    scene_folders: tuple[str, ...]  # under scene_datasets/
    scene_pattern: str  # under a scene folder
    episode_folders: tuple[str, ...]  # under datasets/; the first that has the split is read
    how_to_get: str
    held_out: Mapping[str, str] = field(default_factory=dict)  # by name, where folders do not tell; the rest is train
    episodes_url: str | None = None  # for a task whose episodes cannot be generated

    def scenes(self, root: Path, split: str = "*") -> list[SceneFile]:
        """The scenes of a split that are on disk, in the order of their paths."""
        split = base_split(split)
        folders = [root / "scene_datasets" / folder for folder in self.scene_folders]
        found = (sorted(folder.glob(self.scene_pattern.format(split=split))) for folder in folders)
        paths = next(filter(None, found), [])
        sources = [SceneFile(path) for path in paths if not path.name.startswith(".") and ".semantic" not in path.name]
        if self.held_out and split != "*":
            return [source for source in sources if self._split_of(source.name) == split]
        return sources

    def episodes(self, root: Path, split: str) -> list[Path]:
        """The folders that hold a split's episodes: its own, or else one for each difficulty."""
        for folder in self.episode_folders:
            for names in [split], [f"{split}_{difficulty}" for difficulty in DIFFICULTIES]:
                paths = [root / "datasets" / folder / name for name in names]
                if paths := [path for path in paths if path.is_dir() and any(episode_files(path))]:
                    return paths
        return []

    def _split_of(self, name: str) -> str:
        return next((split for split, names in self.held_out.items() if name in names.split()), "train")


LAYOUTS = {
    "hm3d": Layout(
        "HM3D",
        ("hm3d", "hm3d_v0.2"),
        "{split}/*/*.basis.glb",
        ("imagenav/hm3d/v1",),
        "Request access at https://aihabitat.org/datasets/hm3d/ and unpack the habitat archives there, one folder "
        "for each split. The example scenes need no account: python -m imagenav_gym download",
    ),
    "gibson": Layout(
        "Gibson",
        ("gibson",),
        "*.glb",
        ("imagenav/gibson/v1", "pointnav/gibson/v1"),
        "Sign the agreement at https://github.com/StanfordVL/GibsonEnv and unpack the data set for Habitat there",
        {
            "val": "Cantwell Denmark Eastville Edgemere Elmira Eudora Greigsville Mosquito Pablo Ribera Sands Scioto "
            "Sisters Swormville"
        },
    ),
    "mp3d": Layout(
        "MP3D",
        ("mp3d",),
        "*/*.glb",
        ("imagenav/mp3d/v1",),
        "Sign the agreement at https://niessner.github.io/Matterport/ and unpack the habitat task data there",
        {
            "val": "2azQ1b91cZZ 8194nk5LbLH EU6Fwq7SyZv QUCTc6BB5sX TbHJrupSAjP X7HyMhZNoso Z6MFQCViBuw oLBMNvg9in8 "
            "pLe4wQe7qrG x8F5xyUWy9e zsNo4HB9uLZ",
            "test": "2t7WUuJeko7 5ZKStnWn8Zo ARNzJeq3xxb RPmz2sHmrrY UwV83HsGsw3 Vt2qJdWjCF2 WYY7iVyf5p8 YFuZgdQ5vWj "
            "YVUC4YcDtcY fzynW3qQPVF gYvKGZ5eRqb gxdoqLR6rwA jtcxE69GiFV pa4otMbVnkk q9vSo1VnCiC rqfALeAoiTq "
            "wc2JMjhGNzB yqstnuAEVhm",
        },
    ),
}


INSTANCE_LAYOUTS = {  # by version of the episodes, newest first
    version: replace(
        LAYOUTS["hm3d"],
        episode_folders=(
            f"instance_imagenav/hm3d/v{version}",
            f"instance_imagenav/hm3d/instance_imagenav_hm3d_v{version}",
        ),
        episodes_url="https://dl.fbaipublicfiles.com/habitat/data/datasets/imagenav/hm3d/"
        f"v{version}/instance_imagenav_hm3d_v{version}.zip",
    )
    for version in (3, 2, 1)
}


def instance_version(root: Path, version: int | str | None, episodes: Path | None, protocol: Protocol | None) -> int:
    """The version that is named, else that of the episodes' folder, else the protocol's, else the newest on disk."""
    if version is not None:
        if str(version).removeprefix("v") not in map(str, INSTANCE_LAYOUTS):
            raise ImageNavError(f"Instance-ImageNav has the versions 1, 2 and 3, not {version!r}.")
        return int(str(version)[-1])
    folders = [part.removeprefix("instance_imagenav_hm3d_") for part in episodes.parts[-4:]] if episodes else []
    tests: list[Callable[[int], object]] = [
        lambda number: f"v{number}" in folders,
        lambda number: protocol and replace(protocol, input_size=None) == PRESETS[f"instance-v{number}"],
        lambda number: (
            not episodes
            and any((root / "datasets" / name).is_dir() for name in INSTANCE_LAYOUTS[number].episode_folders)
        ),
    ]
    return next((number for test in tests for number in INSTANCE_LAYOUTS if test(number)), 3)


def resolve_root(data_root: str | os.PathLike[str] | None = None) -> Path:
    return Path(data_root or os.environ.get("IMAGENAV_DATA") or "data").expanduser().absolute()


def base_split(split: str) -> str:
    """`val` for `val_easy`."""
    base, _, suffix = split.rpartition("_")
    return base if suffix in DIFFICULTIES else split


@dataclass(frozen=True)
class SceneFinder:
    """Finds the scene that an episode's `scene_id` means."""

    root: Path
    given: Sequence[Source] = ()  # preferred to any file of the same name
    only: bool = False  # whether to leave out the episodes of other scenes, rather than look for them on disk
    up: str | None = None  # of the scenes that are found on disk

    def __call__(self, scene_id: str, file: Path) -> Source | None:
        path = PurePosixPath(scene_id.replace("\\", "/"))
        name = _composed(scene_name(path.name))
        named = [source for source in self.given if _composed(source.name) == name]
        if len(named) > 1:
            shared = {source: _shared_ending(source, path) for source in named}
            named = [source for source, length in shared.items() if length == max(shared.values())]
            if len(named) != 1:
                raise ImageNavError(f"{file}: the scene_id {scene_id!r} does not tell apart the scenes of that name.")
        if named or self.only:
            return next(iter(named), None)

        first, *rest = PurePosixPath(str(path).rpartition("scene_datasets/")[2] or "?").parts or ("?",)
        aliases = next((layout.scene_folders for layout in LAYOUTS.values() if first in layout.scene_folders), ())
        places = [self.root.joinpath("scene_datasets", folder, *rest) for folder in (first, *aliases)]
        for place in *places, file.parent / path, Path(path).absolute():
            if os.path.isfile(place):  # noqa: PTH113 - which takes any text, even a name that is too long
                return SceneFile(place, self.up)
        raise ImageNavError(
            f"{file} has episodes in the scene {one_line(repr(scene_id))}, but {one_line(places[0])} is missing. "
            "Put the scene there, or name the scenes that you have with `scenes`."
        )


def _composed(name: str) -> str:
    """macOS stores an accent apart from its letter, and other systems as one character with it."""
    return unicodedata.normalize("NFC", name)


def _shared_ending(source: Source, path: PurePosixPath) -> int:
    """In how many of their last components a scene's path and a `scene_id` agree."""
    own = source.path.parts if isinstance(source, SceneFile) else ()
    return sum(own[-count:] == path.parts[-count:] for count in range(1, len(path.parts) + 1))
