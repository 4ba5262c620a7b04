"""Houses as files, for Habitat or any other tool."""

from collections.abc import Iterable
from pathlib import Path

from imagenav_gym.datasets.dataset import StrPath, open_dataset
from imagenav_gym.datasets.episode_files import write_episodes
from imagenav_gym.datasets.sources import HouseSeed, Source
from imagenav_gym.houses import generate_house
from imagenav_gym.protocols import Protocol
from imagenav_gym.scenes import write_glb


def export_houses(data_root: StrPath, split: str = "val", seeds: Iterable[int] | None = None) -> Path:
    """Write a split's houses, or `seeds` in their place, in Habitat's layout. Return the episodes' index file."""
    root, body = Path(data_root).expanduser(), Protocol().body
    episodes = open_dataset("houses", body, split=split, scenes=None if seeds is None else list(seeds)).episodes
    folder = root / "datasets" / "imagenav" / "houses" / "v1" / split

    def scene_id(source: Source) -> str:
        return f"houses/{split}/{source.name}/{source.name}.glb"

    for shard in episodes.shards:
        of_house = shard()
        house = of_house[0].source
        assert isinstance(house, HouseSeed)
        scene = root / "scene_datasets" / scene_id(house)
        scene.parent.mkdir(parents=True, exist_ok=True)
        write_glb(generate_house(house.seed).parts, scene)
        house.navmesh(*body).save(scene.with_suffix(".navmesh"))
        write_episodes(folder / "content" / f"{house.name}.json.gz", of_house, scene_id)
    index = folder / f"{split}.json.gz"
    write_episodes(index, [], scene_id)
    return index
