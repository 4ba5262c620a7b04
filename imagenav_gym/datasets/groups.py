"""Groups of cameras near each other, for training CoViS-Net, drawn as needed from any scenes.

As in the paper, one camera is uniform on the navmesh, the others are uniform within 2 m of it, and every heading is
uniform. The labels are those of `RelativeLocalization-*-v0`:

- A camera's frame has x to the right, y up and z backwards, so it looks along -z. The frame tilts with the camera.
- Entry [i, j] is camera j in camera i's frame: p = Rᵢ⁻¹(pⱼ - pᵢ) in metres, and R = Rᵢ⁻¹Rⱼ as an (x, y, z, w)
  quaternion with w ≥ 0. A robot 1 m straight ahead is at (0, 0, -1).
- A map is 60 × 60 cells of 0.1 m, level, centred on the robot and seen from above with its heading up. The centre of
  cell [row, column] is (29.5 - row) / 10 metres ahead and (column - 29.5) / 10 metres to the right.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from imagenav_gym.datasets.sources import Source
from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import TeamProtocol
from imagenav_gym.rendering import make_renderer
from imagenav_gym.teams.maps import Floor
from imagenav_gym.teams.mounts import draw_mounts, photograph
from imagenav_gym.teams.placing import place_group
from imagenav_gym.teams.poses import relative_poses, visible_pairs

GROUPS_PER_VISIT = 32  # before a scene gives its place to another
OPEN_SCENES = 16


class Groups(NamedTuple):
    """G labelled groups of N cameras."""

    images: np.ndarray  # (G, N, H, W, 3) uint8
    positions: np.ndarray  # (G, N, N, 3) float32
    rotations: np.ndarray  # (G, N, N, 4) float32
    visible: np.ndarray  # (G, N, N) bool: the two headings differ by less than 110°
    maps: np.ndarray  # (G, N, 60, 60) bool: navigable
    heights: np.ndarray  # (G, N) float32: metres above the floor
    tilts: np.ndarray  # (G, N, 4) float32: from the camera's frame to the level frame that its map is in
    hfovs: np.ndarray  # (G, N) float32: degrees
    depth: np.ndarray  # (G, N, H, W) float32: metres along the optical axis, or 0; N is 0 unless asked for

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class GroupSampler:
    """Labelled groups. The same seed gives the same groups, however they are split into calls.

    :param scenes: such as `[HouseSeed(7)]`, or a data set's `sources()`
    :param protocol: gives the camera, the kind of `mount`, the body, the number of `robots` and their `spread`
    :param depth: whether to draw depth too
    """

    def __init__(
        self,
        scenes: Sequence[Source],
        protocol: TeamProtocol,
        seed: int = 0,
        *,
        depth: bool = False,
        backend: str = "cpu",
    ) -> None:
        if not len(scenes):
            raise ImageNavError("Groups of cameras need at least one scene.")
        self.scenes, self.protocol, self.seed, self.depth = scenes, protocol, seed, depth
        self._renderer = make_renderer(backend)
        self._groups = self._mixed(np.random.RandomState(np.random.MT19937(seed)))

    def draw(self, count: int) -> Groups:
        """The next groups for training, from several scenes at a time."""
        if count < 1:
            raise ImageNavError(f"Draw at least one group, not {count}.")
        return Groups.join(list(itertools.islice(self._groups, count)))

    def fixed(self, count: int) -> Iterator[Groups]:
        """`count` groups for scoring, one at a time: spread evenly over the scenes, and the same whatever the seed."""
        if count < 1:
            raise ImageNavError(f"Scoring needs at least one group, not {count}.")
        rng = np.random.RandomState(0)
        for source, share in zip(self.scenes, np.array_split(range(count), len(self.scenes)), strict=True):
            yield from itertools.islice(self._visit(source, rng), len(share))

    def close(self) -> None:
        self._renderer.close()

    def _mixed(self, rng: np.random.RandomState) -> Iterator[Groups]:
        order: list[int] = []
        visits: list[Iterator[Groups]] = [iter(()) for _ in range(OPEN_SCENES)]
        while True:
            slot = rng.randint(OPEN_SCENES)
            while (group := next(visits[slot], None)) is None:
                order = order or rng.permutation(len(self.scenes)).tolist()
                visits[slot] = itertools.islice(self._visit(self.scenes[order.pop()], rng), GROUPS_PER_VISIT)
            yield group

    def _visit(self, source: Source, rng: np.random.RandomState) -> Iterator[Groups]:
        protocol, count = self.protocol, self.protocol.robots
        scenes, mesh = [source.scene(protocol.finest_texel)] * count, source.navmesh(*protocol.body)
        while True:
            feet, yaws = place_group(mesh, count, protocol.spread, 0, rng), rng.uniform(0, math.tau, count)
            mounts = draw_mounts(protocol, count, rng)
            eyes, rotations = mounts.cameras(feet, yaws)
            frames = photograph(self._renderer, scenes, protocol, eyes, rotations, mounts.hfovs, self.depth)
            labels = *relative_poses(eyes, rotations), visible_pairs(yaws), Floor(mesh, feet[0]).maps(feet, yaws)
            lenses = (values.astype(np.float32) for values in (mounts.heights, mounts.tilts, mounts.hfovs))
            yield Groups(*(values[None] for values in (frames.rgb, *labels, *lenses, frames.depth)))
