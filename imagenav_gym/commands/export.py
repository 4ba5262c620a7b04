"""Write generated houses in Habitat's layout: a .glb and a .navmesh for each, and their episodes."""

import argparse
from pathlib import Path

from imagenav_gym.commands.options import add_data_root, progress_bar
from imagenav_gym.datasets import export_houses
from imagenav_gym.datasets.downloads import publish, staging
from imagenav_gym.houses import SPLITS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_root(parser)
    parser.add_argument("--split", default="val", choices=SPLITS, help="default: val")
    parser.add_argument("--seeds", type=int, nargs="+", metavar="N", help="houses in place of the split's own")


def main(arguments: argparse.Namespace) -> None:
    root, split = arguments.data_root, arguments.split
    folders = Path("scene_datasets/houses", split), Path("datasets/imagenav/houses/v1", split)
    with staging(*(root / folder for folder in folders)) as scratch:
        with progress_bar() as bar:
            bar.add_task("Exporting", total=None)
            index = export_houses(scratch, split, arguments.seeds).relative_to(scratch)
        for folder in folders:
            publish(scratch / folder, root / folder)
    print(f"Wrote the houses to {root / folders[0]}, and their episodes to {root / index}.")
