"""Top-down pictures of some of an entry's successes and failures, from replays of its actions."""

import base64
import contextlib
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from agents.evaluation.boards import Entry
from agents.evaluation.navigation import NAVIGATION, NavigationRow, replay
from agents.evaluation.results import close
from agents.evaluation.verification import reopen
from imagenav_gym.envs.attempt import Attempt
from imagenav_gym.envs.drawing import draw_map
from imagenav_gym.errors import ImageNavError

PICTURES = 6
SIDE = 360  # pixels
NARROWEST, MARGIN = 8.0, 1.5  # metres that a picture shows, and that it shows round the paths


@dataclass(frozen=True)
class Picture:
    row: NavigationRow
    outcome: str
    png: str  # in base 64


def choose(rows: Sequence[NavigationRow]) -> list[NavigationRow]:
    """Half successes and half failures as far as there are any, each evenly spread from short episodes to long."""
    by_length = sorted(rows, key=lambda row: row.start_distance)
    successes, failures = ([row for row in by_length if bool(row.success) == kind] for kind in (True, False))
    good = min(len(successes), max(PICTURES // 2, PICTURES - len(failures)))
    counts = (successes, good), (failures, min(len(failures), PICTURES - good))
    return [kind[(2 * number + 1) * len(kind) // (2 * count)] for kind, count in counts for number in range(count)]


def draw_paths(entry: Entry) -> list[Picture]:
    """Raises the project's error if the scenes are not here, or are not those that were played."""
    pictures = []
    with contextlib.closing(reopen(entry.result)) as core:
        for row in choose(entry.result.episodes):
            attempt = replay(row, core.episodes[row.index], core.protocol, core.task.actions).attempt
            if not (
                close(row.start_distance, attempt.start_distance) and close(row.distance_to_goal, attempt.distance)
            ):
                raise ImageNavError(f"Here the actions of {attempt.episode} lead elsewhere.")
            png = io.BytesIO()
            _close_up(attempt).quantize(64, Image.Quantize.FASTOCTREE).save(png, "png")
            outcome = NAVIGATION.outcomes[row.outcome] if row.outcome else "success" if row.success else "failure"
            pictures.append(Picture(row, outcome, base64.b64encode(png.getvalue()).decode()))
    return pictures


def _close_up(attempt: Attempt) -> Image.Image:
    floor = draw_map(attempt)
    shortest = attempt.navmesh.path(attempt.episode.start_position, attempt.first_target)
    points = np.reshape(floor.pixels(np.vstack([attempt.trail, shortest])), (-1, 2))
    low, high, whole = points.min(axis=0), points.max(axis=0), floor.image.width
    side = min(max((high - low).max() + 2 * MARGIN * floor.scale, NARROWEST * floor.scale), whole)
    left, top = ((low + high - side) / 2).clip(0, whole - side).astype(int).tolist()
    return floor.image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, (left, top, left + int(side), top + int(side)))
