"""What a pre-training task tells the supervised loop."""

from abc import ABC, abstractmethod

import numpy as np
from torch import Tensor, nn

Batch = dict[str, Tensor]
"""The first axis of every tensor is the sample, so any slice of all of them is a batch too."""


class Objective(nn.Module, ABC):
    """A network, the heads that only this task needs, its data and its loss.

    Both are submodules, so `parameters` is what the optimiser updates and `state_dict` what resuming needs. The
    caller unfreezes the network, and chooses device and autocast.
    """

    def __init__(self, network: nn.Module, heads: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.heads = heads

    @abstractmethod
    def batch(self, size: int) -> Batch:
        """Fresh training samples, on the CPU."""

    @abstractmethod
    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """`loss` and the terms in it, each of shape (size,), so that means over micro-batches and ranks are exact."""

    @abstractmethod
    def validate(self, count: int) -> dict[str, float]:
        """Measures on held-out scenes. The same count always gives the same samples."""

    @abstractmethod
    def pictures(self) -> dict[str, np.ndarray]:
        """What the network makes of held-out samples, as (height, width, 3) uint8 images."""
