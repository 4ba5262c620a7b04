"""Telling from its shape whether a building lies on its side.

Its walls are flat and large enough to walk on, so area says little. What marks the floor is the space above it:
much the same everywhere, and as high as a storey, whereas the rooms differ in width.
"""

from collections.abc import Callable

import numpy as np

Cast = Callable[[np.ndarray, np.ndarray], np.ndarray]  # metres from (N, 3) points along one direction; 0 for no hit

SAMPLES = 1000
FLAT = 0.9  # the cosine of the steepest slope that counts
HEADROOM = [1.5, 1.9, 2.3, 3.2, 4.0], [0.0, 0.3, 1.0, 1.0, 0.3]  # metres, and how like a storey they are
SAME_HEADROOM = 0.15  # metres
MARGIN = 2.0  # upright generated houses win by a factor of 5 or more, and a cube by none


def is_better_up(direction: np.ndarray, triangles: np.ndarray, cast: Cast) -> bool:
    """Whether a scene clearly has more floor with `direction` up than as it stands, with +Y up."""
    areas = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]).astype(np.float64) / 2
    other, present = (_floor_area(up, triangles, areas, cast) for up in (direction, np.array([0.0, 1, 0])))
    return other > MARGIN * present


def _floor_area(up: np.ndarray, triangles: np.ndarray, areas: np.ndarray, cast: Cast) -> float:
    """The area that faces `up` under one ceiling. `areas` are (T, 3) normals, each as long as its triangle's area."""
    sizes = np.linalg.norm(areas, axis=1)
    sizes *= areas @ up > FLAT * sizes
    if not sizes.any():
        return 0.0
    rng = np.random.RandomState(0)
    chosen = triangles[rng.choice(len(sizes), SAMPLES, p=sizes / sizes.sum())]
    points = np.einsum("nc,ncx->nx", rng.dirichlet([1, 1, 1], SAMPLES), chosen)
    above, below = cast(points, up), cast(points, -up)
    # Under the open sky the ground is a floor, and a roof, which has another surface far below it, is not.
    weights = np.where(above == 0, below < 0.5, np.interp(above, *HEADROOM))
    alike = np.abs(above[:, None] - above) < SAME_HEADROOM
    return float(sizes.sum() * (weights @ alike @ weights) / SAMPLES / max(weights.sum(), 1e-9))
