"""A rollout buffer that keeps what the frozen layers computed, and serves whole sequences without padding."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.recurrent.buffers import RecurrentDictRolloutBuffer
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from torch import Tensor
from torch.nn.utils.rnn import pack_sequence

from agents.layers.extractor import Tensors, changed_rows
from agents.layers.policy import GRUPolicy


class Sequence(NamedTuple):
    """The part of one episode that lies in this rollout."""

    steps: np.ndarray
    """Indices into the flattened (time, environment) arrays."""
    images: int
    """How many images the trained layers must hold activations for: one a step, and its goals if they are trained."""


@dataclass(frozen=True)
class MicroBatch:
    """Some sequences, packed as `nn.GRU` takes them: first steps of all, then second steps, and so on."""

    steps: Tensor
    batch_sizes: Tensor
    memory: Tensor
    """(sequences, hidden), before each sequence's first step."""
    images: int


class CachedRolloutBuffer(RecurrentDictRolloutBuffer):
    """Stores no observations: in their place the extractor's frozen output, and each goal once if it is trained."""

    def __init__(self, policy: GRUPolicy, n_steps: int, n_envs: int, gamma: float, gae_lambda: float) -> None:
        self.policy = policy
        self.cached: Tensors = {}
        """Each (time × environments, ...), on the policy's device."""
        states = (n_steps, 1, n_envs, policy.gru.hidden_size)
        super().__init__(n_steps, spaces.Dict(), policy.action_space, states, policy.device, gae_lambda, gamma, n_envs)

    def reset(self) -> None:
        super().reset()
        self.keeps_goals = self.policy.features_extractor.trains_goal
        self.goal_images: list[Tensor] = []
        self.goal_ids = np.zeros((self.buffer_size, self.n_envs), np.int64)
        """Each step's index into `goal_images`."""

    def add(self, *args: Any, lstm_states: RNNStates, **kwargs: Any) -> None:  # type: ignore[override]
        """Add the step that the policy has just seen."""
        assert self.policy.seen is not None
        cached, goal_images = self.policy.seen
        for key, value in cached.items():
            if key not in self.cached:
                self.cached[key] = value.new_empty(self.buffer_size * self.n_envs, *value.shape[1:])
            self.cached[key][self.pos * self.n_envs : (self.pos + 1) * self.n_envs] = value
        if self.keeps_goals:
            self._add_goals(goal_images)
        latents = (self.policy.latent(lstm_states.pi[0]),) * 2
        super().add(*args, lstm_states=RNNStates(latents, latents), **kwargs)

    def _add_goals(self, images: Tensor) -> None:
        rows = list(range(self.n_envs))
        if self.pos:
            self.goal_ids[self.pos] = self.goal_ids[self.pos - 1]
            previous = torch.stack([self.goal_images[index] for index in self.goal_ids[self.pos]])
            rows = changed_rows(previous, images).tolist()
        for row in rows:
            self.goal_ids[self.pos, row] = len(self.goal_images)
            self.goal_images.append(images[row].clone())

    def flat(self, array: np.ndarray) -> Tensor:
        """One of the (time, environment, ...) arrays, as a tensor that `MicroBatch.steps` indexes."""
        return torch.as_tensor(array, device=self.device).flatten(0, 1)

    def inputs(self, steps: Tensor) -> Tensors:
        return {key: value.index_select(0, steps) for key, value in self.cached.items()}

    def goals(self, steps: Tensor) -> tuple[Tensor, Tensor]:
        """The distinct goal images of these steps, and each step's index into them."""
        ids, rows = self.flat(self.goal_ids)[steps].unique(return_inverse=True)
        return torch.stack([self.goal_images[index] for index in ids.tolist()]), rows

    def micro_batches(self, envs: np.ndarray, limit: int) -> Iterator[MicroBatch]:
        """The sequences of these environments, in groups of at most `limit` images. A longer one comes alone."""
        sequences = [sequence for env in envs for sequence in self._sequences(env)]
        group: list[Sequence] = []
        images = 0
        for sequence in sorted(sequences, key=lambda sequence: -len(sequence.steps)):
            if group and images + sequence.images > limit:
                yield self._pack(group, images)
                group, images = [], 0
            group.append(sequence)
            images += sequence.images
        yield self._pack(group, images)

    def _sequences(self, env: int) -> Iterator[Sequence]:
        starts = np.flatnonzero(self.episode_starts[1:, env]) + 1
        for times in np.split(np.arange(self.buffer_size), starts):
            goals = len(np.unique(self.goal_ids[times, env])) if self.keeps_goals else 0
            yield Sequence(times * self.n_envs + env, len(times) + goals)

    def _pack(self, group: list[Sequence], images: int) -> MicroBatch:
        packed = pack_sequence([torch.from_numpy(sequence.steps) for sequence in group])
        times, envs = np.divmod([sequence.steps[0] for sequence in group], self.n_envs)
        memory = self.hidden_states_pi[times, 0, envs] * (1 - self.episode_starts[times, envs, None])
        return MicroBatch(packed.data.to(self.device), packed.batch_sizes, self.to_torch(memory), images)
