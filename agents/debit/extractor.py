"""DEBiT as a Stable-Baselines3 features extractor."""

import warnings
from collections.abc import Mapping

import torch
from gymnasium import spaces
from torch import Tensor

from agents.debit.matcher import BinocularMatcher
from agents.debit.sizes import GRID, RESOLUTION, Architecture, ViTShape, architecture_of
from agents.debit.vit import BinocularViT
from agents.layers.extractor import ImageGoalExtractor, Tensors
from agents.layers.images import square_images
from agents.layers.linear import Linear
from agents.layers.resnet import ResNetEncoder, halve
from agents.layers.transformer import add_adapters


class BinocularExtractor(ImageGoalExtractor):
    """An extractor around one of DEBiT's binocular encoders, which the pre-training stages can train."""

    binocular: BinocularViT | BinocularMatcher
    replayable = True

    def __init__(self, space: spaces.Dict, visual: int, architecture: Architecture, own_side: int) -> None:
        super().__init__(space, visual, architecture.action_embedding, own_side, RESOLUTION)
        self.architecture = architecture

    def add_binocular(self, adapters: bool, weights: Mapping[str, Tensor] | None, freeze: bool | None) -> None:
        shape = self.architecture.binocular
        self.adapters = adapters
        self.binocular = BinocularViT(shape) if isinstance(shape, ViTShape) else BinocularMatcher(shape)
        if adapters:
            add_adapters(self.binocular, self.architecture.adapter)
        if weights is not None:
            fresh = {name: value for name, value in self.binocular.state_dict().items() if ".adapter." in name}
            self.binocular.load_state_dict(fresh | dict(weights))
        elif adapters and freeze is None:
            warnings.warn("The binocular encoder is frozen with random weights. Pass `weights`.", stacklevel=3)
        self.set_trained(encoder=not (weights is not None or adapters if freeze is None else freeze), adapters=True)

    def set_trained(self, encoder: bool, adapters: bool) -> None:
        """Choose which of the binocular encoder's weights have gradients."""
        for name, parameter in self.binocular.named_parameters():
            parameter.requires_grad_(adapters if ".adapter." in name else encoder)

    def adapt(self) -> None:
        """Give gradients only to the adapters, and to nano's heads for senses and for geometry.

        An encoder that has known one camera has no weights left with which adapters could tell another's lens.
        """
        for name, parameter in self.binocular.named_parameters():
            parameter.requires_grad_(".adapter." in name or name.startswith(("senses.", "head.")))

    @property
    def trains_goal(self) -> bool:
        return any(parameter.requires_grad for parameter in self.binocular.parameters())

    def encode_goal(self, images: Tensor) -> Tensor:
        return self.binocular.encode(images)


class DEBiTExtractor(BinocularExtractor):
    """Monocular features, binocular features and the previous action's embedding, in that order.

    :param size: `nano`, `t`, `s`, `b` or `l`, or any other dimensions
    :param adapters: whether to train an adapter in each block of the binocular encoder
    :param weights: the binocular encoder's; `agents.load_encoder` reads them and their size from a file
    :param freeze: whether the binocular encoder stays fixed, by default if it has `weights` or `adapters`. Adapters
        and the projection of its tokens are always trained
    """

    def __init__(
        self,
        observation_space: spaces.Dict,
        size: str | Architecture = "t",
        adapters: bool = False,
        weights: Mapping[str, Tensor] | None = None,
        freeze: bool | None = None,
    ) -> None:
        architecture = architecture_of(size)
        visual = architecture.monocular.features + GRID**2 * architecture.projection
        super().__init__(observation_space, visual, architecture, architecture.monocular.resolution)
        self.monocular = ResNetEncoder(architecture.monocular)
        self.add_binocular(adapters, weights, freeze)
        self.projection = Linear(self.binocular.output_width, architecture.projection)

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

    def belief(self, cached: Tensors, track: Tensor) -> Tensor | None:
        if "tokens" not in cached or not isinstance(self.binocular, BinocularMatcher):
            return None
        x, z, _, _, visibility = cached["tokens"][:, 0, -5:].float().unbind(1)
        return torch.stack([-z, -x, visibility], 1)

    def _compare(self, images: Tensor, goals: Tensor) -> Tensor:
        return self.binocular.decode(self.binocular.encode(images), goals)
