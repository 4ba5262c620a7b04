"""Generated houses: what they hold, that a robot can get everywhere, and that they never change."""

import functools
import hashlib
import itertools
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from imagenav_gym.errors import ImageNavError
from imagenav_gym.geometry import Camera, yaw_to_quaternion
from imagenav_gym.houses import GOAL_CATEGORIES, SPLITS, generate_house
from imagenav_gym.navigation import NavMesh
from imagenav_gym.rendering import make_renderer
from imagenav_gym.scenes import Scene

SEEDS = range(int(os.environ.get("IMAGENAV_TEST_HOUSES", 8)))
BODIES = [(0.1, 1.5), (0.17, 1.41)]
VOXEL = 0.2  # a navmesh lies up to this far above the floor
# A change to these changes every score on the Houses environments.
PINNED = {
    0: ("2e63f4af36339435", "f5609a3d9eab6955"),
    4: ("d0c25a7397e5c88e", "f0b32d94890fa705"),
    999: ("5731c23a261c0918", "0d50c6d0dd4d8a94"),
    4294967295: ("9dcf94516176dc5b", "2b678c265c46612a"),
}

house = functools.lru_cache(32)(generate_house)


@functools.lru_cache(8)
def scene(seed):
    return Scene.from_parts(house(seed).parts)


@functools.lru_cache(16)
def walkable(seed, body):
    """The navmesh, points all over it, and which of them lie on its largest island."""
    mesh = NavMesh.build(scene(seed), *body)
    points = mesh.random_points(np.random.RandomState(seed), 2000)
    islands = np.array([mesh.island(point) for point in points])
    return mesh, points, islands == np.bincount(islands).argmax()


def within(room, points, margin=0.0):
    outline = np.array(room.outline)
    low, high = outline.min(axis=0) - margin, outline.max(axis=0) + margin
    flat, height = points[:, [0, 2]], points[:, 1]
    return ((low <= flat) & (flat <= high)).all(axis=1) & (room.floor - 0.05 <= height) & (height <= room.ceiling)


def fingerprint(seed):
    """Hashes of a house's geometry, with its colours and ids, and of its textures."""
    geometry, textures = hashlib.sha256(), hashlib.sha256()
    made = generate_house(seed)
    geometry.update(repr((made.rooms, made.objects)).encode())
    for part in made.parts:
        arrays = [part.vertices, part.faces, part.vertex_colors, part.instance]
        if part.texture:
            arrays.append(part.uv)
            textures.update(part.texture.pixels.tobytes())
        for array in arrays:
            geometry.update(array.astype("<f8").tobytes())
    return geometry.hexdigest()[:16], textures.hexdigest()[:16]


def test_splits_share_no_house():
    assert [len(SPLITS[name]) for name in ("train", "val", "test")] == [1000, 20, 20]
    assert len(set(itertools.chain(*SPLITS.values()))) == 1040


@pytest.mark.parametrize("seed", [-1, 2**32, 1.0, "7", None, True])
def test_bad_seeds_are_refused(seed):
    with pytest.raises(ImageNavError, match="seed must be a whole number"):
        generate_house(seed)


def test_numpy_integers_are_seeds():
    assert generate_house(np.uint32(3)).objects == house(3).objects


def test_houses_never_change():
    assert {seed: fingerprint(seed) for seed in PINNED} == PINNED


def test_houses_do_not_depend_on_the_process_or_the_processor():
    """Another hash seed, no optional SIMD instructions, and the houses made in another order."""
    optional = " ".join(np.show_config(mode="dicts")["SIMD Extensions"].get("found", []))
    script = f"from tests.test_houses import *; assert all(fingerprint(s) == PINNED[s] for s in {[*PINNED][::-1]})"
    environment = {**os.environ, "PYTHONHASHSEED": "12345", "NPY_DISABLE_CPU_FEATURES": optional}
    result = subprocess.run(
        [sys.executable, "-c", script], env=environment, cwd=Path(__file__).parents[1], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


def test_houses_vary():
    houses = [house(seed) for seed in range(24)]
    assert 4 <= sum(any(room.storey for room in made.rooms) for made in houses) <= 12
    assert len({len(made.rooms) for made in houses}) >= 5
    for category in GOAL_CATEGORIES:
        with_distractors = sum([item.category for item in made.objects].count(category) > 1 for made in houses)
        assert with_distractors > len(houses) / 2, category


@pytest.mark.parametrize("seed", SEEDS, scope="class")
class TestEachHouse:
    def test_is_a_whole_home(self, seed):
        made = house(seed)
        kinds = Counter(room.kind for room in made.rooms)
        assert 4 <= len(made.rooms) <= 12
        assert kinds.keys() >= {"hall", "living_room", "kitchen", "bedroom", "bathroom"}
        assert kinds["stairs"] == max(room.storey for room in made.rooms)
        assert {item.category for item in made.objects} >= set(GOAL_CATEGORIES)
        assert sum(len(part.faces) for part in made.parts) < 45_000
        assert sum(part.texture.pixels[..., 0].size for part in made.parts if part.texture) < 1_000_000

    def test_objects_bound_the_faces_that_carry_their_ids(self, seed):
        made = house(seed)
        ids = np.concatenate([part.instance for part in made.parts])
        triangles = np.concatenate([part.vertices[part.faces] for part in made.parts])
        assert [item.instance for item in made.objects] == list(range(1, ids.max() + 1))
        for item in made.objects:
            own = triangles[ids == item.instance]
            np.testing.assert_array_equal(item.bounds, [own.min(axis=(0, 1)), own.max(axis=(0, 1))])

    def test_furniture_pierces_neither_walls_nor_other_furniture(self, seed):
        made = house(seed)
        for item in made.objects:
            assert within(made.rooms[item.room], np.array(item.bounds), margin=0.001).all(), item
        things = [item for item in made.objects if item.category != "rug"]
        low, high = np.array([item.bounds for item in things]).transpose(1, 0, 2)
        shared = (np.minimum(high, high[:, None]) - np.maximum(low, low[:, None])).min(axis=2)
        pairs = [(things[a], things[b]) for a, b in np.argwhere(np.triu(shared, 1) > 0.01)]
        # A counter's box reaches up to its tap, so it includes what stands on the worktop.
        assert not [(a, b) for a, b in pairs if not (a.category == "counter" and b.bounds[0][1] >= 0.899)]

    @pytest.mark.parametrize("body", BODIES)
    def test_every_room_is_on_the_largest_island(self, seed, body):
        _, points, main = walkable(seed, body)
        assert main.mean() > 0.8
        for room in house(seed).rooms:
            floor = within(room, points) & (points[:, 1] < room.floor + VOXEL + 0.01)
            assert (floor & main).any(), room

    @pytest.mark.parametrize("body", BODIES)
    def test_only_the_stairs_can_be_climbed(self, seed, body):
        _, points, main = walkable(seed, body)
        rooms = house(seed).rooms
        points = points[main]
        for stairs in (room for room in rooms if room.kind == "stairs"):
            points = points[~within(stairs, points, margin=1.0)]
        above_floor = points[:, 1, None] - [room.floor for room in rooms]
        assert (np.abs(above_floor - VOXEL / 2).min(axis=1) <= VOXEL / 2 + 0.01).all()

    @pytest.mark.parametrize("body", BODIES)
    def test_has_hard_episodes_on_one_storey(self, seed, body):
        mesh, points, main = walkable(seed, body)
        ground = points[main & (points[:, 1] < VOXEL + 0.01)][:200]
        distances = np.array([mesh.distance(a, b) for a, b in itertools.pairwise(ground)])
        assert ((distances >= 5) & (distances <= 10)).mean() > 0.1

    def test_no_view_shows_the_void(self, seed):
        _, points, main = walkable(seed, BODIES[0])
        rng = np.random.RandomState(seed)
        eyes = points[main][:200] + np.outer(rng.choice([0.88, 1.25, 1.31], 200), [0, 1, 0])
        rotations = yaw_to_quaternion(rng.uniform(0, 2 * np.pi, 200))
        frames = make_renderer("cpu").render(scene(seed), Camera(112, 112, 120), eyes, rotations)
        assert frames.depth.min() > 0
