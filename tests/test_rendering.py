import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from imagenav_gym import Camera, ImageNavError, Scene, load_scene, make_renderer
from imagenav_gym.scenes import Part, Texture
from tests.conftest import DATA
from tests.shapes import AHEAD, look, wall


def grey(rows):
    return np.repeat(np.array(rows, np.uint8)[..., None], 3, axis=2)


def brute_force(corners, camera, position, rotation):
    """Möller-Trumbore in float64, for every ray and triangle: depth, and the triangle's number + 1."""
    rows, columns = np.mgrid[: camera.height, : camera.width] + 0.5
    rays = np.dstack([columns - camera.width / 2, camera.height / 2 - rows, np.full(rows.shape, -camera.focal)])
    rays = Rotation.from_quat(rotation).apply(rays.reshape(-1, 3) / camera.focal)[:, None]
    edge1, edge2, offset = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0], position - corners[:, 0]
    p, q = np.cross(rays, edge2), np.cross(offset, edge1)
    determinant = (edge1 * p).sum(-1)
    u, v, t = (offset * p).sum(-1) / determinant, (rays * q).sum(-1) / determinant, (edge2 * q).sum(-1) / determinant
    t = np.where((determinant > 0) & (u >= 0) & (v >= 0) & (u + v <= 1) & (t >= 0.01), t, np.inf)
    hit = np.isfinite(t.min(1))
    return np.where(hit, t.min(1), 0).reshape(rows.shape), np.where(hit, t.argmin(1) + 1, 0).reshape(rows.shape)


@pytest.mark.parametrize("seed", range(12))
def test_random_triangles_and_cameras_match_brute_force(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.choice([1, 17, 300, 1200]))
    corners = rng.normal(0, 2, (count, 1, 3)) + rng.normal(0, 1, (count, 3, 3)) * rng.choice(
        [0.03, 0.3, 3], (count, 1, 1)
    )
    scene = Scene.from_parts(
        [Part(corners.reshape(-1, 3), np.arange(3 * count).reshape(-1, 3), instance=np.arange(count) + 1)]
    )
    camera = Camera(int(rng.integers(1, 50)), int(rng.integers(1, 50)), rng.uniform(5, 170))
    position, rotation = rng.normal(0, 1, 3), rng.normal(0, 1, 4)
    frames = make_renderer("cpu").render(scene, camera, [position], [rotation])
    depth, instances = brute_force(corners, camera, position, rotation)
    assert np.mean(frames.instances[0] == instances) > 0.998
    assert np.mean(np.isclose(frames.depth[0], depth, rtol=1e-3)) > 0.998
    np.testing.assert_array_equal(scene.triangles, corners.astype(np.float32))


@pytest.mark.parametrize("size", [32, 16, 8, 1])
def test_no_ray_slips_between_triangles(size):
    """Every ray passes through a vertex of this grid. The fewer there are, the more leaves crowd a packet."""
    x, y = np.meshgrid(*2 * [np.arange(-33, 34) / 32])
    index = np.arange(x.size).reshape(x.shape)
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
    faces = np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)
    frames = look([Part(3 * np.stack([x, y, -np.ones_like(x)], axis=-1).reshape(-1, 3), faces)], size=size)
    np.testing.assert_allclose(frames.depth, 3, rtol=1e-5)


def test_a_lopsided_scene_fits_the_traversal_stack():
    """Walls of geometrically growing size make the deepest tree; identical ones cannot be split by position."""
    nested = [wall(distance=1e-12 * 1.01**k, half=1e-12 * 1.01**k, instance=k) for k in range(4000)]
    assert look(nested).instances.min() == next(k for k in range(4000) if 1e-12 * 1.01**k >= 0.01)
    np.testing.assert_allclose(look([wall(2, 2)] * 3000).depth, 2)


def test_backs_and_what_lies_outside_the_clipping_planes_are_not_drawn():
    assert not look([wall()], position=(0, 0, -2), rotation=[0, 1, 0, 0]).rgb.any()
    frames = look([wall(0.009, instance=1), wall(5, 2.5, instance=2), wall(1001, 2000, instance=3)])
    assert np.unique(frames.instances).tolist() == [0, 2]
    assert not frames.depth[frames.instances == 0].any()


def test_colour_is_factor_times_vertex_colour_times_texture():
    texture = Texture(np.full((3, 5, 3), [200, 100, 255], np.uint8))
    left_to_right = np.array([[0, 255, 255], [255, 255, 255], [255, 255, 255], [0, 255, 255]], np.uint8)
    rgb = look([wall(color=(1, 0.5, 0.8), vertex_colors=left_to_right, texture=texture)], size=4).rgb[0]
    assert rgb[2].tolist() == [[25, 50, 204], [75, 50, 204], [125, 50, 204], [175, 50, 204]]


def test_a_texture_seen_at_its_own_size_is_reproduced():
    pixels = np.random.default_rng(0).integers(0, 256, (21, 21, 3), np.uint8)
    np.testing.assert_allclose(look([wall(texture=Texture(pixels))], size=21).rgb[0], pixels, atol=2)


@pytest.mark.parametrize("width", [14, 15, 16, 17, 32, 47])
def test_blending_crosses_the_bands_of_a_texture_and_its_edge(width):
    row = np.random.default_rng(width).integers(0, 256, width)
    rgb = look([wall(texture=Texture(grey([row] * 3)))], size=2 * width).rgb[0, 1, :, 0]
    expected = np.interp(np.arange(2 * width) / 2 - 0.25, np.arange(width), row, period=width)
    np.testing.assert_allclose(rgb, expected, atol=2)


def test_a_distant_pattern_fades_to_its_mean():
    checks = grey(255 * (np.indices((192, 192)).sum(0) % 2))
    np.testing.assert_allclose(look([wall(texture=Texture(checks))], size=7).rgb, 127.5, atol=2)
    assert np.ptp(look([wall(texture=Texture(checks, mipmapped=False))], size=7).rgb) > 60


@pytest.mark.parametrize(
    ("wrap", "expected"),
    [("repeat", [0, 200] * 3), ("clamp", [0, 0, 0, 200, 200, 200]), ("mirror", [200, 0, 0, 200, 200, 0])],
)
def test_wrap_modes(wrap, expected):
    uv = np.array([[-1, 0.5], [2, 0.5], [2, 0.5], [-1, 0.5]])
    rgb = look([wall(texture=Texture(grey([[0, 200]]), wrap=(wrap, "repeat")), uv=uv)], size=6).rgb
    np.testing.assert_allclose(rgb[0, 0, :, 0], expected, atol=2)


def test_magnified_texels_are_blended_unless_nearest():
    def row(**sampler):
        return look([wall(texture=Texture(grey([[0, 200]]), ("clamp", "clamp"), **sampler))], size=4).rgb[0, 0, :, 0]

    np.testing.assert_allclose(row(), [0, 50, 150, 200], atol=1)
    assert row(nearest=True).tolist() == [0, 0, 200, 200]


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e30])
def test_wild_texture_coordinates_stay_inside_the_texture(value):
    with np.errstate(all="ignore"):
        rgb = look(
            [wall(texture=Texture(grey([[90] * 4] * 4)), uv=np.array([[value, 0], [1, value], [1, 0], [0, 0]]))]
        ).rgb
    assert (rgb == 90).all()


def test_a_batch_over_scenes_and_threads_equals_single_frames():
    rng = np.random.default_rng(0)
    scenes = [load_scene(DATA / "house_a/house_a.glb"), Scene.from_parts([wall(9, 30, instance=5)])] * 6
    positions, rotations = rng.uniform([1, 1, -7], [9, 2, -1], (12, 3)), rng.normal(size=(12, 4))
    camera = Camera(150, 99, 79)
    batch = make_renderer("cpu", threads=3).render(scenes, camera, positions, rotations)
    assert batch.rgb.shape == (12, 99, 150, 3)
    for i, scene in enumerate(scenes):
        one = make_renderer("cpu", threads=1).render(scene, camera, positions[[i]], rotations[[i]])
        for image in "rgb", "depth", "instances":
            np.testing.assert_array_equal(getattr(batch, image)[i], getattr(one, image)[0])


def test_callers_that_share_a_renderer_get_their_own_frames_whole():
    """Batches follow one another while helpers still wait from the last."""
    renderer, scene = make_renderer("cpu", threads=3), Scene.from_parts([wall(1, 99)])

    def draw(seed):
        rng = np.random.default_rng(seed)
        for _ in range(100):
            back = rng.random((rng.integers(9), 1, 1))
            frames = renderer.render(scene, Camera(), back[:, 0] * [0, 0, 1], np.tile(AHEAD, (len(back), 1)))
            assert (np.abs(frames.depth - back - 1) < 1e-4).all()

    with ThreadPoolExecutor(3) as callers:
        list(callers.map(draw, range(3)))


def test_a_chore_beside_drawing_may_draw_or_fail():
    renderer, inner = make_renderer("cpu", threads=2), []

    def depth(distance, **chore):
        return renderer.render(
            Scene.from_parts([wall(distance, 99)]), Camera(), [[0, 0, 0]] * 8, [AHEAD] * 8, **chore
        ).depth

    np.testing.assert_allclose(depth(1, meanwhile=lambda: inner.append(depth(2))), 1, rtol=1e-5)
    np.testing.assert_allclose(inner[0], 2, rtol=1e-5)
    with pytest.raises(ZeroDivisionError):
        depth(3, meanwhile=lambda: 1 / 0)
    np.testing.assert_allclose(depth(4), 4, rtol=1e-5)


def test_a_bad_number_of_threads_is_refused(monkeypatch):
    monkeypatch.setenv("IMAGENAV_THREADS", "two")
    with pytest.raises(ImageNavError, match="IMAGENAV_THREADS must be a whole number"):
        make_renderer("cpu")


def draw_large():
    return float(
        make_renderer("cpu", 2).render(Scene.from_parts([wall()]), Camera(512, 512), [[0, 0, 0]], [AHEAD]).depth.mean()
    )


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_draws_after_its_parent():
    assert draw_large() == pytest.approx(1)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(draw_large).get(60) == pytest.approx(1)


@pytest.mark.parametrize("fields", [{"width": 0}, {"height": 10**5}, {"width": 1.5}, {"hfov": 180}, {"hfov": np.nan}])
def test_bad_cameras_are_refused(fields):
    with pytest.raises(ImageNavError, match="must be"):
        Camera(**fields)


def test_a_resized_camera_keeps_both_fields_of_view():
    """The wall fills exactly the middle half of a 90° view, and a quarter of this one's height."""
    camera = Camera(30, 60, 90).resized(16, 8)
    depth = make_renderer("cpu").render(Scene.from_parts([wall(2)]), camera, [[0, 0, 0]], [AHEAD]).depth[0]
    np.testing.assert_allclose(depth, np.pad(np.full((2, 8), 2), [(3, 3), (4, 4)]), atol=1e-5)
