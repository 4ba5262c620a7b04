"""Nano's extractor: the policy reads the goal's pose and the free floor ahead, in place of tokens."""

from collections.abc import Mapping

import torch
from gymnasium import spaces
from torch import Tensor, nn

from agents.debit.extractor import BinocularExtractor
from agents.debit.matcher import BinocularMatcher, Subject
from agents.debit.reckoning import SENSED_WIDTHS, ObjectReckoner, Reckoner, Sensed
from agents.debit.sizes import RESOLUTION, Architecture
from agents.layers.extractor import Tensors
from agents.layers.linear import Linear
from imagenav_gym.errors import ImageNavError


def sense(matcher: BinocularMatcher, images: Tensor, goals: Tensor) -> Sensed:
    """From uint8 images (batch, 3, 112, 112) and encoded goals."""
    assert matcher.senses
    own, goal = matcher.look(images), matcher.view(goals)
    first, last = matcher.estimate(own, goal)
    quarters = images[:, :, ::4, ::4].float().unflatten(3, (2, -1)).unflatten(2, (2, -1))
    place = matcher.senses.subject(goal, last)[:, 0] if matcher.senses.subject else last.pose[:, :2]
    return Sensed(
        matcher.senses.log_ranges(own),
        -place.flip(1),
        last.pose[:, 2:],
        last.visibility[:, None],
        matcher.senses.trust_logits(own, goal, first, last),
        quarters.mean((3, 5)).flatten(1) / 255,
    )


class SensingExtractor(BinocularExtractor):
    """A small MLP on the facts of a `Reckoner`, then the previous action's embedding.

    The policy's gradient never reaches the encoder, so only `rpev` trains its adapters.
    """

    binocular: BinocularMatcher

    def __init__(
        self,
        observation_space: spaces.Dict,
        size: Architecture,
        adapters: bool = False,
        weights: Mapping[str, Tensor] | None = None,
        freeze: bool | None = True,
    ) -> None:
        if not (size.reckoning and getattr(size.binocular, "senses", False)) or freeze is False:
            raise ImageNavError("`reads: senses` needs size nano, pre-trained and frozen. Set agent.reads to tokens.")
        width = size.reckoning.width
        super().__init__(observation_space, width, size, RESOLUTION)
        self.add_binocular(adapters, weights, True)
        if size.reckoning.objects and self.binocular.senses:
            self.binocular.senses.subject = Subject(self.binocular.view_widths[0]).requires_grad_(False)
        self.reckoner = (ObjectReckoner if size.reckoning.objects else Reckoner)(size.reckoning)
        self.track_size = self.reckoner.track_size
        first, second = Linear(self.reckoner.facts_size, width), Linear(width, width)
        self.reader = nn.Sequential(first, nn.ReLU(), second, nn.ReLU())
        for layer in first, second:
            nn.init.orthogonal_(layer.weight, 1.4)

    def set_trained(self, encoder: bool, adapters: bool) -> None:
        super().set_trained(encoder, adapters=False)

    def frozen(self, own: Tensors, goals: Tensor) -> Tensors:
        return {"senses": torch.cat(sense(self.binocular, own["rgb"], goals), 1), "prev_action": own["prev_action"]}

    def follow(self, cached: Tensors, track: Tensor) -> tuple[Tensors, Tensor]:
        facts, track = self.reckoner(cached["senses"], cached["prev_action"], track)
        return cached | {"facts": facts}, track

    def trained(self, cached: Tensors, goals: Tensor | None) -> Tensor:
        return torch.cat([self.reader(cached["facts"]), self.action_embedding(cached["prev_action"])], 1)

    def belief(self, cached: Tensors, track: Tensor) -> Tensor:
        return torch.cat([self.reckoner.goal(track), Sensed(*cached["senses"].split(SENSED_WIDTHS, 1)).visibility], 1)
