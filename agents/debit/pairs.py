"""What both pre-training tasks share: pairs of views as tensors, and scoring on held-out ones."""

from abc import abstractmethod
from typing import Protocol

import torch
from torch import Tensor, nn

from agents.layers.objective import Batch, Objective
from imagenav_gym.datasets.pair_labels import Pairs
from imagenav_gym.datasets.pairs import PairSampler


class PairSource(Protocol):
    """What training needs of a `PairSampler`."""

    seed: int

    def draw(self, count: int, visible_share: float | None = None) -> Pairs: ...


def as_batch(pairs: Pairs, device: torch.device | str = "cpu") -> Batch:
    """The fields of `Pairs` by name. Images are (N, 2, 3, 112, 112)."""
    batch = {name: torch.as_tensor(array, device=device) for name, array in pairs._asdict().items()}
    return batch | {"images": batch["images"].movedim(4, 2)}


def own_then_goal(tensor: Tensor) -> Tensor:
    """(N, 2, ...) as (2 N, ...), so that one pass serves both views."""
    return tensor.transpose(0, 1).flatten(0, 1)


class PairObjective(Objective):
    def __init__(self, network: nn.Module, heads: nn.Module, train_pairs: PairSource, val_pairs: PairSampler) -> None:
        super().__init__(network, heads)
        self.train_pairs, self.val_pairs = train_pairs, val_pairs

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def scores(self, batch: Batch) -> dict[str, Tensor]:
        """Each measure's value for those pairs of a held-out batch that count towards it."""

    @torch.no_grad()
    def validate(self, count: int) -> dict[str, float]:
        """A measure towards which no pair counts is left out."""
        chunks = [self.scores(as_batch(pairs, self.device)) for pairs in self.val_pairs.fixed(count)]
        scores = {name: torch.cat([chunk[name] for chunk in chunks]).float() for name in chunks[0]}
        return {
            name: float(values.median() if name.startswith("median") else values.mean())
            for name, values in scores.items()
            if len(values)
        }
