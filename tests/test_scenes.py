import io
import json
import os
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from imagenav_gym import ImageNavError, Scene, load_scene
from imagenav_gym.scenes import Part, Texture, cache, write_glb
from imagenav_gym.scenes.images import EncodedImage
from tests.conftest import DATA
from tests.shapes import look, wall

CORNERS = np.array([[1, 0, 0], [0, 2, 0], [0, 0, 3]], "<f4")
Y_UP = {"up": [0, 1, 0], "front": [0, 0, -1]}


def write(path, tree, binary):
    text = json.dumps(tree).encode()
    text += b" " * (-len(text) % 4)
    body = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(binary), b"BIN") + binary
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body)
    return path


def read(path):
    data = path.read_bytes()
    size = struct.unpack_from("<I", data, 12)[0]
    return json.loads(data[20 : 20 + size]), data[28 + size :]


def triangle(path, nodes=({"mesh": 0},), binary=None, count=3, view=None, primitive=None):
    """One triangle, with no indices and no material."""
    binary = binary or CORNERS.tobytes()
    tree = {
        "scenes": [{"nodes": [0]}],
        "nodes": nodes,
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, **(primitive or {})}]}],
        "accessors": [{"bufferView": 0, "componentType": 5126, "count": count, "type": "VEC3"}],
        "bufferViews": [{"buffer": 0, "byteLength": len(binary), **(view or {})}],
        "buffers": [{"byteLength": len(binary)}],
    }
    return write(path, tree, binary)


def z_up(points):
    return np.asarray(points)[..., [0, 2, 1]] * [1, 1, -1]


def test_a_file_is_z_up(tmp_path):
    np.testing.assert_array_equal(load_scene(triangle(tmp_path / "a.glb")).triangles, [z_up(CORNERS)])


@pytest.mark.parametrize("config", [Y_UP, {"up": [0, 1, 0]}, Y_UP | {"scale": [2, 2, 2]}])
def test_a_stage_config_sets_the_orientation(tmp_path, config):
    path = triangle(tmp_path / "a.basis.glb")
    load_scene(path)  # the cache must not serve this one afterwards
    (tmp_path / "a.basis.stage_config.json").write_text(json.dumps(config), "utf-8-sig")
    np.testing.assert_array_equal(load_scene(path).triangles, [CORNERS])


def test_a_scene_dataset_config_orients_only_the_scenes_that_it_lists(tmp_path):
    stages = {"paths": {".glb": ["val/one/*.glb"]}, "default_attributes": Y_UP}
    (tmp_path / "set.scene_dataset_config.json").write_text(json.dumps({"stages": stages}))
    listed, other = triangle(tmp_path / "val/one/a.glb"), triangle(tmp_path / "val/two/a.glb")
    np.testing.assert_array_equal(load_scene(listed).triangles, [CORNERS])
    np.testing.assert_array_equal(load_scene(other).triangles, [z_up(CORNERS)])

    stages["default_attributes"] = {"up": [0, 0, 1], "front": [0, 1, 0]}
    (tmp_path / "other.scene_dataset_config.json").write_text(json.dumps({"stages": stages}))
    with pytest.raises(ImageNavError, match="disagree"):
        load_scene(listed)


def test_node_transforms_compose(tmp_path):
    shift = np.eye(4)
    shift[:3, 3] = [0, 0, 10]
    quarter_turn = [0, 0, 0.5**0.5, 0.5**0.5]
    nodes = [
        {"matrix": shift.T.ravel().tolist(), "children": [1]},
        {"mesh": 0, "scale": [2, 1, 1], "rotation": quarter_turn, "translation": [1, 0, 0]},
    ]
    expected = z_up([[1, 2, 10], [-1, 0, 10], [1, 0, 13]])
    np.testing.assert_allclose(load_scene(triangle(tmp_path / "a.glb", nodes)).triangles, [expected], atol=1e-6)


def test_a_mirrored_node_keeps_its_front(tmp_path):
    scene = load_scene(triangle(tmp_path / "a.glb", [{"mesh": 0, "scale": [-1, 1, 1]}]))
    np.testing.assert_array_equal(scene.triangles, [z_up(CORNERS * [-1, 1, 1])[::-1]])


def test_interleaved_buffers_and_strips(tmp_path):
    points = np.array([[0, 0, 0, 9], [1, 0, 0, 9], [0, 1, 0, 9], [1, 1, 0, 9]], "<f4")
    path = triangle(
        tmp_path / "a.glb", binary=points.tobytes(), count=4, view={"byteStride": 16}, primitive={"mode": 5}
    )
    np.testing.assert_array_equal(load_scene(path).triangles, z_up(points[[[0, 1, 2], [1, 3, 2]], :3]))


def test_export_and_load_draw_the_same(tmp_path):
    rng = np.random.default_rng(0)
    texture = Texture(rng.integers(0, 256, (5, 13, 3), np.uint8), ("mirror", "clamp"), nearest=True)
    colours = rng.integers(0, 256, (4, 3), np.uint8)
    parts = [
        wall(1, 0.6, texture=texture, uv=rng.normal(size=(4, 2))),
        wall(2, 1.8, color=(1, 0.2, 0.7), vertex_colors=colours),
    ]
    write_glb(parts, tmp_path / "a.glb")
    np.testing.assert_allclose(look(load_scene(tmp_path / "a.glb"), 40).rgb, look(parts, 40).rgb, atol=1)


def test_a_mesh_with_no_material_is_dark_unless_it_has_colours(tmp_path):
    for colours, expected in (None, 26), (np.full((4, 3), 180, np.uint8), 180):
        write_glb([wall(vertex_colors=colours)], tmp_path / "a.glb")
        tree, binary = read(tmp_path / "a.glb")
        del tree["meshes"][0]["primitives"][0]["material"]
        assert (look(load_scene(write(tmp_path / "a.glb", tree, binary))).rgb == expected).all()


@pytest.mark.parametrize(
    ("mode", "value", "kind"),
    [("RGB", (90, 90, 90), "JPEG"), ("L", 90, "JPEG"), ("RGBA", (90, 90, 90, 0), "PNG"), ("I;16", 90 * 257, "PNG")],
)
def test_image_formats(tmp_path, mode, value, kind):
    image = io.BytesIO()
    Image.new(mode, (37, 3), value).save(image, kind)
    write_glb([wall(texture=Texture(np.zeros((1, 1, 3), np.uint8)))], tmp_path / "a.glb")
    tree, binary = read(tmp_path / "a.glb")
    tree["bufferViews"][tree["images"][0]["bufferView"]] |= {"byteOffset": len(binary), "byteLength": image.tell()}
    scene = load_scene(write(tmp_path / "a.glb", tree, binary + image.getvalue()))
    np.testing.assert_allclose(look(scene).rgb, 90, atol=1)


def test_levels_that_the_camera_cannot_resolve_are_left_out(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (512, 512, 3), np.uint8)
    write_glb([wall(texture=Texture(pixels))], tmp_path / "a.glb")
    whole, reduced = load_scene(tmp_path / "a.glb"), load_scene(tmp_path / "a.glb", finest_texel=2 / 50)
    assert reduced.words.nbytes < whole.words.nbytes / 30
    np.testing.assert_array_equal(look(reduced, 50).rgb, look(whole, 50).rgb)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.unlink(), "No such file"),
        (lambda path: path.write_bytes(b""), "not a binary glTF"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "Git LFS"),
        (lambda path: path.write_bytes(path.read_bytes()[:-5]), "cut short"),
        (lambda path: triangle(path, count=300), "damaged"),
        (lambda path: triangle(path, [{"mesh": 4}]), "damaged"),
        (lambda path: triangle(path, [{"mesh": 0, "children": [0]}]), "own ancestor"),
        (lambda path: triangle(path, [{}]), "has 0"),
        (lambda path: triangle(path, binary=(CORNERS * np.nan).tobytes()), "not a number"),
        (lambda path: triangle(path, primitive={"indices": 0}, binary=(CORNERS * 9).tobytes()), "does not exist"),
    ],
)
def test_bad_files_name_themselves_and_the_cause(tmp_path, spoil, cause):
    spoil(triangle(tmp_path / "bad.glb"))
    with pytest.raises(ImageNavError, match=rf"bad\.glb.*{cause}"):
        load_scene(tmp_path / "bad.glb")


def spoil_tree(path, change):
    tree, binary = read(triangle(path))
    change(tree)
    return write(path, tree, binary)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda tree: tree["nodes"][0].update(mesh=-1), r"meshes\[-1\]"),
        (lambda tree: tree["bufferViews"][0].update(byteOffset=-36), "lies outside"),
        (lambda tree: tree["bufferViews"][0].update(byteStride=4), "does not fit"),
        # NumPy would lay this over no bytes at all, and read on until the process dies.
        (lambda tree: [tree["bufferViews"][0].update(byteLength=0), tree["accessors"][0].update(count=10**7)], "fit"),
        (lambda tree: tree["accessors"][0].update(count=10**8), "more than 30,000,000 triangles"),
        (lambda tree: tree["buffers"][0].update(uri="two%0Alines.bin"), r"two\\nlines\.bin, which is missing"),
    ],
)
def test_nothing_outside_a_list_or_a_buffer_is_read(tmp_path, change, cause):
    with pytest.raises(ImageNavError, match=cause):
        load_scene(spoil_tree(tmp_path / "bad.glb", change))


def test_primitives_that_share_their_vertices_keep_only_their_own(tmp_path):
    vertices = np.concatenate([np.full((1000, 3), np.nan), wall().vertices])
    uv = np.concatenate([np.zeros((1000, 2)), wall().uv])
    texture = Texture(np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8))
    write_glb([Part(vertices, wall().faces + 1000, texture=texture, uv=uv)], tmp_path / "a.glb")
    scene = load_scene(tmp_path / "a.glb")
    assert len(scene.parts()[0].vertices) == 4
    np.testing.assert_array_equal(look(scene).rgb, look([wall(texture=texture)]).rgb)


def test_a_flipped_bit_in_a_basis_texture_never_reaches_the_transcoder(tmp_path):
    tree, binary = read(DATA / "house_a" / "house_a.basis.glb")
    view, damaged = tree["bufferViews"][tree["images"][0]["bufferView"]], bytearray(binary)
    damaged[view["byteOffset"] + view["byteLength"] // 2] ^= 1
    with pytest.raises(ImageNavError, match="checksum"):
        load_scene(write(tmp_path / "a.glb", tree, bytes(damaged)))


def header_of_png(side):
    """It has no pixels, so any attempt to decode it fails."""
    chunk = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\x0d" + chunk + struct.pack(">I", zlib.crc32(chunk)) + b"\0\0\0\0IDAT"


@pytest.mark.filterwarnings("error")
def test_textures_past_a_limit_are_refused_before_they_are_decoded():
    with pytest.raises(ImageNavError, match="limit is 16384"):
        Texture(EncodedImage(header_of_png(16385)))
    largest = [wall(texture=Texture(EncodedImage(header_of_png(16384)))) for _ in range(6)]
    with pytest.raises(ImageNavError, match="more than 1,500,000,000 texels"):
        Scene.from_parts(largest)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: wall(color=(np.nan, 1, 1)), "not a number"),
        (lambda: wall(vertex_colors=np.zeros((4, 2), np.uint8)), "three numbers"),
        (lambda: wall(texture=Texture(np.zeros((2, 2), np.uint8))), "uint8"),
        (lambda: wall(texture=Texture(np.zeros((2, 2, 3)))), "uint8"),
    ],
)
def test_bad_parts_are_refused(make, cause):
    with pytest.raises(ImageNavError, match=cause):
        Scene.from_parts([make()])


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("IMAGENAV_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_kept", {})
    return tmp_path / "cache" / "scenes"


def test_the_cache_is_keyed_by_content_and_mapped(tmp_path, own_cache):
    first, copy = load_scene(triangle(tmp_path / "a.glb")), load_scene(triangle(tmp_path / "b.glb"))
    assert first.words is copy.words
    assert isinstance(first.words.base, np.memmap)
    changed = load_scene(triangle(tmp_path / "a.glb", binary=(2 * CORNERS).tobytes()))
    np.testing.assert_array_equal(changed.triangles, 2 * first.triangles)
    assert len(list(own_cache.iterdir())) == 2


def test_disk_and_memory_drop_what_was_used_longest_ago(own_cache, monkeypatch):
    monkeypatch.setenv("IMAGENAV_CACHE_GB", "0.0035")
    monkeypatch.setattr(cache, "KEPT_BYTES", 2.5e6)
    built = []

    def get(number):
        return cache.cached(("test", number), lambda: built.append(number) or np.full(10**6, number, np.uint8))

    held = [get(number) for number in (0, 1, 2, 0, 3, 4, 0, 1)]
    assert built == [0, 1, 2, 3, 4, 1]
    assert len(list(own_cache.iterdir())) == 3
    assert len(cache._kept) == 2
    assert held[2].mean() == 2  # dropped by both, and still readable


def test_a_damaged_entry_is_rebuilt(own_cache):
    def get(name):
        return cache.cached((name,), lambda: np.arange(1000) + len(name))

    get("another")
    (other,) = own_cache.iterdir()
    get("test")
    (entry,) = set(own_cache.iterdir()) - {other}
    sound = entry.read_bytes()
    flipped = [sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :] for at in (0, 23, 61, 62, 128, 5000, 8130)]
    for number, content in enumerate([b"", sound[:60], sound[:500], sound + b"\0", other.read_bytes(), *flipped]):
        entry.write_bytes(content)
        os.utime(entry, (number, number))  # the clock may not have moved since the last write
        np.testing.assert_array_equal(get("test"), np.arange(1000) + 4)
        assert entry.read_bytes() == sound


def test_an_entry_is_checked_once_in_a_process(own_cache, monkeypatch):
    cache.cached(("test",), lambda: np.arange(1000))
    cache._kept.clear()
    monkeypatch.setattr(cache, "_checksum", None)
    assert cache.cached(("test",), None).sum() == 499_500


def test_a_bad_size_for_the_cache_is_named(own_cache, monkeypatch):
    monkeypatch.setenv("IMAGENAV_CACHE_GB", "20GB")
    with pytest.raises(ImageNavError, match=r"IMAGENAV_CACHE_GB.*'20GB'"):
        cache.cached(("test",), lambda: np.arange(3))


def test_an_unwritable_cache_only_warns(tmp_path, own_cache):
    own_cache.parent.write_text("a file in the folder's place")
    with pytest.warns(UserWarning, match="IMAGENAV_CACHE"):
        assert len(load_scene(triangle(tmp_path / "a.glb")).triangles) == 1


def test_processes_that_start_together_build_once(own_cache):
    script = """
import time, numpy
from imagenav_gym.scenes.cache import cached
print(cached(("test",), lambda: print("built") or time.sleep(1) or numpy.arange(1000)).sum())
"""
    children = [subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert sorted("".join(child.communicate()[0] for child in children).split()) == ["499500"] * 3 + ["built"]
