"""Environments in worker processes, started after the parent has drawn on several threads."""

import functools

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.vec_env import SubprocVecEnv

from imagenav_gym import Action

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

# Frames this large are shared among threads. The prefix makes a fresh interpreter import the package.
make = functools.partial(gym.make, "imagenav_gym:ImageNav-Houses-v0", scenes=[0], width=256, height=256, threads=2)
ACTIONS = Action.FORWARD, Action.LEFT, Action.FORWARD


@pytest.fixture(scope="module")
def expected():
    """The last frames of the seeds 5 and 6. The parent's environment stays open."""
    with make() as env:
        frames = []
        for seed in 5, 6:
            env.reset(seed=seed)
            frames.append([env.step(action) for action in ACTIONS][-1][0]["rgb"])
        yield frames


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_async_vector_env(expected, method):
    envs = gym.vector.AsyncVectorEnv([make] * 2, context=method)
    try:
        envs.reset(seed=5)
        for action in ACTIONS:
            envs.step_async(np.full(2, action))
            observations, *_ = envs.step_wait(timeout=300)
        np.testing.assert_array_equal(observations["rgb"], expected)
    finally:
        envs.close(terminate=True)


def test_subproc_vec_env(expected):
    envs = SubprocVecEnv([make] * 2, start_method="fork")
    try:
        envs.seed(5)
        envs.reset()
        np.testing.assert_array_equal([envs.step(np.full(2, action)) for action in ACTIONS][-1][0]["rgb"], expected)
        assert [info["success"] for info in envs.step(np.full(2, Action.STOP))[3]] == [0, 0]
    finally:
        envs.close()
