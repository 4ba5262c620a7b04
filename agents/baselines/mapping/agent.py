"""A batch of searchers that share one encoder."""

import cmath
import math
from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import ArrayLike

from agents.baselines.mapping.likeness import align
from agents.baselines.mapping.searcher import Pose, Searcher, Sighting
from agents.debit.sensing import SensingExtractor, sense
from agents.debit.sizes import RESOLUTION
from agents.layers.extractor import GoalCache
from agents.layers.images import square_images
from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import Protocol

SENSORS = ["depth", "gps", "compass"]
WORTH_ALIGNING = 0.1  # the encoder's trust


class MapPolicy:
    """It draws no random numbers: one action has all the probability."""

    def __init__(self, extractor: SensingExtractor, protocol: Protocol) -> None:
        self.extractor, self.protocol = extractor, protocol
        self.searchers: list[Searcher] = []
        self._goals = GoalCache()

    @torch.no_grad()
    def step(self, observations: Mapping[str, ArrayLike], starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's action, and the place in its own frame of the sighting that it follows, with its score."""
        keys = ["rgb", "imagegoal", *SENSORS]
        if missing := [key for key in keys if key not in observations]:
            raise ImageNavError(f"The agent needs {missing[0]!r}. Make the environment with sensors={SENSORS}.")
        rgb, goals, depth, gps, compass = (np.array(observations[key]) for key in keys)
        device = next(self.extractor.parameters()).device
        own, goal = (square_images(torch.from_numpy(images).to(device), RESOLUTION) for images in (rgb, goals))
        sensed = sense(self.extractor.binocular, own, self._goals.encode(self.extractor, goal))
        offsets = torch.column_stack([sensed.place, sensed.heading[:, 1].atan2(sensed.heading[:, 0])]).cpu().numpy()
        trusts = sensed.trust_logits[:, 0].sigmoid().tolist()

        self.searchers = [Searcher(self.protocol) if start else self.searchers[row] for row, start in enumerate(starts)]
        actions, beliefs = np.zeros(len(starts), int), np.zeros((len(starts), 3), np.float32)
        for row, searcher in enumerate(self.searchers):
            pose = float(gps[row, 0]), -float(gps[row, 1]), float(compass[row, 0])
            sighting = Sighting(pose, 0.0, math.inf, 0.0)
            if trusts[row] > WORTH_ALIGNING:
                fit = align(rgb[row], depth[row, ..., 0], goals[row], self.protocol.camera, offsets[row].astype(float))
                sighting = Sighting(_beyond(pose, fit.pose), trusts[row], fit.error, fit.share)
            actions[row] = searcher.act(depth[row, ..., 0], pose, sighting)
            if lead := searcher.lead:
                place = (complex(*lead.pose[:2]) - complex(*pose[:2])) * cmath.rect(1, -pose[2])
                beliefs[row] = place.real, place.imag, lead.score
        return actions, beliefs

    def keep(self, rows: np.ndarray) -> None:
        self.searchers = [self.searchers[row] for row in rows]
        self._goals.keep(torch.from_numpy(rows))


def _beyond(pose: Pose, offset: np.ndarray) -> Pose:
    place = complex(*pose[:2]) + complex(*offset[:2]) * cmath.rect(1, pose[2])
    return place.real, place.imag, pose[2] + float(offset[2])
