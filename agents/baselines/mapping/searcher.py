"""One episode of the map-based agent: explore, walk to where the goal seems to be, check it there, and stop."""

import math
from typing import NamedTuple

import numpy as np

from agents.baselines.mapping import grid
from imagenav_gym.protocols import Action, Protocol

Pose = tuple[float, float, float]
"""Metres forward, metres to the left, and radians to the left, in the frame in which the episode began."""

SIGHTS = (4.0, 2.0)  # metres within which floor counts as seen: on the first tour of the house, and on later ones
FAINT, WORTH_A_LOOK, SURE = 0.18, 0.35, 0.65  # scores: checked after the first tour, checked at once, and stopped at
HALF_LIKE = 12.0  # the difference of colours that halves a score
REPLAN = 5  # steps
LONGEST_WAY = 45.0  # in the map's prices
PATIENCE = 150  # steps towards one sighting or frontier
LAST_STEPS = 150  # of the episode, kept for returning to the best sighting


class Sighting(NamedTuple):
    pose: Pose
    trust: float
    """The encoder's, from 0 to 1."""
    error: float
    share: float
    """As in `Fit`."""

    @property
    def score(self) -> float:
        """From 0 to 1. Small patches of wall match by chance, so they count for less."""
        return self.trust * self.share**0.1 / (1 + (self.error / HALF_LIKE) ** 2)


class Searcher:
    def __init__(self, protocol: Protocol) -> None:
        self.protocol = protocol
        self.costs = np.ones((grid.SIDE, grid.SIDE), np.uint8)
        self.seen = np.zeros((grid.SIDE, grid.SIDE), bool)
        self.lead: Sighting | None = None
        """The sighting that it is walking to."""
        self._hints: list[Sighting] = []
        self._checked: list[tuple[float, Sighting]] = []
        self._pose: Pose = (0.0, 0.0, 0.0)
        self._way = np.zeros((0, 2))
        self._frontier: tuple[int, int] | None = None
        self._action = Action.STOP
        self._steps = self._planned = self._led = self._toured = 0
        self._arrived = self._returning = False

    def act(self, depth: np.ndarray, pose: Pose, sighting: Sighting) -> Action:
        self._map(depth, pose)
        self._consider(sighting)
        self._action = self._pursue(self.lead, sighting) if self.lead else self._explore()
        self._steps += 1
        return self._action

    def _map(self, depth: np.ndarray, pose: Pose) -> None:
        protocol, camera = self.protocol, self.protocol.camera
        if self._action == Action.FORWARD and math.dist(pose[:2], self._pose[:2]) < 0.95 * protocol.forward_step:
            reach = protocol.body_radius + grid.CELL / 2
            grid.block(self.costs, pose[0] + reach * math.cos(pose[2]), pose[1] + reach * math.sin(pose[2]))
            self._way = self._way[:0]
        self._pose = pose
        heights, sight = (protocol.camera_height, protocol.body_height), SIGHTS[self._toured > 0]
        grid.take_in(self.costs, self.seen, depth, (camera.focal, camera.focal_y), heights, pose, sight)

    def _consider(self, sighting: Sighting) -> None:
        if self._checked and not self._returning and self._steps >= self.protocol.max_steps - LAST_STEPS:
            self._returning = True
            self._follow(max(self._checked, key=lambda item: item[0])[1])
        if self._returning:
            return
        if sighting.score > FAINT and not any(_same(sighting.pose, old.pose) for _, old in self._checked):
            if self.lead and _same(sighting.pose, self.lead.pose):
                self.lead = sighting if sighting.score > 0.9 * self.lead.score else self.lead
            else:
                self._hints.append(sighting)
        best = max(self._hints, key=lambda hint: hint.score, default=None)
        if best and best.score > (self.lead.score + 0.05 if self.lead else FAINT if self._toured else WORTH_A_LOOK):
            self._hints = [hint for hint in self._hints if not _same(hint.pose, best.pose)]
            self._hints += [self.lead] if self.lead else []
            self._follow(best)

    def _follow(self, sighting: Sighting | None) -> None:
        self.lead, self._led, self._arrived, self._way = sighting, self._steps, False, self._way[:0]

    def _pursue(self, lead: Sighting, sighting: Sighting) -> Action:
        gap = math.dist(self._pose[:2], lead.pose[:2])
        here = math.dist(self._pose[:2], sighting.pose[:2]) < 0.7 * self.protocol.success_distance
        score = sighting.score * here
        self._arrived |= gap < 0.4
        out_of_time = self._steps >= self.protocol.max_steps - 1
        if score > SURE or out_of_time or (self._returning and self._arrived):
            return Action.STOP
        if not self._arrived and self._steps < self._led + PATIENCE:
            if self._replan(grid.cell_of(*lead.pose[:2])):
                return self._walk()
        elif abs(bearing := _wrapped(lead.pose[2] - self._pose[2])) > 0.6 * self.protocol.turn:
            return Action.LEFT if bearing > 0 else Action.RIGHT
        self._checked.append((max(score, 0.7 * lead.score) * (gap < 1), lead))
        self._follow(None)
        return self._explore()

    def _explore(self) -> Action:
        """A frontier is kept until it is seen or proves much farther: choosing at every step would dither."""
        frontier, length = self._frontier, len(self._way)
        if frontier and self._steps > self._led + PATIENCE:
            self.seen[frontier[0] - 5 : frontier[0] + 6, frontier[1] - 5 : frontier[1] + 6] = True
        wanted = frontier and length and grid.is_frontier(self.costs, self.seen, *frontier)
        if not (frontier and wanted and self._replan(frontier) and len(self._way) < length + 8):
            self._way = self._way[:0]
            self._frontier = grid.cell_of(*self._way[-1]) if self._replan((-1, -1)) else None
            self._led = self._led if self._frontier == frontier else self._steps
        if self._frontier:
            return self._walk()
        if self._steps < self._toured + PATIENCE:  # so short a tour means that false obstacles have shut it in
            self.costs[:] = 1
        self.seen[:], self._toured = False, self._steps
        return Action.LEFT

    def _replan(self, target: tuple[int, int]) -> bool:
        """Whether there is a way."""
        if not len(self._way) or self._steps >= self._planned + REPLAN:
            self._way, self._planned = grid.plan(self.costs, self.seen, self._pose, target, LONGEST_WAY), self._steps
        return bool(len(self._way))

    def _walk(self) -> Action:
        turns = grid.steer(self.costs, self._way, self._pose, self.protocol.turn, self.protocol.forward_step)
        return Action.FORWARD if turns == 0 else Action.LEFT if turns > 0 else Action.RIGHT


def _same(pose: Pose, other: Pose) -> bool:
    return math.dist(pose[:2], other[:2]) < 0.8 and abs(_wrapped(pose[2] - other[2])) < 0.6


def _wrapped(angle: float) -> float:
    return math.remainder(angle, math.tau)
