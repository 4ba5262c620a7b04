"""Small stand-ins for the environment and the networks, shared by the tests of the agent."""

import zlib

import msgspec
import numpy as np
import torch
import yaml
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecMonitor

from agents.debit.sizes import Architecture, MatcherShape, Stack, ViTShape
from agents.layers.extractor import TwoViewExtractor
from agents.layers.resnet import ResNetShape
from agents.training.vec_env import CoreVecEnv

STAGES = ("croco", "rpev", "dagger", "ppo")  # those of `tiny_recipe`
TINY_RESNET = ResNetShape(width=4, blocks=1, groups=2, compressed=16, features=8)
TINY_VIT = Architecture(ViTShape(Stack(16, 1, 2), Stack(8, 1, 2)), TINY_RESNET, 2, 4, 4)
TINY_MATCHER = Architecture(MatcherShape(16, 2, 8), TINY_RESNET, 2, 4, 4)


def tiny_recipe(folder, name="tiny", size=TINY_VIT, **changes):
    """A recipe file with two updates in each of the four stages, and the arguments that train it in `folder`."""
    pairs = {"n_pairs": 8, "batch_size": 4, "val_pairs": 4, "learning_rate": 1e-3}
    steps = {"n_timesteps": 16, "n_envs": 2, "n_steps": 4, "n_epochs": 1, "n_minibatches": 1, "learning_rate": 1e-3}
    recipe = {
        "extends": "debit-l-adapted",
        "agent": {"size": msgspec.to_builtins(size), "hidden_size": 8},
        "env": "ImageNav-v0",
        "env_kwargs": {"scenes": [7]},
        "precision": "float32",
        "stages": {"croco": pairs, "rpev": pairs | {"optimizer": "muon"}, "dagger": steps, "ppo": steps},
    }
    (folder / f"{name}.yaml").write_text(yaml.safe_dump(recipe | changes))
    return [str(folder / f"{name}.yaml"), "-f", str(folder / "my logs")]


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


class CueCore(NoiseCore):
    """Shows one of two cues on the first step, and on the fourth rewards the action that matches it."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(cue=spaces.Box(-1, 1, (2,)))

    def __init__(self, num_envs):
        self.num_envs = num_envs
        self.steps, self.cues = np.zeros((2, num_envs), int)

    def reset(self, mask=None):
        self.steps[:], self.cues = 0, self.random.integers(2, size=self.num_envs)

    def step(self, actions):
        self.steps += 1
        ended = self.steps == 4
        return ended & (actions == self.cues), ended, np.zeros_like(ended)

    def observe(self, mask=None):
        return {"cue": np.stack([(2 * self.cues - 1) * (self.steps == 0), self.steps / 4], 1, dtype=np.float32)}


class CueExtractor(TwoViewExtractor):
    trains_goal = False

    def __init__(self, space):
        super().__init__(space, 2)

    def prepare(self, observations):
        return dict(observations), torch.zeros(len(observations["cue"]), 1)

    def encode_goal(self, images):
        return images

    def frozen(self, own, goals):
        return own

    def trained(self, cached, goals):
        return cached["cue"]


def vec_env(core):
    return VecMonitor(CoreVecEnv(core))
