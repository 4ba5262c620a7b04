"""The dimensions of a CoViS-Net. Checkpoints store them, so a new field needs a default that changes nothing."""

from typing import Annotated, Literal

import msgspec

from agents.debit.sizes import GRID, MatcherShape

PATCH = 14
GEOMETRY = 9
"""The values of each token in nano's message that are geometry: log depth, normal, lens and walls."""

Count = Annotated[int, msgspec.Meta(gt=0, le=4096)]
Counts = Annotated[tuple[Count, ...], msgspec.Meta(min_length=1)]
Width = Annotated[int, msgspec.Meta(gt=0, le=4096, multiple_of=48)]
Widths = Annotated[tuple[Width, ...], msgspec.Meta(min_length=1)]


class Backbone(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Which DINOv2, and what is read from it."""

    name: str = "facebook/dinov2-small"
    """On huggingface.co, or a folder that `Dinov2Model.save_pretrained` wrote."""
    width: Count = 384
    resolution: Annotated[int, msgspec.Meta(gt=0, le=1036, multiple_of=PATCH)] = 224
    layers: Counts = (12,)
    """The blocks whose outputs are joined, counted from 1. Later blocks are not run."""

    @property
    def grid(self) -> int:
        return self.resolution // PATCH

    @property
    def features(self) -> int:
        return self.width * len(set(self.layers))


class TransformerShape(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag="transformer"):
    """The paper's trained layers. The first two give each block's width."""

    reducer: Widths = (384, 288, 192, 192, 96, 96)
    pose: Widths = (48, 96, 144, 192, 240, 288, 336, 384)
    aggregation_width: Width = 192
    aggregation_depth: Count = 5
    dropout: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.2


class CoViSShape(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag="covisnet"):
    """The defaults are those of the model on the paper's robots."""

    tokens: Count = 128
    """S, the length of a message."""
    features: Count = 24
    """F, its width."""
    map_poses: Literal["none", "predicted", "truth"] = "predicted"
    """Which poses of the neighbours the map is trained with."""
    backbone: Backbone = Backbone()
    layers: TransformerShape | MatcherShape = TransformerShape()
    policy_reads: Literal["all", "pose"] = "all"
    """Whether a policy gets the pose encoder's summary and the map too, or only the peer's pose."""

    def __post_init__(self) -> None:
        if self.tokens > self.backbone.grid**2:
            raise ValueError(f"`tokens` can be at most the backbone's {self.backbone.grid**2} patches")
        if isinstance(self.layers, MatcherShape) and not (
            self.tokens == self.backbone.grid**2 == GRID**2 and self.features > GEOMETRY
        ):
            raise ValueError(
                f"The matcher needs a resolution of {GRID * PATCH}, {GRID**2} `tokens`, and over {GEOMETRY} `features`"
            )
