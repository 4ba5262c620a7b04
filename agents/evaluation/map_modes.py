"""CoViS-Net's maps without poses, or with true ones, for comparison with those from its predicted poses."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from agents.baselines.estimators import TruePoses, neighbours
from agents.covisnet.agent import Localizer
from agents.covisnet.poses import Poses
from agents.covisnet.robot import Robot
from imagenav_gym.envs.team.core import TeamCore
from imagenav_gym.envs.team.pose_measures import POSITION, ROTATION


class MapMode(Localizer):
    """For one team. The poses that it reports are the network's in either `mode`.

    With "none", a network maps alone, unless it was trained without poses: that one ignores any that it is given.
    """

    def __init__(self, robot: Robot, core: TeamCore, mode: str) -> None:
        super().__init__(robot, dataclasses.replace(core.protocol, maps=False))
        self._truth = TruePoses(core)
        self._alone = mode == "none" and robot.network.shape.map_poses != "none"

    @torch.no_grad()
    def act(self, observations: Mapping[str, ArrayLike], episode_starts: ArrayLike) -> Any:
        estimates, ages = super().act(observations, episode_starts), np.asarray(observations["ages"])
        _, robots, peers = np.array([] if self._alone else neighbours(ages), np.int64).reshape(-1, 3).T
        own = torch.stack([self._inbox.read(0, robot, 0) for robot in range(ages.shape[1])])
        held = [self._inbox.read(0, peer, age) for peer, age in zip(peers, ages[0, robots, peers], strict=True)]
        true = self._truth.act(observations, episode_starts)["poses"][0, robots, peers]
        told, receivers = (torch.from_numpy(values).to(own.device) for values in (true, robots))
        poses = Poses.exact(told[:, POSITION], told[:, ROTATION])
        maps = self.robot.network.maps(own, torch.stack(held) if held else own[:0], poses, receivers)
        return {"poses": estimates, "maps": maps.sigmoid().cpu().numpy()[None]}
