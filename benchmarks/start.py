"""From starting Python to the first observation."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks.measure import Effort, Target, table

IMPORT = "import gymnasium as gym, imagenav_gym"
OBSERVE = f"{IMPORT}; gym.make('ImageNav-Houses-v0').reset(seed=0)"


def wall_seconds(*arguments: object, **variables: str) -> tuple[float, str]:
    """How long a Python with these arguments takes, and what it writes to standard error."""
    start, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    return time.perf_counter() - start, done.stderr


def first_observation(effort: Effort) -> list[Target]:
    with tempfile.TemporaryDirectory() as cache:
        cold, said = wall_seconds("-c", OBSERVE, IMAGENAV_CACHE=cache)
        importing, warm = (
            statistics.median(wall_seconds("-c", code, IMAGENAV_CACHE=cache)[0] for _ in range(effort.rounds))
            for code in (IMPORT, OBSERVE)
        )
    with table("Starting", "from starting Python to its end", "seconds", "it says") as row:
        row("`import imagenav_gym`", importing, "")
        row("the first observation, with a warm cache", warm, "")
        row("the first observation, with an empty cache", cold, " ".join(said.split()))
    return [
        Target("first observation, warm: seconds", warm, 2, at_most=True),
        Target("first observation, cold: seconds", cold, 30, at_most=True),
    ]
