"""Agents as users write them, for `zoo.evaluate tests.own_agents:Class`."""

import random

import numpy as np


class Script:
    """Plays `scripts` in turn, and each one's last action for ever."""

    scripts = ()

    def __init__(self):
        self.waiting = iter(self.scripts)

    def reset(self):
        self.script = next(self.waiting)

    def act(self, observations):
        action, self.script = self.script[0], self.script[1:] or self.script
        return int(action)


class Challenger:
    """Habitat's interface, with its names for actions and draws from the global generators."""

    protocol = "zson"
    sensors = ("gps",)

    def reset(self):
        self.left = np.random.randint(3, 9)

    def act(self, observations):
        assert {key: np.shape(value) for key, value in observations.items()} == {
            "rgb": (128, 128, 3),
            "imagegoal": (128, 128, 3),
            "prev_action": (),
            "gps": (2,),
        }
        self.left -= 1
        return {"action": random.choice(["move_forward", "TURN_LEFT"]) if self.left else "stop"}


class Turner:
    """Batched, and unable to narrow its batch. It turns as often as the goal image's first byte says."""

    left = None

    def act(self, observations, episode_starts):
        turns = observations["imagegoal"][:, 0, 0, 0].astype(int) % 9
        assert self.left is None or len(self.left) == len(turns)
        self.left = turns if self.left is None else np.where(episode_starts, turns, self.left - 1)
        return np.where(self.left > 0, 2, 0)


class NarrowingTurner(Turner):
    def keep(self, rows):
        self.left = self.left[rows]


class Undecided:
    def probabilities(self, observations, episode_starts):
        return np.full((len(episode_starts), 4), np.nan)


class Flier(Script):
    scripts = ("7",)


class Configured(Script):
    def __init__(self, config):
        pass
