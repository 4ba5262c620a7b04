import os
import shutil
import sys
from pathlib import Path

import pytest

DATA = Path(__file__).parent / "data"
SHARED = Path(__file__).parents[2] / "shared" / "reference"

# Before the package is imported: tests keep out of the user's cache and data.
os.environ["IMAGENAV_CACHE"] = str(Path(__file__).parents[1] / ".pytest_cache" / "imagenav")
os.environ.pop("IMAGENAV_DATA", None)
# PyTorch's threads wait for each other by spinning, which makes small networks crawl when any core is busy.
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(autouse=True)
def seeded():
    """So that a test draws the same numbers whichever tests its process has run before."""
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(0)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(0)


def recorded(name):
    """The folder of one set recorded from habitat-sim. Only house_a is in the repository; the others may be absent."""
    folder = DATA / name if name.startswith("house_a") else SHARED / "habitat-sim" / name
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent")
    return folder


def place_house_a(path):
    """Put house_a and its navmesh at `path`, under that name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(DATA / "house_a" / ("house_a.basis.glb" if ".basis" in path.name else "house_a.glb"), path)
    shutil.copy(DATA / "house_a" / "house_a.navmesh", path.with_suffix(".navmesh"))
    return path
