"""Two policies' extractors that learn to compare view and goal from reward alone, with no pre-training."""

import msgspec
import torch
from gymnasium import spaces
from torch import Tensor

from agents.layers.extractor import ImageGoalExtractor, Tensors
from agents.layers.resnet import ResNetEncoder, ResNetShape, halve


class SiameseShape(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag="siamese"):
    resnet: ResNetShape = ResNetShape()
    action_embedding: int = 32


class EarlyFusionShape(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag="early-fusion"):
    resnet: ResNetShape = ResNetShape(blocks=1)
    action_embedding: int = 32


SIAMESE, EARLY_FUSION = SiameseShape(), EarlyFusionShape()


class SiameseExtractor(ImageGoalExtractor):
    """One half-width ResNet-18 encodes the view and the goal apart: the DEBiT paper's baseline."""

    def __init__(self, observation_space: spaces.Dict, size: SiameseShape = SIAMESE) -> None:
        side = size.resnet.resolution
        super().__init__(observation_space, 2 * size.resnet.features, size.action_embedding, side, side)
        self.resnet = ResNetEncoder(size.resnet)

    @property
    def trains_goal(self) -> bool:
        return True

    def encode_goal(self, images: Tensor) -> Tensor:
        return self.resnet(halve(images))

    def frozen(self, own: Tensors, goals: Tensor) -> Tensors:
        return {"halved": halve(own["rgb"]), "prev_action": own["prev_action"]}

    def trained(self, cached: Tensors, goals: Tensor | None) -> Tensor:
        assert goals is not None
        return torch.cat([self.resnet(cached["halved"]), goals, self.action_embedding(cached["prev_action"])], 1)

    def update_statistics(self, cached: Tensors) -> None:
        self.resnet.update_statistics(cached["halved"])


class EarlyFusionExtractor(ImageGoalExtractor):
    """A ResNet-9 on the view and the goal stacked into six channels."""

    def __init__(self, observation_space: spaces.Dict, size: EarlyFusionShape = EARLY_FUSION) -> None:
        side = size.resnet.resolution
        super().__init__(observation_space, size.resnet.features, size.action_embedding, side, side)
        self.resnet = ResNetEncoder(size.resnet, images=2)

    @property
    def trains_goal(self) -> bool:
        return False

    def encode_goal(self, images: Tensor) -> Tensor:
        return halve(images)

    def frozen(self, own: Tensors, goals: Tensor) -> Tensors:
        return {"stacked": torch.cat([halve(own["rgb"]), goals], 1), "prev_action": own["prev_action"]}

    def trained(self, cached: Tensors, goals: Tensor | None) -> Tensor:
        return torch.cat([self.resnet(cached["stacked"]), self.action_embedding(cached["prev_action"])], 1)

    def update_statistics(self, cached: Tensors) -> None:
        self.resnet.update_statistics(cached["stacked"])
