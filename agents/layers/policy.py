"""The recurrent policy: an extractor, one GRU, and linear actor and critic heads."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from gymnasium import spaces
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3.common.distributions import DiagGaussianDistribution, Distribution
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from agents.layers.devices import Precision, autocast
from agents.layers.extractor import GoalCache, Tensors, TwoViewExtractor
from agents.layers.replay import Replay
from imagenav_gym.errors import ImageNavError

States = tuple[Tensor, ...]
"""sb3-contrib's pair of LSTM states, each (1, batch, memory_size). Our one memory fills both places."""


class Seen(NamedTuple):
    """What training needs of one step's observations."""

    cached: Tensors
    goal_images: Tensor


class GRUPolicy(RecurrentActorCriticPolicy):
    """Both losses reach the GRU and the extractor, which must be a `TwoViewExtractor`.

    `precision` applies to the extractor; the heads and the recurrent state are always float32. Given the `parts`
    of another policy, it shares their weights and makes none of its own.
    """

    features_extractor: TwoViewExtractor
    gru: nn.GRU

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        hidden_size: int = 512,
        precision: Precision = "auto",
        parts: Any = None,
        **kwargs: Any,
    ) -> None:
        if parts:
            hidden_size, kwargs["features_extractor_class"] = parts["gru"].hidden_size, lambda _: parts["extractor"]
        super().__init__(
            observation_space,
            action_space,
            lr_schedule,
            net_arch=[],
            lstm_hidden_size=hidden_size,
            shared_lstm=True,
            enable_critic_lstm=False,
            **kwargs,
        )
        if not isinstance(self.features_extractor, TwoViewExtractor):
            raise ImageNavError("GRUPolicy needs a `features_extractor_class` such as DEBiTExtractor in policy_kwargs.")
        self.precision = precision
        self.goal_cache = GoalCache()
        """Serves `forward` and `predict_values`, which the rollout loop calls."""
        self._replay = Replay(x for x in self.features_extractor.parameters() if not x.requires_grad)
        self.seen: Seen | None = None
        """Left by `forward` for the buffer, because the rollout loop hands that only raw observations."""

        if isinstance(self.action_dist, DiagGaussianDistribution):
            self.action_net.log_std = self.log_std  # So that it is among the `parts`.
            del self.log_std
        if parts:
            self.gru, self.action_net, self.value_net = parts["gru"], parts["actor"], parts["critic"]
        else:
            self.gru = nn.GRU(self.features_dim, hidden_size)
            for name, parameter in self.gru.named_parameters():
                (nn.init.orthogonal_ if name.startswith("weight") else nn.init.zeros_)(parameter)
        self.lstm_actor = self.gru  # type: ignore[assignment]
        self.memory_size = hidden_size + self.features_extractor.track_size
        """A memory is the GRU's state, then the extractor's track."""
        self.lstm_hidden_state_shape = (1, 1, self.memory_size)
        trained: Any = [item for item in self.parts().named_parameters() if item[1].requires_grad]
        options: dict[str, Any] = {"fused": True} if self.optimizer_class is torch.optim.Adam else {}
        self.optimizer = self.optimizer_class(trained, **{"lr": lr_schedule(1), **options, **self.optimizer_kwargs})

    def parts(self) -> nn.ModuleDict:
        """Every weight once, under the names that checkpoints use."""
        return nn.ModuleDict(
            {"extractor": self.features_extractor, "gru": self.gru, "actor": self.action_net, "critic": self.value_net}
        )

    def autocast(self) -> torch.autocast:
        return autocast(self.precision, self.device)

    def step(
        self,
        observations: Mapping[str, Tensor],
        memory: Tensor,
        episode_starts: Tensor,
        goal_cache: GoalCache,
        replay: bool = False,
    ) -> tuple[Tensor, Seen]:
        """Advance the memory (batch, memory_size) by one observation in each row.

        `replay` is for a caller whose batch keeps its size.
        """
        extractor = self.features_extractor
        own, goal_images = extractor.prepare(observations)
        memory = torch.where(episode_starts.bool()[:, None], 0, memory)
        with self.autocast():
            goals = goal_cache.encode(extractor, goal_images)
            inputs = own, goals, self.track(memory)
            replay &= extractor.replayable and memory.is_cuda and not torch.is_grad_enabled()
            cached, track = self._replay(self._perceive, *inputs) if replay else self._perceive(*inputs)
            features = extractor.trained(cached, goals)
        state = self.remember(features, torch.tensor([len(features)]), self.latent(memory))
        return torch.cat([state, track], 1), Seen(cached, goal_images)

    def _perceive(self, own: Tensors, goals: Tensor, track: Tensor) -> tuple[Tensors, Tensor]:
        return self.features_extractor.follow(self.features_extractor.frozen(own, goals), track)

    def latent(self, memory: Tensor) -> Tensor:
        """The GRU's part of a memory, which the heads read."""
        return memory[..., : self.gru.hidden_size]

    def track(self, memory: Tensor) -> Tensor:
        return memory[..., self.gru.hidden_size :]

    def remember(self, features: Tensor, batch_sizes: Tensor, memory: Tensor) -> Tensor:
        """Run the GRU from `memory` over packed sequences, longest first. Gives its state after each step."""
        states, _ = self.gru(PackedSequence(features.float(), batch_sizes), memory[None].contiguous())
        return states.data

    def distribution(self, states: Tensor) -> Distribution:
        if not states.isfinite().all():
            raise ImageNavError("The policy's state is not finite: its weights have diverged. Lower the learning rate.")
        if isinstance(self.action_dist, DiagGaussianDistribution):
            return self.action_dist.proba_distribution(self.action_net(states), self.action_net.log_std)  # type: ignore[arg-type]
        return self._get_action_dist_from_latent(states)

    def forward(  # type: ignore[override]
        self, obs: Tensors, lstm_states: RNNStates, episode_starts: Tensor, deterministic: bool = False
    ) -> tuple[Tensor, Tensor, Tensor, RNNStates]:
        memory, self.seen = self.step(obs, lstm_states.pi[0][0], episode_starts, self.goal_cache, replay=True)
        latent = self.latent(memory)
        distribution = self.distribution(latent)
        actions = distribution.get_actions(deterministic)
        states = (memory[None], memory[None])
        return actions, self.value_net(latent), distribution.log_prob(actions), RNNStates(states, states)

    def predict_values(  # type: ignore[override]
        self, obs: Tensors, lstm_states: States, episode_starts: Tensor
    ) -> Tensor:
        # A truncated episode comes alone, and must not displace the whole batch's goals.
        cache = self.goal_cache if len(episode_starts) > 1 else GoalCache()
        return self.value_net(self.latent(self.step(obs, lstm_states[0][0], episode_starts, cache)[0]))

    def get_distribution(  # type: ignore[override]
        self, obs: Tensors, lstm_states: States, episode_starts: Tensor
    ) -> tuple[Distribution, States]:
        memory, _ = self.step(obs, lstm_states[0][0], episode_starts, GoalCache())
        return self.distribution(self.latent(memory)), (memory[None], memory[None])

    def evaluate_actions(self, *args: Any, **kwargs: Any) -> Any:
        """Only the stock `train`, on padded observations, calls this."""
        raise ImageNavError("Train a GRUPolicy with agents.CachedRecurrentPPO in place of RecurrentPPO.")

    def _get_constructor_parameters(self) -> dict[str, Any]:
        parameters = super()._get_constructor_parameters()
        del parameters["net_arch"]
        return {**parameters, "hidden_size": self.gru.hidden_size, "precision": self.precision}
