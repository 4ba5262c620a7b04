"""Building navmeshes, against habitat-sim's and on scenes made for one rule each. With -s, figures are printed."""

import hashlib
import json
import math
from types import SimpleNamespace

import numpy as np
import pytest

from imagenav_gym.errors import ImageNavError
from imagenav_gym.navigation import NavMesh, can_reach
from imagenav_gym.protocols import Protocol
from imagenav_gym.scenes import load_scene
from tests.conftest import recorded

BUILT = [("house_a", "house_a"), ("house_a/stretch", "house_a"), ("simple_room", "simple_room")]
FACES = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]


def quad(a, b, c, d):
    return np.float32([(a, b, c), (a, c, d)])


def box(low, high):
    corners = np.array(np.meshgrid(*zip(low, high, strict=True), indexing="ij")).reshape(3, 8).T
    return np.concatenate([quad(*corners[list(face)]) for face in FACES])


def ramp(degrees):
    top = 3 * math.tan(math.radians(degrees))
    return quad((0, 0, 0), (0, 0, 3), (3, top, 3), (3, top, 0))


def clutter(seed):
    """Rolling ground with boxes on and above it, made by exact arithmetic."""
    rng = np.random.RandomState(seed)
    heights = rng.randint(0, 32, (9, 9)) / 32
    corners = ((0, 0), (0, 1), (1, 1), (1, 0))
    ground = [
        quad(*((2 * (x + i), heights[x + i, z + j], 2 * (z + j)) for i, j in corners)) for x, z in np.ndindex(8, 8)
    ]
    lows = rng.randint(0, (1000, 150, 1000), (40, 3)) / 64
    return [*ground, *(box(low, low + rng.randint(2, 100, 3) / 64) for low in lows)]


def build(*parts, **body):
    return NavMesh.build(SimpleNamespace(triangles=np.concatenate(parts)), **body)


FLOOR = box((0, -0.1, 0), (8, 0, 4))


def crosses(*parts, **body):
    return build(FLOOR, *parts, **body).distance((1, 0, 2), (7, 0, 2)) < math.inf


def reference(name, stem):
    scene = load_scene(recorded(stem) / f"{stem}.glb")
    return scene, NavMesh.load(recorded(name) / f"{stem}.navmesh")


@pytest.mark.parametrize(("name", "stem"), BUILT)
def test_a_built_mesh_agrees_with_habitats(name, stem):
    scene, theirs = reference(name, stem)
    ours = NavMesh.build(scene, *theirs.body)
    cases = json.loads((recorded(name) / "paths.json").read_text())
    expected = np.array([case["distance"] if case["found"] else math.inf for case in cases])
    actual = np.array([ours.distance(case["start"], case["end"]) for case in cases])
    agreement = np.mean(np.isfinite(expected) == np.isfinite(actual))
    both = np.isfinite(expected + actual) & (expected > 0)
    median, tail = np.percentile(np.abs(actual[both] / expected[both] - 1), [50, 95])
    area = ours.area / theirs.area - 1
    print(f"{name}: area {area:+.2%}, reachability {agreement:.1%}, distance error {median:.2%} and {tail:.2%}")
    assert ours.body == theirs.body
    assert abs(area) < 0.03
    assert agreement >= 0.98
    assert median < 0.02
    assert tail < 0.1


@pytest.mark.parametrize(("name", "stem"), BUILT[:2])
def test_habitats_own_triangles_give_its_own_tile(name, stem):
    scene, theirs = reference(name, stem)
    # Habitat turns a scene upright with a float32 quaternion, whose matrix is off by one bit.
    x, y, z = np.moveaxis(scene.triangles, -1, 0)
    bit = np.float32(2**-23)
    turned = np.stack([x, (1 + bit) * y + bit * z, (1 + bit) * z - bit * y], axis=-1)
    ours = NavMesh.build(SimpleNamespace(triangles=turned), *theirs.body).tile
    for section in ("file_header", "entry", "header", "vertices", "details", "detail_vertices", "detail_triangles"):
        assert np.array_equal(getattr(ours, section), getattr(theirs.tile, section)), section
    assert np.array_equal(ours.nodes, theirs.tile.nodes)
    fields = ["vertices", "neighbours", "flags", "corner_count", "area"]
    assert np.array_equal(ours.polygons[fields], theirs.tile.polygons[fields])


def test_a_build_is_the_same_on_every_machine():
    assert hashlib.sha256(build(*clutter(0)).to_bytes()).hexdigest()[:16] == "3fdd7d8a2073f944"


@pytest.mark.parametrize("seed", range(4))
def test_rough_ground_gives_a_sound_mesh(seed):
    mesh = build(*clutter(seed))
    assert len(mesh.tile.detail_vertices) > 0
    for polygon in mesh.surface.polygons:
        # The detail triangles wind one way and tile their polygon.
        corners = mesh.surface.triangles["corners"][polygon["first_triangle"] : polygon["end_triangle"]]
        areas = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])[:, 1]
        outline = polygon["corners"] - polygon["corners"][0]
        assert areas.min() > -1e-4
        assert areas.sum() == pytest.approx(np.cross(outline[:-1], outline[1:])[:, 1].sum(), abs=1e-3)
    for a, b in mesh.random_points(np.random.RandomState(seed), 200).reshape(-1, 2, 3):
        assert mesh.is_navigable(a)
        assert can_reach(mesh, a, 0, b, Protocol()) == (mesh.island(a) == mesh.island(b))


def test_the_body_decides_where_it_fits():
    doorway = box((4, 0, 0), (4.1, 2, 1.75)), box((4, 0, 2.25), (4.1, 2, 4))
    assert crosses(*doorway, radius=0.1)
    assert not crosses(*doorway, radius=0.3)
    beam = box((4, 1.35, 0), (4.5, 1.6, 4))
    assert crosses(beam, height=0.88)
    assert not crosses(beam, height=1.5)


def test_low_steps_and_gentle_slopes_are_walkable():
    assert crosses(box((3, 0, 0), (5, 0.15, 4)))
    assert not crosses(box((3, 0, 0), (5, 0.55, 4)))
    assert build(ramp(40)).distance((0.5, 0.4, 1.5), (2.5, 2.1, 1.5)) == pytest.approx(2.6, abs=0.1)


def test_a_large_hall_with_a_thin_pillar():
    mesh = build(box((0, -0.1, 0), (30, 0, 30)), box((15, 0, 15), (15.2, 2, 15.2)))
    assert mesh.area == pytest.approx(29.7**2, rel=0.002)
    assert not mesh.is_navigable((15.1, 0, 15.1))


def test_degenerate_triangles_and_far_off_coordinates():
    area = build(FLOOR).area
    assert build(FLOOR, np.zeros((5, 3, 3)), [[(1, 0, 1), (2, 0, 2), (3, 0, 3)]]).area == area
    assert build(FLOOR + np.float32((-20_000, 3_000, 50_000))).area == pytest.approx(area, rel=0.03)


@pytest.mark.parametrize(
    ("triangles", "body", "cause"),
    [
        (ramp(50), {}, "no level floor"),
        (ramp(0)[:, ::-1], {}, "no level floor"),
        (ramp(0) / 4, {}, "no level floor"),
        (np.zeros((0, 3, 3)), {}, "no level floor"),
        (np.zeros((1, 3, 3)), {}, "no level floor"),
        (FLOOR, {"radius": 3}, "no level floor"),
        (FLOOR * 100, {}, "limits are 1600 m a side and 62500 m²"),
        (FLOOR * math.nan, {}, "not finite"),
        (FLOOR + 1e7, {}, "beyond"),
        (FLOOR, {"radius": -1}, "radius must be"),
        (FLOOR, {"height": math.nan}, "height"),
        (np.zeros((4, 3)), {}, "shape"),
    ],
)
def test_hopeless_scenes_are_refused(triangles, body, cause):
    with pytest.raises(ImageNavError, match=cause):
        build(triangles, **body)
