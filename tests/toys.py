"""Small stand-ins for the environment and the networks, shared by the tests of the agent."""

import zlib

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecMonitor

from agents.debit.sizes import Architecture, MatcherShape, Stack, ViTShape
from agents.layers.resnet import ResNetShape
from agents.training.vec_env import CoreVecEnv

TINY_RESNET = ResNetShape(width=4, blocks=1, groups=2, compressed=16, features=8)
TINY_VIT = Architecture(ViTShape(Stack(16, 1, 2), Stack(8, 1, 2)), TINY_RESNET, 2, 4, 4)
TINY_MATCHER = Architecture(MatcherShape(16, 2, 8), TINY_RESNET, 2, 4, 4)


def observation_space(height=112, width=112):
    image = spaces.Box(0, 255, (height, width, 3), np.uint8)
    return spaces.Dict(rgb=image, imagegoal=image, prev_action=spaces.Discrete(5))


def noise_observations(count, seed=0, height=112, width=112):
    random = np.random.RandomState(seed)
    rgb, goal = random.randint(0, 256, (2, count, height, width, 3), np.uint8)
    return {"rgb": rgb, "imagegoal": goal, "prev_action": random.randint(0, 5, count)}


def tensors(observations):
    return {key: torch.as_tensor(value) for key, value in observations.items()}


def formula(key, shape):
    """The weights of tests/data/debit_tiny/README.md."""
    values = np.random.RandomState(zlib.crc32(key.encode())).standard_normal(shape)
    values = values / np.sqrt(np.prod(shape[1:])) if len(shape) > 1 else 0.1 * values + key.endswith("weight")
    return torch.tensor(values, dtype=torch.float32)


class NoiseCore:
    """A core that shows noise. Episodes end at random, unless `max_steps` truncates them first."""

    action_space = spaces.Discrete(4)
    observation_space = observation_space()

    def __init__(self, num_envs, max_steps=4):
        self.num_envs, self.max_steps = num_envs, max_steps
        self.steps = np.zeros(num_envs, int)
        self.now = noise_observations(num_envs)
        self.seed(0)

    def seed(self, seed):
        self.random = np.random.default_rng(seed)

    def reset(self, mask=None):
        rows = slice(None) if mask is None else mask
        self.steps[rows] = 0
        for key, value in noise_observations(self.num_envs, self.random.integers(2**31)).items():
            self.now[key][rows] = 0 if key == "prev_action" else value[rows]

    def step(self, actions):
        self.steps += 1
        self.now.update(rgb=self.random.integers(0, 256, self.now["rgb"].shape, np.uint8), prev_action=actions + 1)
        ended = self.random.random(self.num_envs) < 0.25
        return self.random.normal(size=self.num_envs), ended, self.steps >= self.max_steps

    def observe(self, mask=None):
        return {key: value.copy() if mask is None else value[mask] for key, value in self.now.items()}

    def infos(self, mask=None):
        return [{} for _ in range(self.num_envs if mask is None else mask.sum())]

    def close(self):
        pass


def vec_env(core):
    return VecMonitor(CoreVecEnv(core))
