"""Your own agent on the leaderboard. From the repository's root:

python -m zoo.evaluate examples.own_agent:Wanderer --episodes 60 -o results/wanderer.json
python -m zoo.evaluate random --episodes 60 -o results/random.json
python -m zoo.leaderboard results -o leaderboard
"""

import random

import numpy as np

from imagenav_gym import Action


class Wanderer:
    """Walks until something is in the way, and stops where the view has the goal's colours.

    It has the Habitat challenge's interface, so it plays one episode at a time, with `random` seeded for each.
    """

    name = "wanderer"
    sensors = ("depth",)

    def reset(self) -> None:
        self.turn = Action.LEFT

    def act(self, observations: dict[str, np.ndarray]) -> int:
        view, goal = (observations[key][::8, ::8].astype(float) for key in ("rgb", "imagegoal"))
        if np.abs(view - goal).mean() < 20:
            return Action.STOP
        depth = observations["depth"]
        height, width, _ = depth.shape
        blocked = depth[height // 2 :, width // 3 : -width // 3].min() < 0.7
        if blocked or (observations["prev_action"] == 1 + self.turn and random.random() < 0.8):
            return self.turn
        self.turn = random.choice([Action.LEFT, Action.RIGHT])
        return Action.FORWARD
