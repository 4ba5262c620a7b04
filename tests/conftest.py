from pathlib import Path

import pytest

DATA = Path(__file__).parent / "data"
SHARED = Path(__file__).parents[2] / "shared" / "reference"


def recorded(name):
    """The folder of one set recorded from habitat-sim. Only house_a is in the repository; the others may be absent."""
    folder = DATA / name if name.startswith("house_a") else SHARED / "habitat-sim" / name
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent")
    return folder
