"""CoViS-Net as an agent: it reports poses and maps in RelativeLocalization, and drives by PD control in Formation."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from agents.baselines.estimators import guesses, neighbours, team_ages
from agents.covisnet.controller import PDController
from agents.covisnet.nano import NanoCoViSNet
from agents.covisnet.robot import Robot
from agents.layers.devices import autocast
from agents.layers.teams import TeamAgent, read_inbox
from imagenav_gym.envs.team.radio import Inbox
from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import TeamProtocol

log = logging.getLogger("imagenav_gym")


class Localizer:
    """An `Estimator`. Each robot's frame becomes its message, and nothing else of it reaches another robot."""

    def __init__(self, robot: Robot, protocol: TeamProtocol) -> None:
        if robot.format.size > protocol.message_bytes:
            raise ImageNavError(
                f"This network's message has {robot.format.size} bytes, and the radio carries {protocol.message_bytes}."
                f" Give the environment message_bytes={robot.format.size}."
            )
        if isinstance(robot.network, NanoCoViSNet) and protocol.mount != "level":
            log.warning("Nano takes cameras to be level, so its estimates will be poor with mount=%s.", protocol.mount)
        self.robot, self.protocol, self._inbox = robot, protocol, Inbox(protocol)

    def act(self, observations: Mapping[str, ArrayLike], episode_starts: ArrayLike) -> Any:
        network, ages = self.robot.network, team_ages(observations, episode_starts, self.protocol)
        images = torch.from_numpy(np.array(observations["rgb"])).to(network.device).flatten(0, 1)
        teams, robots, peers = edges = np.array(neighbours(ages), np.int64).reshape(-1, 3).T
        with autocast(self.robot.precision, network.device):
            own = network.encode(images)
            self._inbox.post(own.unflatten(0, ages.shape[:2]))
            held = [read_inbox(self._inbox, team, peer, ages[team, robot, peer]) for team, robot, peer in edges.T]
            receivers = torch.from_numpy(teams * ages.shape[1] + robots).to(network.device)
            poses, maps = network.localize(own, torch.stack(held) if held else own[:0], receivers, self.protocol.maps)
        estimates = guesses(self.protocol, len(ages))
        estimates[teams, robots, peers] = poses.as_estimates().cpu().numpy()
        if maps is None:
            return estimates
        return {"poses": estimates, "maps": maps.unflatten(0, ages.shape[:2]).cpu().numpy()}

    def keep(self, rows: ArrayLike) -> None:
        self._inbox.keep(rows)


class CoViSAgent(TeamAgent):
    """It tells the two tasks apart by their observations. `robot` is the same network, as one robot runs it."""

    def __init__(self, robot: Robot, header: Any) -> None:
        super().__init__(header)
        self.robot = robot
        self.feed_forward = False
        """Whether the PD controller adds the leader's estimated velocity, from the next start of all episodes."""
        self._acting: Localizer | PDController | None = None

    @property
    def estimates(self) -> np.ndarray | None:
        """In Formation, the last step's estimates of the leader, in the layout of RelativeLocalization's actions."""
        return getattr(self._acting, "estimates", None)

    def _begin(self, protocol: TeamProtocol, formation: bool) -> None:
        if formation:
            localizer = Localizer(self.robot, dataclasses.replace(protocol, maps=False))
            self._acting = PDController(localizer, protocol, self.feed_forward)
        else:
            self._acting = Localizer(self.robot, protocol)

    def _act(self, observations: Mapping[str, ArrayLike], starts: np.ndarray) -> Any:
        assert self._acting is not None
        return self._acting.act(observations, starts)

    def _keep(self, teams: np.ndarray) -> None:
        assert self._acting is not None
        self._acting.keep(teams)
