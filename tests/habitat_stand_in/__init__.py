"""The tests' side of the stand-in for habitat-sim. `$STAND_IN_PYTHON` runs it in another Python, such as 3.9."""

import json
import os
import sys
from pathlib import Path


class StandIn:
    """Makes workers import the stand-in, which reports to `folder`."""

    def __init__(self, folder, monkeypatch):
        self.folder = folder
        folder.mkdir()
        monkeypatch.setenv("STAND_IN", str(folder))
        monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
        monkeypatch.setenv("HABITAT_PYTHON", os.environ.get("STAND_IN_PYTHON", sys.executable))
        monkeypatch.setenv("HABITAT_DEVICE", "-1")
        monkeypatch.setenv("IMAGENAV_NAVMESHES", str(folder / "navmeshes"))

    def fault(self, fault):
        (self.folder / "fault").write_text(fault)

    def events(self, name):
        path = self.folder / "events"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [event for event in map(json.loads, lines) if event["event"] == name]
