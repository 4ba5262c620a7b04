"""Groups of cameras as tensors. DINOv2 sees each image once, and its features serve many pairs and many batches."""

import itertools
from collections.abc import Callable

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from agents.covisnet.dinov2 import dinov2_features
from agents.covisnet.sizes import Backbone
from agents.layers.objective import Batch
from imagenav_gym.datasets.groups import Groups
from imagenav_gym.datasets.pair_labels import GRID, Shot, overlap
from imagenav_gym.geometry import Camera

POOL = 512
"""Groups of 0.8 to 1 MB in bfloat16, from which a batch is picked at random."""
AT_ONCE = 4
"""Groups that go through DINOv2 together."""


def as_batch(groups: Groups, backbone: Backbone, device: torch.device) -> Batch:
    """`features` (groups, robots, patches, width) and the labels. Groups with depth get those of `dense_labels` too."""
    labels = {name: getattr(groups, name) for name in ("positions", "rotations", "visible", "maps")}
    labels |= dense_labels(groups) if groups.depth.size else {}
    images = torch.from_numpy(groups.images).to(device)
    features = dinov2_features(backbone, images.flatten(0, 1)).unflatten(0, images.shape[:2])
    if torch.is_autocast_enabled(device.type):
        features = features.to(torch.get_autocast_dtype(device.type))
    return {"features": features} | {name: torch.from_numpy(array).to(device) for name, array in labels.items()}


def dense_labels(groups: Groups) -> dict[str, np.ndarray]:
    """For level cameras, what `Pairs` holds of each view. `matches` and `overlaps` [i, j] place view i in view j."""
    count, robots, height, width = groups.depth.shape
    matches = np.zeros((count, robots, robots, GRID**2, GRID**2 + 1), np.float16)
    overlaps, views = np.zeros((count, robots, robots), np.float32), []
    for index, group in enumerate(itertools.starmap(Groups, zip(*groups, strict=True))):
        # The first camera's frame serves as the world's.
        turns = Rotation.from_quat(group.rotations[0]).as_matrix()
        cameras = (Camera(width, height, float(hfov)) for hfov in group.hfovs)
        fields = zip(group.images, group.depth, cameras, group.positions[0].astype(float), turns, strict=True)
        shots = [Shot(*shot, 0.0, 0.0, float(above)) for shot, above in zip(fields, group.heights, strict=True)]
        for i, j in itertools.permutations(range(robots), 2):
            overlaps[index, i, j], matches[index, i, j] = overlap(shots[i], shots[j])
        views += [(*shot.surfaces, shot.lens) for shot in shots]
    columns = (np.array(column, np.float32) for column in zip(*views, strict=True))
    per_view = zip(("depth", "normals", "walls", "lenses"), columns, strict=True)
    labels = {name: column.reshape(count, robots, *column.shape[1:]) for name, column in per_view}
    return {"matches": matches, "overlaps": overlaps, **labels}


class Pool:
    """Deals out every group that `make` gives `epochs` times, mixed with others, and then forgets it."""

    def __init__(self, make: Callable[[int], Batch], epochs: int) -> None:
        self._make, self._epochs = make, epochs
        self._tickets: list[Batch] = []
        self._dealt = 0

    def draw(self, count: int) -> Batch:
        self._dealt += count
        # It grows with use, so that a short run does not wait for it.
        while len(self._tickets) < max(count, min(POOL * (self._epochs + 1) // 2, self._dealt // 4 + 2 * count)):
            fresh = self._make(AT_ONCE)
            groups = [{name: values[row].clone() for name, values in fresh.items()} for row in range(AT_ONCE)]
            self._tickets += groups * self._epochs
        rows = torch.randperm(len(self._tickets))[:count].sort(descending=True).values
        groups = [self._tickets.pop(row) for row in rows.tolist()]
        return {name: torch.stack([group[name] for group in groups]) for name in groups[0]}
