"""What a recipe can say. The files in zoo/recipes hold the values."""

import math
from typing import Annotated, Any, ClassVar, Literal, Self

import msgspec

from agents.covisnet.sizes import CoViSShape
from agents.debit.sizes import Architecture
from imagenav_gym.envs.registration import DEFAULT_ENV

Count = Annotated[int, msgspec.Meta(gt=0)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Weight = Annotated[float, msgspec.Meta(ge=0, lt=1e9)]
Positive = Annotated[float, msgspec.Meta(gt=0, lt=1e9)]


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A part of a recipe. A misspelt key is an error."""

    def but(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)


class AgentSettings(Settings, frozen=True, kw_only=True):
    model: Literal["debit", "siamese", "early-fusion", "covisnet"] = "debit"
    size: str | Architecture = "t"
    """DEBiT's, by name or by its dimensions."""
    covisnet: CoViSShape | None = None
    """CoViS-Net's dimensions, with S as `tokens` and F as `features`. By default the paper's."""
    hidden_size: Count
    reads: Literal["tokens", "senses"] = "tokens"
    """What the policy gets of the binocular encoder: its tokens, or nano's pose, trust and free floor."""
    seeks: Literal["view", "object"] = "view"
    """Where senses place the goal: at the camera that took its image, or at the object in that image."""
    adapters: bool = False
    freeze: bool = True
    """Whether a pre-trained binocular encoder stays fixed afterwards. One that was not pre-trained never does."""


class StageSettings(Settings, frozen=True, kw_only=True):
    unit: ClassVar[str]
    """What the stage counts."""
    fewest_updates: ClassVar[int]
    """Batches shrink until a time budget has room for this many."""

    time_share: Positive = 1.0
    """The stage's part of a time budget, against those of the other stages."""
    micro_batch_size: Count | None = None
    """Chosen from the machine's memory if left out."""

    @property
    def length(self) -> int:
        """Samples in the whole stage, over all ranks."""
        raise NotImplementedError

    @property
    def batch(self) -> int:
        """Samples in one update, on each rank."""
        raise NotImplementedError

    @property
    def passes(self) -> int:
        """How often an update goes over its samples."""
        return 1

    def with_length(self, length: int) -> Self:
        raise NotImplementedError

    def shrunk(self, most: float) -> Self:
        """With the batch halved until it has at most `most` samples, or only two."""
        raise NotImplementedError


class PretrainingSettings(StageSettings, frozen=True, kw_only=True):
    unit = "pair"
    fewest_updates = 32

    n_pairs: Count
    batch_size: Count
    optimizer: Literal["adamw", "muon"]
    learning_rate: Positive
    weight_decay: Weight = 0.0
    warmup: Share = 0.05
    """The share of the stage over which the learning rate rises."""
    decay: Literal["cosine", "linear"] = "cosine"
    """How it then falls to zero."""
    max_grad_norm: Positive | None = None
    val_pairs: Count = 2048
    scene_sets: list[str] = []
    """Environment ids whose scenes are mixed. By default, the recipe's environment."""
    scene_weights: list[Weight] | None = None
    """Each set's share of the pairs. By default, every scene is equally likely."""
    workers: Annotated[int, msgspec.Meta(ge=0, le=256)] | None = None
    """Processes that draw pairs ahead. By default none for a CPU, and for a GPU one for each spare core."""

    @property
    def length(self) -> int:
        return self.n_pairs

    @property
    def batch(self) -> int:
        return self.batch_size

    def with_length(self, length: int) -> Self:
        return self.but(n_pairs=length)

    def shrunk(self, most: float) -> Self:
        size = self.batch_size
        while size > max(most, 2):
            size = max(size // 2, 2)
        return self.but(batch_size=size)

    def rate(self, progress: float) -> float:
        if progress < self.warmup:
            return self.learning_rate * progress / self.warmup
        fallen = (progress - self.warmup) / max(1 - self.warmup, 1e-9)
        return self.learning_rate * (1 - fallen if self.decay == "linear" else (1 + math.cos(math.pi * fallen)) / 2)


class CroCoSettings(PretrainingSettings, frozen=True, kw_only=True):
    mask_ratio: Share = 0.9


class RPEVSettings(PretrainingSettings, frozen=True, kw_only=True):
    dense: bool = False
    """Whether matches, co-visibility, depth and normals are supervised too."""
    visible_share: Share | None = None
    """Of the training pairs. By default the objective chooses."""
    lookalikes: Annotated[int, msgspec.Meta(ge=0, le=7)] = 0
    """Of each goal's eight own views, how many are chosen from the whole scene because they look like it."""
    vary_goal_camera: bool = False
    """Whether goals come from other heights, tilts and fields of view, as in Instance-ImageNav."""
    photo_share: Share = 0.0
    """Of the pairs, those that are drawn from Instance-ImageNav's episodes, with that task's cameras."""
    adapters_only: bool = False
    """Whether the encoder stays fixed, but for its adapters and nano's heads for senses and for geometry."""


class PoseSettings(PretrainingSettings, frozen=True, kw_only=True):
    """CoViS-Net's. Its samples are groups of cameras, each counted as often as it is used."""

    unit = "group"

    n_pairs: Count = msgspec.field(name="n_groups")
    val_pairs: Count = msgspec.field(default=256, name="val_groups")
    n_epochs: Count = 1
    """How many batches a group serves, on one pass through DINOv2."""
    pairs_per_group: Count | None = None
    """How many of a group's pairs a batch takes, at random. By default all."""
    edge_dropout: Share = 0.3


class RolloutSettings(StageSettings, frozen=True, kw_only=True):
    """Under Stable-Baselines3's names, where it has one."""

    unit = "step"
    fewest_updates = 8

    n_timesteps: Count
    n_envs: Count
    n_steps: Count
    n_minibatches: Count
    n_epochs: Count
    learning_rate: Positive
    linear_decay: bool
    """Whether the learning rate, and PPO's clip range, fall to zero with progress."""
    gamma: Share
    gae_lambda: Share
    vf_coef: Weight
    max_grad_norm: Positive
    imagined: bool = False
    """Whether senses are made up from the true state, with no frames. For a policy that reads senses, or poses."""
    exploration: Weight = 0.0
    """The reward for each new square metre. Above 0, the stage's reward is that of `Exploring`."""
    stop_fine: Weight = 1.5
    """What that reward takes for a wrong stop. It gives 3 for a right one."""

    @property
    def length(self) -> int:
        return self.n_timesteps

    @property
    def batch(self) -> int:
        return self.n_envs * self.n_steps

    @property
    def passes(self) -> int:
        return self.n_epochs

    def with_length(self, length: int) -> Self:
        return self.but(n_timesteps=length)

    def shrunk(self, most: float) -> Self:
        n_envs, n_steps = self.n_envs, self.n_steps
        while n_envs * n_steps > max(most, 2):
            if n_steps > 2 * n_envs:
                n_steps //= 2
            else:
                n_envs //= 2
        return self.but(n_envs=n_envs, n_steps=n_steps, n_minibatches=min(self.n_minibatches, n_envs))


class PPOSettings(RolloutSettings, frozen=True, kw_only=True):
    clip_range: Positive
    ent_coef: Weight
    normalize_advantage: bool
    stop_coef: Weight = 0.0
    """The weight of a loss that teaches, at every step, whether a stop would succeed."""


class DAggerSettings(RolloutSettings, frozen=True, kw_only=True):
    """Every key has a default, so naming a teacher adds the stage to any recipe."""

    teacher: str = "oracle"
    """`oracle`, or anything that `load_agent` takes."""
    look_down: Annotated[int, msgspec.Meta(ge=0, le=3)] = 0
    """The steps by which the oracle keeps the camera tilted down, in a task that can."""
    teacher_until: Share = 0.5
    """The progress by which the teacher's share of the actions has fallen from all to none."""
    n_timesteps: Count = 500_000
    n_envs: Count = 16
    n_steps: Count = 32
    n_minibatches: Count = 4
    n_epochs: Count = 1
    learning_rate: Positive = 5e-4
    linear_decay: bool = True
    gamma: Share = 0.99
    gae_lambda: Share = 0.95
    vf_coef: Weight = 0.05
    max_grad_norm: Positive = 1.0


class Stages(Settings, frozen=True, kw_only=True):
    """In the order in which they run. One that is null is left out."""

    croco: CroCoSettings | None = None
    rpev: RPEVSettings | None = None
    pose: PoseSettings | None = None
    dagger: DAggerSettings | None = None
    practice: PPOSettings | None = None
    """PPO before `ppo`, usually `imagined`."""
    ppo: PPOSettings | None = None

    def present(self) -> dict[str, StageSettings]:
        return {name: stage for name, stage in msgspec.structs.asdict(self).items() if stage}


STAGES = Stages.__struct_fields__
PRETRAINING = ("croco", "rpev", "pose")


class Recipe(Settings, frozen=True, kw_only=True):
    """Everything that decides a run. The keys from `seed` on are usually given on the command line."""

    agent: AgentSettings
    env: str = DEFAULT_ENV
    env_kwargs: dict[str, Any] = {}
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    stages: Stages
    continues: str | None = None
    """The recipe whose run this one goes on from. It then needs `pretrained`."""
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] | None = None
    time: Positive | None = None
    """A wall-clock budget in seconds."""
    steps: Count | None = None
    """PPO's steps. If they are fewer than its `n_timesteps`, the other stages shorten in proportion."""
    skip: list[str] = []
    only: list[str] = []
    pretrained: str | None = None
    encoder_only: bool = False
    """Whether to take only the binocular encoder of a `pretrained` agent."""
    save_every: Positive = 300.0
    """In seconds."""
