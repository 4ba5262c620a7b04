"""Fetching HM3D's example scenes, and writing folders so that they are either whole or absent."""

import contextlib
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO

from imagenav_gym.datasets.folders import LAYOUTS
from imagenav_gym.errors import ImageNavError

EXAMPLE_URL = (
    "https://github.com/matterport/habitat-matterport-3dresearch/raw/main/example/hm3d-example-habitat-v0.2.tar"
)
TERMS_URL = "https://matterport.com/legal/matterport-end-user-license-agreement-academic-use-model-data"
MAX_UNPACKED_BYTES = 10 * 2**30
CHUNK_BYTES = 1 << 18
TIMEOUT = 60  # seconds without a byte

OnProgress = Callable[[int, int | None], object]  # bytes so far, and in all if that is known


@contextlib.contextmanager
def staging(*targets: Path) -> Iterator[Path]:
    """A hidden folder to write `targets` in, on their file system. What `publish` does not move out is removed."""
    try:
        for target in targets:
            if target.exists() and (not target.is_dir() or any(target.iterdir())):
                raise ImageNavError(f"{target} is already there. Move it away, or name another folder.")
        nearest = next(folder for folder in targets[0].absolute().parents if folder.exists())
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=nearest) as folder:
            yield Path(folder)
    except OSError as error:
        raise ImageNavError(f"Cannot write {targets[0]}: {error.strerror or error}. Name another folder.") from error


def publish(folder: Path, target: Path) -> None:
    """Give a finished folder its name."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileNotFoundError):
        target.rmdir()  # only an empty one
    shutil.move(folder, target)


def example_folder(root: Path) -> Path:
    """Where the example split belongs: beside any HM3D scenes that are there, since only one such folder is read."""
    layout = LAYOUTS["hm3d"]
    present = layout.scenes(root, "example") or layout.scenes(root)
    return (present[0].path.parents[2] if present else root / "scene_datasets" / layout.scene_folders[0]) / "example"


def download_example(root: Path, url: str, on_progress: OnProgress) -> Path:
    """Fetch the archive and unpack it under a data root. The caller must have had `TERMS_URL` accepted."""
    target = example_folder(root)
    # The archive has no name, so not even a killed process leaves it behind.
    with staging(target) as scratch, tempfile.TemporaryFile(dir=scratch) as archive:
        _fetch(url, archive, on_progress)
        archive.seek(0)
        try:
            _unpack(archive, scratch / target.name)
        except (tarfile.TarError, EOFError, zlib.error, ImageNavError) as error:
            cause = str(error).partition("\n")[0].rstrip(":")
            raise ImageNavError(f"{url} is not an archive of HM3D scenes: {cause}. Nothing was kept.") from error
        publish(scratch / target.name, target)
    return target


@dataclass
class _Meter:
    """What pooch expects of a progress bar."""

    file: IO[bytes]
    on_progress: OnProgress
    total: int = 0

    def update(self, _: int) -> None:
        self.on_progress(self.file.tell(), self.total or None)

    def reset(self) -> None:
        """The file's position is the count."""

    close = reset


def _fetch(url: str, file: IO[bytes], on_progress: OnProgress) -> None:
    import pooch  # slow to import
    import requests

    try:
        pooch.HTTPDownloader(_Meter(file, on_progress), CHUNK_BYTES, timeout=TIMEOUT)(url, file, None)
    except requests.RequestException as error:
        raise ImageNavError(f"Cannot download {url}: {error}. Nothing was kept; try again.") from error


def _unpack(archive: IO[bytes], folder: Path) -> None:
    """Copy each file to `folder/SCENE/NAME`, whatever lies above its scene's folder. No owner or mode is taken over."""
    size = 0
    with tarfile.open(fileobj=archive) as tar:
        for member in tar:
            anywhere = PureWindowsPath(member.name)  # which takes both kinds of slash, and drives
            if anywhere.anchor or ".." in anywhere.parts or not (member.isfile() or member.isdir()):
                raise ImageNavError(f"its entry {member.name!r} is a link or a device, or points outside the folder")
            if (size := size + member.size) > MAX_UNPACKED_BYTES:
                raise ImageNavError(f"it holds more than {MAX_UNPACKED_BYTES >> 30} GiB")
            if content := tar.extractfile(member):
                path = folder.joinpath(*PurePosixPath(member.name).parts[-2:])
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)
    if not any(folder.glob("*/*.basis.glb")):
        raise ImageNavError("it has no SCENE/NAME.basis.glb")
