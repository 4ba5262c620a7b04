"""The dimensions of each DEBiT. Checkpoints store these values, so a new field needs a default that changes nothing."""

import msgspec

from agents.layers.resnet import ResNetShape
from imagenav_gym.errors import ImageNavError

RESOLUTION = 112
PATCH = 16
GRID = RESOLUTION // PATCH


class Stack(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A row of transformer blocks."""

    width: int
    depth: int
    heads: int


class ViTShape(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag="vit"):
    """The paper's binocular encoder."""

    encoder: Stack
    decoder: Stack


class MatcherShape(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag="matcher"):
    """Nano's binocular encoder."""

    width: int = 128
    heads: int = 4
    descriptor: int = 64
    hfov: float = 90.0
    """In degrees: the first guess at a view's field of view, which the network learns to correct."""
    senses: bool = False
    """Whether it also tells the free floor ahead, and how far its pose can be trusted."""


class Reckoning(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """For a policy that reads senses: its protocol's motion and camera, and the width of its MLP."""

    forward_step: float = 0.25
    turn_angle: float = 10.0
    hfov: float = 90.0
    width: int = 192
    objects: bool = False
    """Whether the goal is the object in a photograph, rather than the place from which that was taken."""
    charts: bool = False
    """Whether the policy reads a chart of obstacles too. A new one does; one that is trained further stays as it is."""


class Architecture(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag="debit"):
    binocular: ViTShape | MatcherShape
    monocular: ResNetShape = ResNetShape()
    projection: int = 64
    """Values for each token of the binocular encoder."""
    action_embedding: int = 32
    adapter: int = 64
    """The width of an adapter, if there are any."""
    reckoning: Reckoning | None = None
    """If given, the policy reads nano's senses, and neither tokens nor a monocular encoder."""


SIZES = {
    "nano": Architecture(
        MatcherShape(senses=True),
        ResNetShape(width=16, blocks=1, groups=8, compressed=256, features=128),
        projection=16,
        adapter=16,
    ),
    "t": Architecture(ViTShape(Stack(384, 8, 6), Stack(256, 2, 8))),
    "s": Architecture(ViTShape(Stack(384, 12, 6), Stack(256, 2, 8))),
    "b": Architecture(ViTShape(Stack(384, 12, 6), Stack(512, 8, 16))),
    "l": Architecture(ViTShape(Stack(768, 12, 12), Stack(512, 8, 16))),
}


def architecture_of(size: str | Architecture) -> Architecture:
    if isinstance(size, Architecture):
        return size
    if size.lower() not in SIZES:
        raise ImageNavError(f"DEBiT has no size {size!r}. Choose from: {', '.join(SIZES)}.")
    return SIZES[size.lower()]
