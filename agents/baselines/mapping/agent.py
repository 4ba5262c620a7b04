"""A batch of searchers that share one encoder."""

import cmath
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np
import torch
from numpy.typing import ArrayLike

from agents.baselines.mapping.likeness import WORST, Fit, align
from agents.baselines.mapping.searcher import Pose, Searcher, Sighting
from agents.debit.sensing import SensingExtractor, sense
from agents.debit.sizes import RESOLUTION
from agents.layers.extractor import GoalCache
from agents.layers.images import square_images
from agents.layers.policy import GRUPolicy
from imagenav_gym.envs.batch import kept_rows
from imagenav_gym.errors import ImageNavError
from imagenav_gym.tasks import IMAGENAV

if TYPE_CHECKING:
    from agents.checkpoints import Header

SUFFIX = "-map"  # after the name of an agent or a run, it names the map-based agent on that encoder
SENSORS = ["depth", "gps", "compass"]
WORTH_ALIGNING = 0.1  # the encoder's trust


class MapAgent:
    """It has the interface of `agents.loading.Agent`, and draws no random numbers."""

    steps = 0

    def __init__(self, policy: GRUPolicy, header: "Header", path: Path) -> None:
        extractor = policy.features_extractor
        if not isinstance(extractor, SensingExtractor) or header.network.actions != IMAGENAV.actions:
            raise ImageNavError(f"The map-based agent needs the encoder of a debit-nano run, and {path} holds none.")
        self.header, self.path = msgspec.structs.replace(header, name=header.name + SUFFIX), path
        self.env_id, self.protocol = header.env_id, header.protocol
        self.env_kwargs = header.env_kwargs | {"sensors": SENSORS}
        self.belief: np.ndarray | None = None
        self._policy, self._extractor = policy.eval(), extractor
        self._searchers: list[Searcher] = []
        self._goals = GoalCache()

    def act(
        self, observations: Mapping[str, ArrayLike], episode_starts: ArrayLike, deterministic: bool = False
    ) -> np.ndarray:
        starts, keys = np.array(episode_starts, bool).reshape(-1), ["rgb", "imagegoal", *SENSORS]
        if missing := [key for key in keys if key not in observations]:
            raise ImageNavError(f"The agent needs {missing[0]!r}. Make the environment with sensors={SENSORS}.")
        rgb, goals, depth, gps, compass = (np.array(observations[key]) for key in keys)
        camera = self.protocol.camera
        if not (rgb.shape == goals.shape == (len(starts), camera.height, camera.width, 3)):
            raise ImageNavError(
                f"The agent takes a batch of {camera.width} × {camera.height} frames, one for each episode start, and"
                f" got {rgb.shape}. Make the environment with protocol=agent.protocol."
            )
        if self._searchers and len(self._searchers) != len(starts) and not starts.all():
            raise ImageNavError(f"The agent remembers {len(self._searchers)} episodes. Start all anew, or use `keep`.")
        known = self._searchers
        self._searchers = [
            known[row] if known and not start else Searcher(self.protocol) for row, start in enumerate(starts)
        ]

        actions, self.belief = np.zeros(len(starts), int), np.zeros((len(starts), 3), np.float32)
        for row, (searcher, (*offset, trust, visibility)) in enumerate(
            zip(self._searchers, self._sense(rgb, goals), strict=True)
        ):
            pose = float(gps[row, 0]), -float(gps[row, 1]), float(compass[row, 0])
            fit = Fit(np.array(offset), WORST, 0.0)
            if trust > WORTH_ALIGNING:
                fit = align(rgb[row], depth[row, ..., 0], goals[row], camera, fit.pose)
            sighting = Sighting(_beyond(pose, fit.pose), trust, fit.error, fit.share)
            actions[row] = searcher.act(depth[row, ..., 0], pose, sighting)
            place = (complex(*(searcher.lead or sighting).pose[:2]) - complex(*pose[:2])) * cmath.rect(1, -pose[2])
            self.belief[row] = place.real, place.imag, visibility
        return actions

    def probabilities(self, observations: Mapping[str, ArrayLike], episode_starts: ArrayLike) -> np.ndarray:
        return np.eye(IMAGENAV.actions)[self.act(observations, episode_starts)]

    def keep(self, rows: ArrayLike) -> None:
        if self._searchers:
            indices = kept_rows(len(self._searchers), rows)
            self._searchers = [self._searchers[row] for row in indices]
            self._goals.keep(torch.from_numpy(indices))

    @torch.no_grad()
    def _sense(self, rgb: np.ndarray, goals: np.ndarray) -> list[list[float]]:
        """For each row: the goal's metres forward, metres to the left and radians to the left; trust; visibility."""
        own, goal = (square_images(torch.from_numpy(x).to(self._policy.device), RESOLUTION) for x in (rgb, goals))
        with self._policy.autocast():
            sensed = sense(self._extractor.binocular, own, self._goals.encode(self._extractor, goal))
        turn = sensed.heading[:, 1].atan2(sensed.heading[:, 0])
        return torch.column_stack([sensed.place, turn, sensed.trust_logits[:, 0].sigmoid(), sensed.visibility]).tolist()


def _beyond(pose: Pose, offset: np.ndarray) -> Pose:
    place = complex(*pose[:2]) + complex(*offset[:2]) * cmath.rect(1, pose[2])
    return place.real, place.imag, pose[2] + float(offset[2])
