"""What a recipe can say. The files in zoo/recipes hold the values."""

from typing import Annotated, Any, Literal

import msgspec

Count = Annotated[int, msgspec.Meta(gt=0)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Weight = Annotated[float, msgspec.Meta(ge=0, lt=1e9)]
Positive = Annotated[float, msgspec.Meta(gt=0, lt=1e9)]


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A part of a recipe. A misspelt key is an error."""


class AgentSettings(Settings, frozen=True):
    size: str
    hidden_size: Count
    adapters: bool = False


class PPOSettings(Settings, frozen=True):
    """Under Stable-Baselines3's names, where it has one."""

    n_timesteps: Count
    n_envs: Count
    n_steps: Count
    n_minibatches: Count
    n_epochs: Count
    learning_rate: Positive
    clip_range: Positive
    linear_decay: bool
    """Whether the learning rate and the clip range fall to zero with progress."""
    gamma: Share
    gae_lambda: Share
    ent_coef: Weight
    vf_coef: Weight
    max_grad_norm: Positive
    normalize_advantage: bool
    micro_batch_size: Count | None = None
    """Chosen from the machine's memory if left out."""

    @property
    def rollout(self) -> int:
        return self.n_envs * self.n_steps


class Stages(Settings, frozen=True):
    ppo: PPOSettings


class Recipe(Settings, frozen=True):
    agent: AgentSettings
    stages: Stages
    env: str = "ImageNav-Houses-v0"
    env_kwargs: dict[str, Any] = {}
    precision: Literal["auto", "float32", "bfloat16"] = "auto"

    def with_ppo(self, **changes: Any) -> "Recipe":
        ppo = msgspec.structs.replace(self.stages.ppo, **changes)
        return msgspec.structs.replace(self, stages=msgspec.structs.replace(self.stages, ppo=ppo))
