"""Download HM3D's example scenes, which need no account."""

import argparse

from rich.progress import DownloadColumn, TransferSpeedColumn

from imagenav_gym.commands.options import add_data_root, progress_bar
from imagenav_gym.datasets.downloads import EXAMPLE_URL, TERMS_URL, download_example, example_folder
from imagenav_gym.datasets.folders import LAYOUTS
from imagenav_gym.errors import ImageNavError

TERMS = f"""The Habitat-Matterport 3D Research Dataset (HM3D) belongs to Matterport. It is free for academic,
non-commercial research only, under Matterport's End User License Agreement for Academic Use of Model Data:

    {TERMS_URL}

Read it before you download the scenes."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_root(parser)
    parser.add_argument("--accept-terms", action="store_true", help="accept Matterport's terms without being asked")
    parser.add_argument("--url", default=EXAMPLE_URL, help="a mirror of the archive")


def main(arguments: argparse.Namespace) -> None:
    root, layout = arguments.data_root, LAYOUTS["hm3d"]
    if not layout.scenes(root, "example"):
        print(TERMS)
        if not (arguments.accept_terms or _accepts()):
            raise ImageNavError(
                "The terms were not accepted, so nothing was downloaded. Answer yes, or pass --accept-terms."
            )
        with progress_bar(DownloadColumn(), TransferSpeedColumn()) as bar:
            task = bar.add_task("Downloading", total=None)
            print(f"Downloading {arguments.url}")
            download_example(root, arguments.url, lambda done, total: bar.update(task, completed=done, total=total))
    names = ", ".join(scene.name for scene in layout.scenes(root, "example"))
    print(f"{example_folder(root)} holds {names}. Use ImageNav-HM3D-v0 with split='example'.")


def _accepts() -> bool:
    try:
        return input("Do you accept these terms? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False
