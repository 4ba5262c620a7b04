"""The variance under which an invisible pair counts as "filtered". It is chosen on validation data."""

import math
import os
from typing import Any

from agents.evaluation.results import read_result
from imagenav_gym.envs.team.pose_measures import ScoredPairs, choose_threshold
from imagenav_gym.errors import ImageNavError
from imagenav_gym.tasks import LOCALIZATION


def read_threshold(given: Any) -> float:
    """From a number in m², or from a result file, half of whose invisible pairs it then keeps."""
    if isinstance(given, str | os.PathLike):
        result = read_result(given)
        if result.task != LOCALIZATION.name or result.env["split"] == "test":
            raise ImageNavError(f"A threshold is chosen on a val result of {LOCALIZATION.name}, and {given} is none.")
        return choose_threshold(ScoredPairs.join([row.scored_pairs() for row in result.episodes]))
    if isinstance(given, bool) or not (isinstance(given, int | float) and 0 < given < math.inf):
        raise ImageNavError(f"The threshold must be a positive number of m², or a result file, not {given!r}.")
    return float(given)
