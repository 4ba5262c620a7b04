"""A stand-in for a scanned building: a house cut into small, uneven triangles, under large textures."""

from pathlib import Path

import numpy as np
from PIL import Image

from imagenav_gym.houses import generate_house
from imagenav_gym.scenes import Part, Texture, write_glb

ATLASES = 8
ATLAS_SIDE = 2048
TEXEL = 0.004  # metres
ROUGHNESS = 0.003  # metres


def make_scan(seed: int, triangles: int) -> list[Part]:
    """About `triangles` triangles of similar size. Each slab of the building has its own atlas, as in a scan.

    If the house has more than that, it loses its smallest.
    """
    house = np.concatenate([part.vertices[part.faces] for part in generate_house(seed).parts]).astype(np.float64)
    corners = _largest(house, triangles) if triangles < len(house) else _cut(house, triangles)

    # Each triangle is mapped along the axis that it faces most.
    facing = np.abs(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])).argmax(axis=1)
    uv = np.take_along_axis(corners, np.array([[1, 2], [0, 2], [0, 1]])[facing][:, None], axis=2) / (TEXEL * ATLAS_SIDE)
    corners += ROUGHNESS * np.sin(37 * corners[..., [1, 2, 0]]) * np.cos(53 * corners[..., [2, 0, 1]])

    rng, parts = np.random.default_rng(seed), []
    for rows in np.array_split(np.argsort(corners[:, 0, 0]), ATLASES):
        blotches = Image.fromarray(rng.integers(40, 256, (64, 64, 3), np.uint8))
        pixels = np.asarray(blotches.resize((ATLAS_SIDE, ATLAS_SIDE), Image.Resampling.BILINEAR))
        shared, faces = np.unique(np.dstack([corners[rows], uv[rows]]).reshape(-1, 5), axis=0, return_inverse=True)
        parts.append(Part(shared[:, :3], faces.reshape(-1, 3), texture=Texture(pixels), uv=shared[:, 3:]))
    return parts


def write_scan(folder: Path, triangles: int) -> Path:
    path = folder / f"scan-{triangles}.glb"
    write_glb(make_scan(7, triangles), path)
    return path


def _largest(corners: np.ndarray, count: int) -> np.ndarray:
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
    return corners[np.argsort(-areas)[:count]]


def _cut(corners: np.ndarray, count: int) -> np.ndarray:
    longest = 0.5
    for _ in range(4):
        longest *= (len(_subdivide(corners, longest)) / count) ** 0.55
    return _subdivide(corners, longest)


def _subdivide(corners: np.ndarray, longest: float) -> np.ndarray:
    """Halve every edge that is longer than `longest`. Neighbours halve theirs at the same points, leaving no cracks."""
    finished = []
    while len(corners):
        lengths = np.linalg.norm(corners - np.roll(corners, -1, axis=1), axis=2)
        short = lengths.max(axis=1) <= longest
        finished.append(corners[short])
        order = (lengths.argmax(axis=1)[:, None] + np.arange(3)) % 3
        a, b, c = np.take_along_axis(corners, order[..., None], axis=1)[~short].swapaxes(0, 1)
        corners = np.concatenate([np.stack([a, (a + b) / 2, c], axis=1), np.stack([(a + b) / 2, b, c], axis=1)])
    return np.concatenate(finished)
