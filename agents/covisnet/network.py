"""What every CoViS-Net does with DINOv2's features: messages, then poses for pairs, then each robot's map."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from agents.covisnet.dinov2 import dinov2_features
from agents.covisnet.poses import Poses
from agents.covisnet.sizes import CoViSShape


class CoViSNet(nn.Module, ABC):
    """The trained layers. Messages are (robots, S, F) in float32, and hold only values that float16 can carry."""

    summary_width: int

    def __init__(self, shape: CoViSShape) -> None:
        super().__init__()
        self.shape = shape

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def reduce(self, features: Tensor) -> Tensor:
        """DINOv2's features as (robots, S, F)."""

    @abstractmethod
    def relate(self, own: Tensor, peers: Tensor) -> tuple[Poses, Tensor]:
        """For each row, the peer's pose in the own frame, and the `summary_width` values that it was read from."""

    @abstractmethod
    def evidence(self, own: Tensor, peers: Tensor, poses: Poses) -> Tensor:
        """For each row, what the peer adds to the own robot's map."""

    @abstractmethod
    def decode_map(self, own: Tensor, evidence: Tensor) -> Tensor:
        """Logits (robots, 60, 60), from each robot's message and the sum of its neighbours' evidence."""

    def relate_both_ways(self, first: Tensor, second: Tensor) -> Poses:
        """The second robots' poses in the first ones' frames, then the reverse."""
        return self.relate(torch.cat([first, second]), torch.cat([second, first]))[0]

    def encode(self, images: Tensor) -> Tensor:
        """The messages of RGB images of any resolution."""
        return self.messages(dinov2_features(self.shape.backbone, images))

    def messages(self, features: Tensor) -> Tensor:
        values = self.reduce(features).float()
        return values.detach().half().float() + (values - values.detach())  # The gradient passes unrounded.

    def maps(self, own: Tensor, peers: Tensor, poses: Poses, receivers: Tensor) -> Tensor:
        """Logits for each of `own`. `peers` and `poses` have any number of rows; robot `receivers[k]` holds row k."""
        evidence = self.evidence(own[receivers], peers, Poses(*(field.detach() for field in poses))).float()
        return self.decode_map(own, evidence.new_zeros(len(own), *evidence.shape[1:]).index_add(0, receivers, evidence))

    def localize(
        self, own: Tensor, peers: Tensor, receivers: Tensor, with_maps: bool = True
    ) -> tuple[Poses, Tensor | None]:
        """The pose of each of `peers`, which are as for `maps`, and each robot's map as probabilities."""
        if len(peers):
            poses, _ = self.relate(own[receivers], peers)
        else:
            poses = Poses.exact(own.new_zeros(0, 3), own.new_zeros(0, 4))
        return poses, self.maps(own, peers, poses, receivers).sigmoid() if with_maps else None
