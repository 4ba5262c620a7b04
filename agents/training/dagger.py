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
from imagenav_gym.protocols import Action

SHARPNESS, CAUTION = 3.0, 2.0
"""The log-odds of stopping are taught to be those that it would be right, times the one and less the other.

An agent that stopped as often as it would be right would add up many small chances of a wrong stop.
"""


class Taught(VecEnvWrapper):
    """Asks a teacher at every step, and takes its action in place of the student's with probability `share`."""

    def __init__(self, envs: VecEnv, teacher: Policy, share: float = 1.0) -> None:
        super().__init__(envs)
        self.teacher = teacher
        self.share = share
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


class _Labelled(CachedRecurrentPPO):
    """Keeps what the teacher of `Taught` environments made of each step of a rollout."""

    def collect_rollouts(self, env: Any, *args: Any, **kwargs: Any) -> bool:
        env.labels.clear()
        complete = super().collect_rollouts(env, *args, **kwargs)
        if complete:
            self._labels = self.rollout_buffer.flat(np.array(env.labels, np.float32))
        return complete


class StopTaughtPPO(_Labelled):
    """PPO, with a loss that teaches at every step whether the teacher would stop.

    Reward tells that only when the agent does stop, and where most early stops are wrong, PPO soon never tries again.
    """

    def __init__(self, *args: Any, stop_coef: float, **kwargs: Any) -> None:
        self.stop_coef = stop_coef
        super().__init__(*args, **kwargs)

    def loss_terms(self, batch: MicroBatch, states: Tensor) -> dict[str, Tensor]:
        terms, logits = super().loss_terms(batch, states), self.policy.action_net(states)
        stopping = logits[:, Action.STOP] - logits[:, Action.FORWARD :].logsumexp(1)
        stop_loss = torch.nn.functional.binary_cross_entropy_with_logits(
            (stopping + CAUTION) / SHARPNESS, self._labels[batch.steps, Action.STOP], reduction="none"
        )
        return terms | {"loss": terms["loss"] + self.stop_coef * stop_loss, "stop_loss": stop_loss}


class DAgger(_Labelled):
    """DAgger (Ross et al., 2011) on `Taught` environments. Steps are cheap, so each rollout is used and dropped.

    The critic learns the rollouts' returns meanwhile, so that PPO does not start with a random one.
    """

    def loss_terms(self, batch: MicroBatch, states: Tensor) -> dict[str, Tensor]:
        labels = self._labels[batch.steps]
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
