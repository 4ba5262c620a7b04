"""Environments under random actions, as work to be timed."""

import itertools
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.measure import Work

HOUSES = [7, 8, 9]
NUM_ENVS = 16
ACTION_SHARES = [0.01, 0.59, 0.2, 0.2]  # stop, forward, left, right: episodes of 100 steps on average
DRAWN_AHEAD = 1 << 16  # actions, so that drawing them is not timed


def random_actions(count: int) -> Iterator[np.ndarray]:
    """`count` at a time, without end."""
    return itertools.cycle(np.random.default_rng(0).choice(4, (DRAWN_AHEAD // count, count), p=ACTION_SHARES))


def vector(env_id: str = "ImageNav-v0", count: int = NUM_ENVS, **options: Any) -> tuple[Any, Work]:
    """Environments from `gym.make_vec`, by default in `HOUSES`, and a step of all."""
    envs, actions = gym.make_vec(env_id, num_envs=count, **{"scenes": HOUSES} | options), random_actions(count)
    envs.reset(seed=0)
    return envs, lambda: len(envs.step(next(actions))[1])


def single(**options: Any) -> tuple[Any, Work]:
    """An environment from `gym.make`, with its usual wrappers, and a step of it."""
    env, actions = gym.make("ImageNav-v0", **{"scenes": HOUSES} | options), random_actions(1)
    env.reset(seed=0)

    def step() -> int:
        _, _, terminated, truncated, _ = env.step(next(actions)[0])
        if terminated or truncated:
            env.reset()
        return 1

    return env, step
