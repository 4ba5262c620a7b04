"""Which scenes and episodes an environment plays: Habitat's folders and files, and generated episodes."""

from imagenav_gym.datasets.dataset import Dataset, open_dataset
from imagenav_gym.datasets.episode_files import write_episode_set
from imagenav_gym.datasets.episodes import Episode, EpisodeSet
from imagenav_gym.datasets.export import export_houses

__all__ = ["Dataset", "Episode", "EpisodeSet", "export_houses", "open_dataset", "write_episode_set"]
