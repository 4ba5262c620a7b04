"""The commands, each run as `python -m zoo.NAME`: train, evaluate, leaderboard, enjoy and export."""

import importlib.util
import sys
from pathlib import Path

# `agents` is a common name: openai-agents installs a package of that name too.
_agents = importlib.util.find_spec("agents")
_places = list(_agents.submodule_search_locations or []) if _agents else []
if _agents and not any((Path(place) / "debit").is_dir() for place in _places):
    sys.exit(
        f"error: another module named `agents` ({_agents.origin or _places[0]}) hides the one of imagenav-gym. "
        "Rename it, or install imagenav-gym in a virtual environment of its own."
    )
