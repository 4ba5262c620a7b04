"""Time the project beside its peers, and print Markdown tables. docs/performance.md gives the method.

The parts that draw with OpenGL need the `benchmarks` extra and Mesa's EGL. Linux only.
"""

import argparse
import importlib.metadata
import os
import platform
import re
import sys
import time
from pathlib import Path

from benchmarks.measure import EFFORTS, Failed, fresh, print_targets

GROUPS = {  # each part's function, and the cores that it has
    "targets": {
        "start": ("start.first_observation", 2),
        "opengl": ("environment.beside_opengl", 1),
        "cores": ("environment.single_and_two_cores", 2),
        "tenfold": ("scaling.tenfold", 1),
        "robot": ("robot.one_robot", 2),
        "ppo": ("ppo.beside_stock", 1),
        "memory": ("training.adapted_memory", 2),
    },
    "breadth": {
        "interfaces": ("environment.interfaces", 1),
        "host": ("environment.host", 1),
        "pictures": ("environment.pictures", 1),
        "batches": ("environment.batches", 2),
        "scenes": ("scaling.scenes", 1),
        "houses": ("scaling.houses", 1),
        "stages": ("training.every_stage", 2),
        "long-episodes": ("ppo.in_long_episodes", 1),
        "commands": ("commands.commands", 2),
    },
}
PARTS = GROUPS["targets"] | GROUPS["breadth"]


def describe_machine() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("torch", "numba"))
    return f"{models[0]}, {len(os.sched_getaffinity(0))} core(s); Python {platform.python_version()}, {versions}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    listed = "; ".join(f"{group}, which is {', '.join(parts)}" for group, parts in GROUPS.items())
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{listed} (default: all)")
    parser.add_argument("--effort", choices=EFFORTS, default="normal", help="a rehearsal only shows that it runs")
    arguments = parser.parse_args()
    names = [part for name in arguments.parts or GROUPS for part in GROUPS.get(name, [name])]
    if unknown := [name for name in names if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}. Choose from: {', '.join([*GROUPS, *PARTS])}")

    print(f"{describe_machine()}; effort: {arguments.effort}", flush=True)
    targets, failures = [], []
    for name in dict.fromkeys(names):
        (function, cores), start = PARTS[name], time.monotonic()
        try:
            targets += fresh(function, EFFORTS[arguments.effort], cores=cores) or []
        except Failed:
            failures.append(name)
        print(f"\n<!-- {name}: {time.monotonic() - start:.0f} s -->", flush=True)
    if targets and arguments.effort != "rehearsal":
        print_targets(targets)
    if failures:
        sys.exit(f"These parts failed: {', '.join(failures)}.")


if __name__ == "__main__":
    main()
