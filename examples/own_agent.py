"""Your own agent on the leaderboard. From the repository's root:

python -m zoo.evaluate examples.own_agent:Wanderer --episodes 60 -o results/wanderer.json
python -m zoo.evaluate random --episodes 60 -o results/random.json
python -m zoo.leaderboard results -o leaderboard
"""

import random

import numpy as np

from imagenav_gym import Action


class Wanderer:
    """Walks until it bumps into something, turns, and stops where the view has the goal's colours.

    It has the Habitat challenge's interface, so it plays one episode at a time, with `random` seeded for each.
    """

    name = "wanderer"
    sensors = ("gps",)

    def reset(self) -> None:
        self.position = np.zeros(2)
        self.turns: list[Action] = []

    def act(self, observations: dict[str, np.ndarray]) -> int:
        view, goal = (observations[key][::8, ::8].astype(float) for key in ("rgb", "imagegoal"))
        if np.abs(view - goal).mean() < 20:
            return Action.STOP
        moved, self.position = np.linalg.norm(observations["gps"] - self.position), observations["gps"]
        if observations["prev_action"] == 1 + Action.FORWARD and moved < 0.1:
            self.turns = [random.choice([Action.LEFT, Action.RIGHT])] * random.randint(3, 15)
        return self.turns.pop() if self.turns else Action.FORWARD
