"""Checking an export against the policy that it came from, on real episodes."""

import numpy as np

from agents.export.runtime import OnnxAgent
from agents.loading import Agent
from agents.sampling import sample
from imagenav_gym.envs.core import ImageNavCore
from imagenav_gym.protocols import Action


def largest_difference(agent: Agent, exported: OnnxAgent, core: ImageNavCore, steps: int) -> float:
    """In any action's probability. Each keeps its own memory throughout, so errors can add up."""
    random, starts, differences = np.random.default_rng(0), np.ones(core.num_envs, bool), []
    core.seed(0)
    for _ in range(steps):
        core.reset(starts)
        observations = core.observe()
        probabilities = agent.probabilities(observations, starts)
        differences.append(np.abs(exported.probabilities(observations, starts) - probabilities))
        actions = sample(probabilities, random.random((core.num_envs, 1)))
        # The first environment never stops, so one memory runs for all the steps.
        actions[0] = actions[0] or Action.FORWARD
        _, terminated, truncated = core.step(actions)
        starts = terminated | truncated
    return float(np.max(differences))
