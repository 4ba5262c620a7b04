"""What an extractor tells the trainer, so that nothing frozen runs twice and no goal is encoded twice."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Self

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from agents.layers.images import action_indices, square_images
from imagenav_gym.errors import ImageNavError

Tensors = dict[str, Tensor]
SENSORS = ("rgb", "imagegoal", "prev_action")
FOLLOWER_SENSORS = ("rgb", "peer", "age", "offset", "prev_action")


class TwoViewExtractor(BaseFeaturesExtractor, ABC):
    """Compares the robot's own observations with another view, here called the goal.

    `forward` is the whole computation, which unmodified Stable-Baselines3 calls. Our trainer calls its parts.
    """

    track_size = 0
    """The width of what `follow` carries from step to step. `forward` has no past, so it starts a new track."""
    replayable = False
    """Whether `frozen` and `follow` never wait for a GPU, so that a rollout can launch them as one CUDA graph."""

    def forward(self, observations: Mapping[str, Tensor]) -> Tensor:
        own, goal_images = self.prepare(observations)
        goals = self.encode_goal(goal_images)
        cached, _ = self.follow(self.frozen(own, goals), goals.new_zeros(len(goals), self.track_size).float())
        return self.trained(cached, goals)

    @abstractmethod
    def prepare(self, observations: Mapping[str, Tensor]) -> tuple[Tensors, Tensor]:
        """The robot's own inputs and the goal images, from raw or from preprocessed observations."""

    @abstractmethod
    def encode_goal(self, images: Tensor) -> Tensor:
        """Everything that depends on the goal alone."""

    @abstractmethod
    def frozen(self, own: Tensors, goals: Tensor) -> Tensors:
        """What the buffer keeps of a step. It must depend on no trained weight."""

    def follow(self, cached: Tensors, track: Tensor) -> tuple[Tensors, Tensor]:
        """Add to a step what the episode's past tells, again with no trained weight. A track starts as zeros."""
        return cached, track

    def belief(self, cached: Tensors, track: Tensor) -> Tensor | None:
        """(batch, 3), if it can tell: the goal's metres forward and to the left, and how well it is seen, 0 to 1."""
        return None

    @abstractmethod
    def trained(self, cached: Tensors, goals: Tensor | None) -> Tensor:
        """The features. `goals` may be None unless `trains_goal`."""

    @property
    @abstractmethod
    def trains_goal(self) -> bool:
        """Whether `trained` needs the goals, which must then be encoded again after every update."""

    def update_statistics(self, cached: Tensors) -> None:
        """Take steps into the running input statistics, if there are any. Called after the update that used them."""

    def apply(self, fn: Callable[[nn.Module], None]) -> Self:
        """As `nn.Module.apply`, but skips the `ortho_init` of Stable-Baselines3, which would wipe trained weights."""
        return self if getattr(fn, "func", None) is BasePolicy.init_weights else super().apply(fn)


class ImageGoalExtractor(TwoViewExtractor):
    """Reads `rgb`, `imagegoal` and `prev_action`, and brings images of any resolution to squares of these sides.

    Its features are `visual` values, then the previous action's embedding. For a follower in Formation, `peer` takes
    the goal's place, and the embedding also covers `offset` and the `age` of the peer's message.
    """

    def __init__(self, space: spaces.Dict, visual: int, action_embedding: int, own_side: int, goal_side: int) -> None:
        if not (isinstance(space, spaces.Dict) and any(set(x) <= space.keys() for x in (SENSORS, FOLLOWER_SENSORS))):
            raise ImageNavError(
                f"This agent needs the observations {', '.join(SENSORS)}, or those that agents.make_vec_env gives a"
                f" follower in Formation, but got {space}."
            )
        super().__init__(space, visual + action_embedding)
        self.own_side, self.goal_side = own_side, goal_side
        self.follows = "peer" in space.spaces
        actions = spaces.flatdim(space["prev_action"])
        self.action_embedding = (
            nn.Linear(actions + 4, action_embedding) if self.follows else nn.Embedding(actions, action_embedding)
        )

    def prepare(self, observations: Mapping[str, Tensor]) -> tuple[Tensors, Tensor]:
        own = {"rgb": square_images(observations["rgb"], self.own_side)}
        if self.follows:
            return own | self.follower_inputs(observations), square_images(observations["peer"], self.goal_side)
        own["prev_action"] = action_indices(observations["prev_action"])
        return own, square_images(observations["imagegoal"], self.goal_side)

    def follower_inputs(self, observations: Mapping[str, Tensor]) -> Tensors:
        """All but the frames. Under `prev_action` is everything that the embedding covers."""
        age, offset = observations["age"].float(), observations["offset"].float()
        heard = (age >= 0).float()
        told = torch.cat([observations["prev_action"].float(), offset, heard, age.clamp(min=0).log1p()], 1)
        return {"heard": heard, "offset": offset, "prev_action": told}


class GoalCache:
    """The encoded goal of each row of a batch. Images are compared, so a row can never be served another's goal.

    Discard it when the encoder's weights change.
    """

    def __init__(self) -> None:
        self._known: tuple[Tensor, Tensor] | None = None

    def encode(self, extractor: TwoViewExtractor, images: Tensor) -> Tensor:
        if self._known is None or self._known[0].shape != images.shape:
            goals = extractor.encode_goal(images)
        else:
            known_images, goals = self._known
            rows = changed_rows(known_images, images)
            if not len(rows):
                return goals
            goals = goals.index_copy(0, rows, extractor.encode_goal(images[rows]))
        self._known = (images.clone(), goals)
        return goals

    def keep(self, rows: Tensor) -> None:
        if self._known is not None:
            self._known = (self._known[0][rows], self._known[1][rows])


def changed_rows(before: Tensor, after: Tensor) -> Tensor:
    return (before != after).flatten(1).any(1).nonzero().flatten()
