"""DEBiT as a Stable-Baselines3 features extractor."""

from collections.abc import Mapping

import torch
from gymnasium import spaces
from torch import Tensor, nn

from agents.debit.matcher import BinocularMatcher
from agents.debit.sizes import GRID, RESOLUTION, Architecture, ViTShape, architecture_of
from agents.debit.vit import BinocularViT
from agents.layers.extractor import Tensors, TwoViewExtractor
from agents.layers.images import action_indices, square_images
from agents.layers.linear import Linear
from agents.layers.resnet import ResNetEncoder, halve
from agents.layers.transformer import add_adapters
from imagenav_gym.errors import ImageNavError

SENSORS = ("rgb", "imagegoal", "prev_action")


class DEBiTExtractor(TwoViewExtractor):
    """Monocular features, binocular features and the previous action's embedding, in that order.

    It reads `rgb`, `imagegoal` and `prev_action`, and resizes images of any resolution. The binocular encoder is
    frozen, and is random until weights are loaded into it; the projection of its tokens is trained.

    :param size: `nano`, `t`, `s`, `b` or `l`, or any other dimensions
    :param adapters: whether to train an adapter in each block of the binocular encoder
    """

    def __init__(self, observation_space: spaces.Dict, size: str | Architecture = "t", adapters: bool = False) -> None:
        architecture = architecture_of(size)
        if not isinstance(observation_space, spaces.Dict) or set(SENSORS) - observation_space.keys():
            raise ImageNavError(f"DEBiT needs the observations {', '.join(SENSORS)}, but got {observation_space}.")
        features = architecture.monocular.features + GRID**2 * architecture.projection + architecture.action_embedding
        super().__init__(observation_space, features)
        self.architecture = architecture
        self.adapters = adapters
        shape = architecture.binocular
        self.monocular = ResNetEncoder(architecture.monocular)
        self.binocular = BinocularViT(shape) if isinstance(shape, ViTShape) else BinocularMatcher(shape)
        self.projection = Linear(self.binocular.output_width, architecture.projection)
        self.action_embedding = nn.Embedding(
            spaces.flatdim(observation_space["prev_action"]), architecture.action_embedding
        )
        self.binocular.requires_grad_(False)
        if adapters:
            add_adapters(self.binocular, architecture.adapter)

    @property
    def trains_goal(self) -> bool:
        return any(parameter.requires_grad for parameter in self.binocular.parameters())

    def prepare(self, observations: Mapping[str, Tensor]) -> tuple[Tensors, Tensor]:
        own = {
            "rgb": square_images(observations["rgb"], self.architecture.monocular.resolution),
            "prev_action": action_indices(observations["prev_action"]),
        }
        return own, square_images(observations["imagegoal"], RESOLUTION)

    def encode_goal(self, images: Tensor) -> Tensor:
        return self.binocular.encode(images)

    def frozen(self, own: Tensors, goals: Tensor) -> Tensors:
        images = square_images(own["rgb"], RESOLUTION)
        binocular = {"rgb": images} if self.trains_goal else {"tokens": self._compare(images, goals)}
        return {**binocular, "halved": halve(own["rgb"]), "prev_action": own["prev_action"]}

    def trained(self, cached: Tensors, goals: Tensor | None) -> Tensor:
        if "tokens" in cached:
            tokens = cached["tokens"]
        else:
            assert goals is not None
            tokens = self._compare(cached["rgb"], goals)
        binocular = self.projection(tokens).flatten(1)
        return torch.cat([self.monocular(cached["halved"]), binocular, self.action_embedding(cached["prev_action"])], 1)

    def update_statistics(self, cached: Tensors) -> None:
        self.monocular.update_statistics(cached["halved"])

    def _compare(self, images: Tensor, goals: Tensor) -> Tensor:
        return self.binocular.decode(self.binocular.encode(images), goals)
