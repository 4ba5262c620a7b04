"""What a run asks of each stage, and what the stages share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import nn
from torch.optim import Optimizer

from agents.checkpoints import Network
from agents.layers.devices import choose_backend
from agents.layers.extractor import Tensors
from agents.training.memory import Footprint
from agents.training.optimiser import Measures, ShouldStop
from agents.training.ranks import Ranks
from agents.training.recipe import Recipe
from imagenav_gym.protocols import Protocol, TeamProtocol


@dataclass(frozen=True)
class Learner:
    """The one network that every stage trains, and where it learns."""

    recipe: Recipe
    protocol: Protocol
    network: Network
    parts: nn.ModuleDict
    """As `GRUPolicy.parts`."""
    heads: dict[str, Tensors]
    """By stage, the state dict of the layers that only that stage has."""
    ranks: Ranks

    @property
    def backend(self) -> str:
        """The recipe's renderer, or else the one that suits the device."""
        return self.recipe.env_kwargs.get("backend") or choose_backend(self.ranks.device)

    @property
    def actors(self) -> int:
        """How many robots act in one copy of the task. A recipe's `n_envs` counts each."""
        return self.protocol.robots - 1 if isinstance(self.protocol, TeamProtocol) else 1

    def teams(self, n_envs: int) -> int:
        return math.ceil(n_envs / self.actors)


class Trainer(ABC):
    """One stage at work. The run decides when it stops, and logs and saves for it."""

    optimisers: Sequence[Optimizer]
    micro_batch_size: int
    notes: Sequence[str] = ()
    """What the user should know before it starts."""

    def prepare(self) -> None:  # noqa: B027
        """Do what only the first update would, so that a short stage does not spend its time on that."""

    @abstractmethod
    def update(self, progress: float, should_stop: ShouldStop) -> Measures | None:
        """Learn from one fresh batch, with schedules at `progress`. None if it stopped before changing a weight."""

    @abstractmethod
    def footprint(self) -> Footprint: ...

    @abstractmethod
    def rehearse(self) -> float:
        """The seconds that an update would take. No weight changes."""

    def validate(self) -> tuple[Measures, dict[str, np.ndarray]]:
        """Measures and pictures, if the stage has any beside those of its updates."""
        return {}, {}

    def heads(self) -> Tensors:
        """The weights of the layers that only this stage has."""
        return {}

    def close(self) -> None:  # noqa: B027
        """Release what the stage has opened."""
