"""From a policy to two ONNX graphs: one encodes the goal once an episode, the other takes a step."""

import copy
import dataclasses
import json
import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agents.export.runtime import GOAL_ENCODER, POLICY
from agents.layers.extractor import SENSORS, GoalCache, TwoViewExtractor
from agents.layers.policy import GRUPolicy
from agents.loading import Agent
from imagenav_gym.files import replacing

FORMAT_VERSION = 1
OPSET = 18


class _GoalEncoder(nn.Module):
    def __init__(self, extractor: TwoViewExtractor) -> None:
        super().__init__()
        self.extractor = extractor

    def forward(self, imagegoal: Tensor) -> Tensor:
        unused = {"rgb": imagegoal, "prev_action": imagegoal[:, 0, 0, 0]}
        return self.extractor.encode_goal(self.extractor.prepare({"imagegoal": imagegoal, **unused})[1])


class _Given(GoalCache):
    def __init__(self, goals: Tensor) -> None:
        self.goals = goals

    def encode(self, extractor: TwoViewExtractor, images: Tensor) -> Tensor:
        return self.goals


class _Step(nn.Module):
    """The policy's own `step`, with the goal already encoded, and a GRU cell in place of packed sequences."""

    def __init__(self, policy: GRUPolicy) -> None:
        super().__init__()
        self.policy = copy.copy(policy)
        self.policy.remember = self._remember  # type: ignore[method-assign]

    def forward(
        self, rgb: Tensor, prev_action: Tensor, goal: Tensor, state: Tensor, episode_start: Tensor
    ) -> dict[str, Tensor]:
        policy, observations = self.policy, {"rgb": rgb, "prev_action": prev_action, "imagegoal": rgb}
        state, seen = policy.step(observations, state, episode_start, _Given(goal))
        latent, belief = policy.latent(state), policy.features_extractor.belief(seen.cached, policy.track(state))
        outputs = {
            "probabilities": policy.action_net(latent).softmax(1),
            "next_state": state,
            "value": policy.value_net(latent)[:, 0],
        }
        return outputs if belief is None else outputs | {"belief": belief}

    def _remember(self, features: Tensor, batch_sizes: Tensor, memory: Tensor) -> Tensor:
        return torch.gru_cell(features, memory, *self.policy.gru.parameters())


def export_onnx(agent: Agent, folder: Path, observations: Mapping[str, np.ndarray]) -> None:
    """Write both graphs, for batches of the shape of `observations`. The agent must be on the CPU."""
    rgb, imagegoal, prev_action = (torch.as_tensor(observations[key]) for key in SENSORS)
    encoder, step = _GoalEncoder(agent.policy.features_extractor).eval(), _Step(agent.policy).eval()
    about = {
        "format_version": FORMAT_VERSION,
        "name": agent.header.name,
        "env_id": agent.env_id,
        "protocol": dataclasses.asdict(agent.protocol),
    }
    with torch.no_grad(), replacing(folder / GOAL_ENCODER) as first, replacing(folder / POLICY) as second:
        inputs = {
            "rgb": rgb,
            "prev_action": prev_action,
            "goal": encoder(imagegoal).contiguous(),
            "state": torch.zeros(len(rgb), agent.policy.memory_size),
            "episode_start": torch.ones(len(rgb), dtype=torch.bool),
        }
        export_graph(encoder, {"imagegoal": imagegoal}, ["goal"], about, first)
        export_graph(step, inputs, list(step(**inputs)), about, second)


def export_graph(
    module: nn.Module, inputs: dict[str, Tensor], outputs: Sequence[str], about: Mapping[str, Any], path: Path
) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It would complain that torchvision is absent.
    # ONNX has no counterpart of the oneDNN operator that `Linear` prefers.
    with warnings.catch_warnings(action="ignore"), torch.backends.mkldnn.flags(enabled=False):
        example = tuple(inputs.values())
        program = torch.onnx.export(module, example, output_names=outputs, opset_version=OPSET, verbose=False)
    assert program
    for node in program.model.graph:
        node.metadata_props.clear()  # Stack traces, with this machine's paths.
    program.model.metadata_props["imagenav"] = json.dumps(about)
    program.save(path, external_data=False)
