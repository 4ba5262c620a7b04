"""Random places for robots that are near each other."""

import math

import numpy as np

from imagenav_gym.errors import ImageNavError
from imagenav_gym.navigation import NavMesh

SAME_FLOOR = 0.5  # metres
ISLAND_RADIUS = 1.5  # metres; as in habitat-lab, smaller islands are taken for furniture
TRIES = 200


def random_spot(mesh: NavMesh, rng: np.random.RandomState) -> np.ndarray:
    """A point that is uniform over the large islands, or on the largest if none is large."""
    points = mesh.random_points(rng, 32)
    spot = next((point for point in points if mesh.island_radius(point) >= ISLAND_RADIUS), None)
    return max(points, key=mesh.island_radius) if spot is None else spot


def spot_near(mesh: NavMesh, centre: np.ndarray, radius: float, rng: np.random.RandomState) -> np.ndarray | None:
    """A uniform point within `radius` of `centre`, or None if it is not navigable, or on another floor or island."""
    reach, angle = radius * math.sqrt(rng.random_sample()), math.tau * rng.random_sample()
    x, y, z = centre.tolist()
    wanted = x + reach * math.cos(angle), y, z + reach * math.sin(angle)
    spot = mesh.snap(wanted)
    there = math.hypot(spot[0] - wanted[0], spot[2] - wanted[2]) < 1e-3 and abs(spot[1] - y) <= SAME_FLOOR
    return spot if there and mesh.island(spot) == mesh.island(centre) else None


def place_group(mesh: NavMesh, count: int, radius: float, gap: float, rng: np.random.RandomState) -> np.ndarray:
    """(count, 3) points within `radius` of the first, and `gap` or more apart. Walls may lie between them."""
    for _ in range(TRIES):
        spots = [random_spot(mesh, rng)]
        for _ in range(20 * count):
            spot = spot_near(mesh, spots[0], radius, rng)
            if spot is not None and not (gap and any(math.dist(spot, other) < gap for other in spots)):
                spots.append(spot)
            if len(spots) == count:
                return np.array(spots)
    raise ImageNavError(
        f"A floor of {mesh.area:.1f} m² has no room for {count} robots within {radius} m of one of them. "
        "Lower `robots` or raise `spread`, and check that the scene is in metres."
    )
