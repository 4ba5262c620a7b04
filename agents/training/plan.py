"""Fit a recipe to this machine and to a time budget, by timing a few steps of the real thing."""

import contextlib
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass

import gymnasium as gym
import msgspec
import torch
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv

from agents.debit.sizes import architecture_of
from agents.layers.devices import choose_precision
from agents.loading import Network
from agents.training import memory
from agents.training.ppo import CachedRecurrentPPO
from agents.training.recipe import Recipe
from agents.training.vec_env import make_vec_env
from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import Action, Protocol

FEWEST_UPDATES = 8
"""Rollouts shrink until a time budget has room for this many."""


@dataclass(frozen=True)
class Plan:
    asked: Recipe
    recipe: Recipe
    """As it will run: fitted, and with nothing left to choose."""
    network: Network
    device: torch.device
    seed: int
    deadline: float
    """By `time.monotonic`; infinite without a time budget."""
    protocol: Protocol
    split: str | None
    parameters: int
    trained_parameters: int
    memory_need: int
    memory_limit: int
    steps_per_second: float

    @property
    def seconds(self) -> float:
        """How long training should take from now."""
        return max(0, min(self.recipe.stages.ppo.n_timesteps / self.steps_per_second, self.deadline - time.monotonic()))


def open_envs(recipe: Recipe) -> contextlib.closing[VecEnv]:
    if taken := sorted(recipe.env_kwargs.keys() & {"env_id", "n_envs", "num_envs", "seed"}):
        raise ImageNavError(f"{taken[0]} is not an environment option. Use --env, --seed or the recipe's n_envs.")
    envs = make_vec_env(recipe.env, recipe.stages.ppo.n_envs, None, **recipe.env_kwargs)
    if envs.get_attr("split")[0] == "test":
        envs.close()
        raise ImageNavError("The test split is for scoring, never for training. Use --env-kwargs split:train.")
    return contextlib.closing(envs)


def make_algorithm(
    recipe: Recipe, network: Network, envs: VecEnv, device: torch.device, seed: int
) -> CachedRecurrentPPO:
    ppo = recipe.stages.ppo

    def schedule(start: float) -> LinearSchedule:
        return LinearSchedule(start, 0 if ppo.linear_decay else start, end_fraction=1)

    return CachedRecurrentPPO(
        "GRUPolicy",
        envs,
        n_steps=ppo.n_steps,
        n_epochs=ppo.n_epochs,
        gamma=ppo.gamma,
        gae_lambda=ppo.gae_lambda,
        ent_coef=ppo.ent_coef,
        vf_coef=ppo.vf_coef,
        max_grad_norm=ppo.max_grad_norm,
        normalize_advantage=ppo.normalize_advantage,
        learning_rate=schedule(ppo.learning_rate),
        clip_range=schedule(ppo.clip_range),
        batch_size=ppo.n_steps * math.ceil(ppo.n_envs / ppo.n_minibatches),
        micro_batch_size=ppo.micro_batch_size or 1,
        policy_kwargs=network.policy_kwargs(recipe.precision),
        seed=seed,
        device=device,
    )


def shrink(recipe: Recipe, most: float) -> Recipe:
    """Halve the rollout's length and the environments in turn, until it has at most `most` steps, or only two."""
    ppo = recipe.stages.ppo
    n_envs, n_steps = ppo.n_envs, ppo.n_steps
    while n_envs * n_steps > max(most, 2):
        if n_steps > 2 * n_envs:
            n_steps //= 2
        else:
            n_envs //= 2
    return recipe.with_ppo(n_envs=n_envs, n_steps=n_steps, n_minibatches=min(ppo.n_minibatches, n_envs))


def make_plan(asked: Recipe, device: torch.device, seed: int, deadline: float = math.inf) -> Plan:
    """Open the environment, train a throwaway policy for a few steps, and size rollouts and micro-batches."""
    recipe = msgspec.structs.replace(asked, precision=choose_precision(asked.precision, device))
    recipe = shrink(recipe, recipe.stages.ppo.n_timesteps)
    agent, limit = recipe.agent, memory.memory_limit(device)
    network = Network(architecture_of(agent.size), agent.adapters, agent.hidden_size, len(Action))
    outline = network.without_weights()
    memory.require_memory(memory.OVERHEAD + memory.weight_bytes(outline), limit)

    # About a second's work on a CPU: 128 steps for nano, 8 for DEBiT-L.
    work = 5e8 if device.type == "cpu" else 1e10
    trial = shrink(recipe, max(8, min(work / _count(outline.parameters()), 512)))
    with open_envs(trial) as envs:
        if not isinstance(envs.action_space, gym.spaces.Discrete):
            raise ImageNavError(f"DEBiT takes discrete actions, and {recipe.env} has {envs.action_space}.")
        network = msgspec.structs.replace(network, actions=int(envs.action_space.n))
        protocol, split = envs.get_attr("protocol")[0], envs.get_attr("split")[0]
        algorithm = make_algorithm(trial, network, envs, device, seed)
        policy = algorithm.policy
        sample = {
            key: torch.tensor(value, device=device)[None] for key, value in envs.observation_space.sample().items()
        }
        footprint = memory.measure_footprint(policy, sample)
        algorithm.micro_batch_size = _micro_batch(trial, footprint, limit, device)
        speed = _steps_per_second(algorithm)

    affordable = speed * (deadline - time.monotonic())
    if affordable < recipe.stages.ppo.n_timesteps:
        recipe = shrink(recipe, affordable / FEWEST_UPDATES)
    micro_batch = _micro_batch(recipe, footprint, limit, device)
    return Plan(
        asked,
        recipe.with_ppo(micro_batch_size=micro_batch),
        network,
        device,
        seed,
        deadline,
        protocol,
        split,
        parameters=_count(policy.parameters()),
        trained_parameters=_count(parameter for parameter in policy.parameters() if parameter.requires_grad),
        memory_need=footprint.total(recipe.stages.ppo.rollout, micro_batch),
        memory_limit=limit,
        steps_per_second=speed,
    )


def _count(parameters: Iterable[torch.Tensor]) -> int:
    return sum(parameter.numel() for parameter in parameters)


def _micro_batch(recipe: Recipe, footprint: memory.Footprint, limit: int, device: torch.device) -> int:
    ppo = recipe.stages.ppo
    return ppo.micro_batch_size or memory.choose_micro_batch(footprint, ppo.n_envs, ppo.n_steps, limit, device)


def _steps_per_second(algorithm: CachedRecurrentPPO) -> float:
    """Times a rollout and one epoch, after a first of each has loaded scenes and compiled kernels."""
    epochs, algorithm.n_epochs = algorithm.n_epochs, 1
    algorithm.lr_schedule = lambda _: 0.0
    algorithm.learn(1)
    start = time.monotonic()
    algorithm.learn(1, reset_num_timesteps=False)
    middle = time.monotonic()
    algorithm.train()
    seconds = middle - start + (epochs - 1) * (time.monotonic() - middle)
    return algorithm.n_envs * algorithm.n_steps / seconds
