"""Houses as files, for Habitat or any other tool."""

from collections.abc import Iterable
from pathlib import Path

from imagenav_gym.datasets.dataset import StrPath, open_dataset
from imagenav_gym.datasets.episode_files import habitat_scene_id, write_episode_set
from imagenav_gym.datasets.sources import HouseSeed
from imagenav_gym.houses import generate_house
from imagenav_gym.scenes import write_glb
from imagenav_gym.tasks import IMAGENAV


def export_houses(data_root: StrPath, split: str = "val", seeds: Iterable[int] | None = None) -> Path:
    """Write a split's houses, or `seeds` in their place, in Habitat's layout. Return the episodes' index file."""
    root = Path(data_root).expanduser()
    dataset = open_dataset(IMAGENAV, "houses", split=split, scenes=None if seeds is None else list(seeds))
    for house in dataset.sources():
        assert isinstance(house, HouseSeed)
        scene = root / "scene_datasets" / habitat_scene_id(house, split)
        write_glb(generate_house(house.seed).parts, scene)
        house.navmesh(*dataset.protocol.body).save(scene.with_suffix(".navmesh"))
    return write_episode_set(root / "datasets" / "imagenav" / "houses" / "v1" / split, split, dataset.episodes)
