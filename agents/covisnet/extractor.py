"""CoViS-Net as a Stable-Baselines3 features extractor."""

from collections.abc import Mapping
from typing import Self

import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn import functional

from agents.covisnet.dinov2 import dinov2_features
from agents.covisnet.nano import NanoCoViSNet
from agents.covisnet.network import CoViSNet
from agents.covisnet.poses import Poses, rotation_matrix
from agents.covisnet.sizes import CoViSShape, TransformerShape
from agents.covisnet.transformer import TransformerCoViSNet
from agents.layers.extractor import ImageGoalExtractor, Tensors
from agents.layers.linear import Linear
from imagenav_gym.teams.maps import CELLS

POSE, SUMMARY, FLOOR, STRAY, EMBEDDING = 16, 32, 64, 3, 32
MAP_POOL = 4
NEAR = 0.2
"""Metres or radians from its place up to which a follower reads the gap in proportion, and then its logarithm."""


def build_network(shape: CoViSShape) -> CoViSNet:
    """With random weights, but for DINOv2's."""
    if isinstance(shape.layers, TransformerShape):
        return TransformerCoViSNet(shape, shape.layers)
    return NanoCoViSNet(shape, shape.layers)


def stray(poses: Poses, offsets: Tensor) -> Tensor:
    """(pairs, 3): the place that is `offsets` ahead of and left of the peer, as own metres ahead and left, and yaw."""
    cos, _, sin = rotation_matrix(poses.rotation)[:, 0].unbind(1)
    (x, _, z), (ahead, left) = poses.position.unbind(1), offsets.unbind(1)
    return torch.stack([cos * ahead - sin * left - z, sin * ahead + cos * left - x, torch.atan2(sin, cos)], 1)


class CoViSNetExtractor(ImageGoalExtractor):
    """The peer's pose and its sureness, the pose encoder's summary, the robot's map, and the action's embedding.

    The peer is the leader in Formation, and the goal in ImageNav. Only its message is used. If `size.policy_reads` is
    `pose`, the gap to the wanted place stands in for the summary and the map.

    :param size: the network's dimensions; by default the paper's
    :param weights: the network's; `agents.load_encoder` reads them and their size from a run or a shipped agent
    :param freeze: whether the network stays fixed, by default if it has `weights`. DINOv2 always does
    """

    def __init__(
        self,
        observation_space: spaces.Dict,
        size: CoViSShape = CoViSShape(),  # noqa: B008  # It is frozen.
        weights: Mapping[str, Tensor] | None = None,
        freeze: bool | None = None,
    ) -> None:
        side = size.backbone.resolution
        reads_all = size.policy_reads == "all"
        super().__init__(observation_space, POSE + (SUMMARY + FLOOR if reads_all else STRAY), EMBEDDING, side, side)
        self.reads_all = reads_all
        self.binocular = build_network(size).eval()
        if reads_all:
            self.summary = nn.Sequential(Linear(self.binocular.summary_width, SUMMARY), nn.Tanh())
            self.floor = nn.Sequential(Linear((CELLS // MAP_POOL) ** 2, FLOOR), nn.Tanh())
        if weights is not None:
            self.binocular.load_state_dict(weights)
        self.set_trained(encoder=not (weights is not None if freeze is None else freeze))

    def set_trained(self, encoder: bool, adapters: bool = False) -> None:
        self.binocular.requires_grad_(encoder)

    def train(self, mode: bool = True) -> Self:
        """The network never drops out here: PPO would take the noise for a change of policy."""
        super().train(mode)
        self.binocular.eval()
        return self

    @property
    def trains_goal(self) -> bool:
        return any(parameter.requires_grad for parameter in self.binocular.parameters())

    def encode_goal(self, images: Tensor) -> Tensor:
        # The followers of one leader are neighbours in a batch, and usually hold the same frame.
        new = functional.pad((images[1:] != images[:-1]).flatten(1).any(1), (1, 0), value=True)
        return self.binocular.encode(images[new])[new.cumsum(0) - 1]

    def frozen(self, own: Tensors, goals: Tensor) -> Tensors:
        cached = {key: value for key, value in own.items() if key != "rgb"}
        features = dinov2_features(self.binocular.shape.backbone, own["rgb"])
        return cached | ({"features": features} if self.trains_goal else self._perceive(features, goals, cached))

    def trained(self, cached: Tensors, goals: Tensor | None) -> Tensor:
        if "features" in cached:
            assert goals is not None
            cached = cached | self._perceive(cached["features"], goals, cached)
        more = (self.summary(cached["summary"]), self.floor(cached["floor"])) if self.reads_all else ()
        return torch.cat([cached["pose"], *more, self.action_embedding(cached["prev_action"])], 1)

    def read_pose(self, poses: Poses, cached: Tensors) -> Tensors:
        """What `trained` needs if the policy reads the pose alone."""
        gaps = stray(poses, cached.get("offset", torch.zeros_like(poses.position[:, :2])))
        return {"pose": torch.cat([poses.as_input(), (gaps / NEAR).asinh()], 1) * cached.get("heard", 1)}

    def _perceive(self, features: Tensor, peers: Tensor, cached: Tensors) -> Tensors:
        """A peer that has not been heard gives zeros, and adds nothing to the map."""
        own = self.binocular.messages(features)
        poses, summary = self.binocular.relate(own, peers)
        if not self.reads_all:
            return self.read_pose(poses, cached)
        heard = cached.get("heard", own.new_ones(len(own), 1))
        rows = heard.flatten().nonzero()[:, 0]
        maps = self.binocular.maps(own, peers[rows], poses.rows(rows), rows)
        floor = functional.avg_pool2d(maps[:, None].tanh(), MAP_POOL).flatten(1)
        return {"pose": poses.as_input() * heard, "summary": summary.float() * heard, "floor": floor}
