"""Write an environment's generated episodes in habitat-lab's format."""

import argparse
import contextlib
from pathlib import Path

from imagenav_gym.commands.options import add_env_options, env_options, progress_bar
from imagenav_gym.datasets import write_episode_set
from imagenav_gym.datasets.downloads import publish, staging
from imagenav_gym.envs.registration import make_core


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_env_options(parser)
    parser.add_argument("--per-scene", type=int, metavar="N", help="default: as many as the environment generates")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER", help="a new or empty folder")


def main(arguments: argparse.Namespace) -> None:
    target = arguments.output.expanduser().absolute()
    options = env_options(arguments, episodes_per_scene=arguments.per_scene)
    with contextlib.closing(make_core(arguments.env, **options)) as core, staging(target) as scratch:
        scenes = len(core.dataset.sources())
        with progress_bar() as bar:
            bar.add_task(f"Writing the episodes of {scenes} scene(s)", total=None)
            index = write_episode_set(scratch / "episodes", core.split or target.name, core.episodes)
        publish(index.parent, target)
    print(f"Wrote the episodes of {scenes} scene(s) ({core.episodes.origin}): {target / index.name}, and content/.")
