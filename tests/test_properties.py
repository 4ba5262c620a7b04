"""What must hold in any scene, tried on seeded random ones."""

import dataclasses
import math

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from imagenav_gym import Camera, NavMesh, Scene, load_scene, make_core, make_renderer
from imagenav_gym.datasets import Episode, EpisodeSet, write_episode_set
from imagenav_gym.datasets.episode_files import split_by_scene
from imagenav_gym.datasets.sources import SceneFile
from imagenav_gym.scenes import Part, Texture, write_glb
from tests.conftest import place_house_a
from tests.shapes import floor

pytestmark = pytest.mark.parametrize("seed", range(5))
CAMERA = Camera(32, 24, 100)


def yard(rng):
    """A floor with boxes of any size and heading, in every kind of material, and some degenerate triangles."""
    parts = [floor(9, 7)]
    for _ in range(8):
        box = trimesh.creation.box(rng.uniform(0.2, 2, 3))
        vertices = Rotation.from_rotvec([0, rng.uniform(0, 7), 0]).apply(box.vertices) + rng.uniform(0, 7, 3) * [
            1,
            0,
            -1,
        ]
        pixels = rng.integers(0, 256, (*rng.integers(1, 20, 2), 3), np.uint8)
        texture = Texture(pixels, tuple(rng.choice(["repeat", "clamp", "mirror"], 2)), *(rng.random(2) < 0.5))
        choices = {"texture": texture, "uv": rng.normal(size=(8, 2)), "vertex_colors": rng.integers(0, 256, (8, 3))}
        material = {name: value for name, value in choices.items() if rng.random() < 0.7}
        faces = np.concatenate([box.faces, [[0, 0, 1], [2, 2, 2]]])
        parts.append(Part(vertices, faces, tuple(rng.random(3)), **material))
    return parts


def views(rng, count=6):
    """From above the boxes, looking more or less down."""
    turns = Rotation.from_rotvec(rng.normal(0, 0.3, (count, 3))) * Rotation.from_rotvec([-math.pi / 2, 0, 0])
    return rng.uniform([2, 2, -5], [7, 3, -2], (count, 3)), turns.as_quat()


def draw(scene, positions, rotations):
    return make_renderer("cpu").render(scene, CAMERA, positions, rotations)


def test_a_scene_survives_its_file(tmp_path, seed):
    rng = np.random.default_rng(seed)
    parts, poses = yard(rng), views(rng)
    write_glb(parts, tmp_path / "a.glb")
    original, loaded = Scene.from_parts(parts), load_scene(tmp_path / "a.glb")
    np.testing.assert_array_equal(loaded.triangles, original.triangles)
    np.testing.assert_allclose(draw(loaded, *poses).rgb, draw(original, *poses).rgb, atol=1)
    write_glb(loaded.parts(), tmp_path / "b.glb")
    np.testing.assert_array_equal(load_scene(tmp_path / "b.glb").words, loaded.words)


@pytest.mark.parametrize("distance", [1, 1000])
def test_a_picture_is_the_same_when_scene_and_camera_move_together(seed, distance):
    rng = np.random.default_rng(seed)
    parts, (positions, rotations) = yard(rng), views(rng)
    turn, shift = Rotation.from_quat(rng.normal(size=4)), distance * rng.normal(size=3)
    moved = [dataclasses.replace(part, vertices=turn.apply(part.vertices) + shift) for part in parts[::-1]]
    before = draw(Scene.from_parts(parts), positions, rotations)
    after = draw(
        Scene.from_parts(moved), turn.apply(positions) + shift, (turn * Rotation.from_quat(rotations)).as_quat()
    )
    assert (before.depth > 0).mean() > 0.5
    assert np.isclose(after.depth, before.depth, atol=0.01).mean() > 0.995  # a ray that grazes an edge may change sides
    assert np.isclose(after.rgb, before.rgb, atol=2).mean() > 0.99


def test_paths_and_moves_keep_to_a_built_navmesh_and_survive_its_file(tmp_path, seed):
    rng = np.random.default_rng(seed)
    built = NavMesh.build(Scene.from_parts(yard(rng)), rng.uniform(0.05, 0.3), rng.uniform(0.5, 2))
    built.save(tmp_path / "a.navmesh", version=1 + seed % 2)
    mesh = NavMesh.load(tmp_path / "a.navmesh")
    for start, end in mesh.random_points(rng, 120).reshape(-1, 2, 3):
        distance, corners = mesh.distance(start, end), mesh.path(start, end)
        assert distance == built.distance(start, end) >= math.dist(start, end) - 1e-4
        assert math.isfinite(distance) == (mesh.island(start) == mesh.island(end)) == (len(corners) > 0)
        assert all(map(mesh.is_navigable, [start, *corners, *(corners[1:] + corners[:-1]) / 2]))
        np.testing.assert_allclose(mesh.snap(start)[::2], start[::2], atol=1e-4)
        step = rng.normal(0, 0.3, 3) * [1, 0, 1]
        for sliding in False, True:
            arrival = mesh.move(start, start + step, sliding)
            assert mesh.is_navigable(arrival) and mesh.island(arrival) == mesh.island(start)
            # A slide ends at the wall's nearest point to the target, which can be more than a step from the start.
            assert math.dist(arrival[::2], (start + step if sliding else start)[::2]) <= np.linalg.norm(step) + 1e-3


def test_episodes_survive_their_files(tmp_path, seed):
    rng = np.random.default_rng(seed)
    sources = [SceneFile(place_house_a(tmp_path / f"{name}.glb")) for name in ("a b", "é")]

    def numbers(count):
        return tuple((rng.normal(size=count) * 10.0 ** rng.integers(-3, 4)).tolist())

    episodes = [
        Episode(name, source, numbers(3), numbers(4), numbers(3), rng.uniform(1, 20), str(rng.choice(["easy", "odd"])))
        for source in sources
        for name in (0, "0", "007", "küche", int(rng.integers(2**62)))
    ]
    index = write_episode_set(tmp_path / "val", "val", EpisodeSet(split_by_scene(episodes), "test"))
    assert list(make_core("ImageNav-v0", episodes=index).episodes) == episodes
