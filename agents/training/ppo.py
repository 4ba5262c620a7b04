"""Recurrent PPO that runs nothing frozen twice, and accumulates gradients over micro-batches."""

import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.utils import explained_variance
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from agents.layers.extractor import GoalCache
from agents.layers.policy import GRUPolicy
from agents.layers.resnet import RunningNormalisation
from agents.training.bootstrap import JointBootstrap
from agents.training.buffer import CachedRolloutBuffer, MicroBatch
from agents.training.optimiser import Measures, ShouldStop, accumulate, clip_gradients
from agents.training.ranks import ALONE, Ranks
from imagenav_gym.errors import ImageNavError


class CachedRecurrentPPO(RecurrentPPO):
    """`RecurrentPPO` for a `GRUPolicy`. The rollout loop and the loss are the stock ones.

    A minibatch is made of whole environments, as in Habitat: as many as `batch_size` steps allow, at least one, and
    all of them if it is None. Advantages are normalised, if at all, over the whole rollout.

    :param micro_batch_size: the most images whose activations are held at once; it does not change the gradient
    :param ranks: the processes whose gradients are averaged; all need the same settings and starting weights
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"GRUPolicy": GRUPolicy}
    policy: GRUPolicy
    rollout_buffer: CachedRolloutBuffer

    def __init__(self, *args: Any, micro_batch_size: int = 128, ranks: Ranks = ALONE, **kwargs: Any) -> None:
        self.ranks = ranks
        self.micro_batch_size = micro_batch_size
        self.optimiser_steps = 0
        self.progress: Callable[[], float] | None = None
        """If set, the share of training that is done, which schedules then follow in place of the share of steps."""
        self.should_stop: ShouldStop = lambda: False
        """Asked between micro-batches whether to abandon the rest of an update."""
        super().__init__(*args, **kwargs)

    def _setup_model(self) -> None:
        if not issubclass(self.policy_class, GRUPolicy):
            raise ImageNavError('CachedRecurrentPPO trains a "GRUPolicy". For other policies use RecurrentPPO.')
        super()._setup_model()
        memories = (torch.zeros(1, self.n_envs, self.policy.memory_size, device=self.device),) * 2
        self._last_lstm_states = RNNStates(memories, memories)  # type: ignore[assignment]
        self.rollout_buffer = CachedRolloutBuffer(self.policy, self.n_steps, self.n_envs, self.gamma, self.gae_lambda)

    def _setup_learn(self, *args: Any, **kwargs: Any) -> Any:
        self.policy.goal_cache = GoalCache()  # Weights may have been loaded since the last call.
        return super()._setup_learn(*args, **kwargs)

    def _update_current_progress_remaining(self, num_timesteps: int, total_timesteps: int) -> None:
        # Counted before this rollout, as in Habitat: counted after it, a linear decay gives the last update no step.
        done = self.progress() if self.progress else (num_timesteps - self.n_envs * self.n_steps) / total_timesteps
        self._current_progress_remaining = 1 - min(done, 1)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "progress", "should_stop", "ranks"]

    def collect_rollouts(self, env: Any, callback: BaseCallback, *args: Any, **kwargs: Any) -> bool:
        callbacks = CallbackList([callback, JointBootstrap()])
        callbacks.model = callbacks.callbacks[1].model = self
        return not self.ranks.any(not super().collect_rollouts(env, callbacks, *args, **kwargs))

    def begin(self) -> BaseCallback:
        """Start the episodes, if none is under way. That opens their scenes."""
        return self._setup_learn(1, None, reset_num_timesteps=False)[1]

    def play(self) -> None:
        """Fill the buffer with one rollout, and make no update."""
        self.collect_rollouts(self.env, self.begin(), self.rollout_buffer, self.n_steps)

    def train(self) -> None:
        """Update the policy on the rollout in the buffer."""
        policy, buffer = self.policy, self.rollout_buffer
        self._update_learning_rate(policy.optimizer)
        if self.normalize_advantage:
            centred = buffer.advantages - self.ranks.means({"mean": buffer.advantages.mean()})["mean"]
            variance = self.ranks.means({"variance": np.square(centred).mean()})["variance"]
            buffer.advantages = centred / (math.sqrt(variance) + 1e-8)

        envs_each = max(1, self.batch_size // self.n_steps) if self.batch_size else self.n_envs
        orders = [np.random.permutation(self.n_envs) for _ in range(self.n_epochs)]
        for envs in (envs for order in orders for envs in np.array_split(order, math.ceil(self.n_envs / envs_each))):
            measures = self.accumulate_gradients(envs)
            if measures is None or (self.target_kl is not None and measures["approx_kl"] > 1.5 * self.target_kl):
                break
            norm = clip_gradients(policy, self.max_grad_norm, measures["loss"])
            policy.optimizer.step()
            self.optimiser_steps += 1
            for name, value in {**measures, "gradient_norm": norm}.items():
                self.logger.record_mean(f"train/{name}", value)
        self._n_updates += self.n_epochs

        for steps in torch.arange(self.n_envs * self.n_steps, device=self.device).split(256):
            policy.features_extractor.update_statistics(buffer.inputs(steps))
        for module in policy.modules():
            if isinstance(module, RunningNormalisation) and self.ranks.size > 1:
                module.pool(self.ranks.average)
        if buffer.keeps_goals:
            policy.goal_cache = GoalCache()
        self.logger.record(
            "train/explained_variance", explained_variance(buffer.values.ravel(), buffer.returns.ravel())
        )
        self.logger.record("train/clip_range", self._scheduled(self.clip_range))

    def accumulate_gradients(self, envs: np.ndarray) -> Measures | None:
        """Leave in `.grad` the gradient of these environments' mean loss. Gives its terms, or None if stopped."""
        self.policy.set_training_mode(True)  # or cuDNN's GRU has no backward pass
        batches = self.rollout_buffer.micro_batches(envs, self.micro_batch_size)

        def terms(batch: MicroBatch) -> dict[str, Tensor]:
            return self.loss_terms(batch, self.states(batch))

        losses = [functools.partial(terms, batch) for batch in batches]
        return accumulate(self.policy, losses, self.ranks, self.should_stop)

    def states(self, batch: MicroBatch) -> Tensor:
        """The GRU's state after each step of the batch, with gradients."""
        return self.policy.remember(self._features(batch), batch.batch_sizes, batch.memory)

    def loss_terms(self, batch: MicroBatch, states: Tensor) -> dict[str, Tensor]:
        """PPO's loss, its terms and its diagnostics, for each step of the batch and its state."""
        policy, buffer = self.policy, self.rollout_buffer
        actions, old_log_probs, old_values, advantages, returns = (
            buffer.flat(array)[batch.steps]
            for array in (buffer.actions, buffer.log_probs, buffer.values, buffer.advantages, buffer.returns)
        )
        distribution, values = policy.distribution(states), policy.value_net(states).flatten()
        log_probs = distribution.log_prob(actions.reshape(-1, *self.action_space.shape or ()))
        entropy = distribution.entropy()

        clip = self._scheduled(self.clip_range)
        log_ratio = log_probs - old_log_probs
        ratio = log_ratio.exp()
        policy_loss = -torch.minimum(advantages * ratio, advantages * ratio.clamp(1 - clip, 1 + clip))
        if self.clip_range_vf is not None:
            value_clip = self._scheduled(self.clip_range_vf)
            values = old_values + (values - old_values).clamp(-value_clip, value_clip)
        value_loss = (returns - values).square()
        entropy_loss = log_probs if entropy is None else -entropy
        return {
            "loss": policy_loss + self.ent_coef * entropy_loss + self.vf_coef * value_loss,
            "policy_gradient_loss": policy_loss,
            "value_loss": value_loss,
            "entropy_loss": entropy_loss,
            "approx_kl": ratio - 1 - log_ratio,
            "clip_fraction": ((ratio - 1).abs() > clip).float(),
        }

    def _features(self, batch: MicroBatch) -> Tensor:
        """The trained part of the extractor. Each goal is encoded once, with gradients."""
        extractor, buffer = self.policy.features_extractor, self.rollout_buffer

        def run(function: Callable[..., Tensor], *rows: Tensor) -> Tensor:
            if batch.images <= self.micro_batch_size:
                return function(*rows)
            # One sequence is too long to hold, so the backward pass computes it again, a piece at a time.
            pieces = zip(*(tensor.split(self.micro_batch_size) for tensor in rows), strict=True)
            return torch.cat([checkpoint(function, *piece, use_reentrant=False) for piece in pieces])

        with self.policy.autocast():
            if not buffer.keeps_goals:
                return run(lambda steps: extractor.trained(buffer.inputs(steps), None), batch.steps)
            images, goal_rows = buffer.goals(batch.steps)
            goals = run(extractor.encode_goal, images)
            return run(
                lambda steps, rows: extractor.trained(buffer.inputs(steps), goals.index_select(0, rows)),
                batch.steps,
                goal_rows,
            )

    def _scheduled(self, schedule: Any) -> float:
        return schedule(self._current_progress_remaining)
