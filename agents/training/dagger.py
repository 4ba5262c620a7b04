"""Imitation: the student acts more and more by itself, and a teacher labels every state that it reaches."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn
from torch import Tensor

from agents.evaluation.playing import Policy
from agents.sampling import sample
from agents.training.buffer import MicroBatch
from agents.training.ppo import CachedRecurrentPPO
from imagenav_gym.errors import ImageNavError


class Taught(VecEnvWrapper):
    """Asks a teacher at every step, and takes its action in place of the student's with probability `share`."""

    def __init__(self, envs: VecEnv, teacher: Policy) -> None:
        super().__init__(envs)
        self.teacher = teacher
        self.share = 1.0
        self.labels: list[np.ndarray] = []
        """The teacher's probabilities at each step."""

    def reset(self) -> VecEnvObs:
        self._observations: Any = self.venv.reset()
        self._starts = np.ones(self.num_envs, bool)
        return self._observations

    def step_async(self, actions: np.ndarray) -> None:
        label = self.teacher.probabilities(self._observations, self._starts)
        if label.shape[1] != (count := getattr(self.action_space, "n", 0)):
            raise ImageNavError(f"The teacher knows {label.shape[1]} actions, and this task has {count}. Name another.")
        self.labels.append(label)
        taken, draws = np.random.random((2, self.num_envs))
        self.venv.step_async(np.where(taken < self.share, sample(label, draws[:, None]), actions))

    def step_wait(self) -> VecEnvStepReturn:
        self._observations, rewards, self._starts, infos = self.venv.step_wait()
        return self._observations, rewards, self._starts, infos


class DAgger(CachedRecurrentPPO):
    """DAgger (Ross et al., 2011) on `Taught` environments. Steps are cheap, so each rollout is used and dropped.

    The critic learns the rollouts' returns meanwhile, so that PPO does not start with a random one.
    """

    def collect_rollouts(self, env: Any, *args: Any, **kwargs: Any) -> bool:
        env.labels.clear()
        complete = super().collect_rollouts(env, *args, **kwargs)
        if complete:
            self._labels = self.rollout_buffer.flat(np.array(env.labels, np.float32))
        return complete

    def loss_terms(self, batch: MicroBatch) -> dict[str, Tensor]:
        states, labels = self.states(batch), self._labels[batch.steps]
        logits = self.policy.action_net(states)
        returns = self.rollout_buffer.flat(self.rollout_buffer.returns)[batch.steps]
        imitation_loss = torch.nn.functional.cross_entropy(logits, labels, reduction="none")
        value_loss = (returns - self.policy.value_net(states).flatten()).square()
        return {
            "loss": imitation_loss + self.vf_coef * value_loss,
            "imitation_loss": imitation_loss,
            "value_loss": value_loss,
            "agreement": (logits.argmax(1) == labels.argmax(1)).float(),
        }
