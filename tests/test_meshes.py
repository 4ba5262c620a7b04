"""Users' own meshes: formats, side files, and which way up they are."""

import base64
import dataclasses
import json
import logging
import pickle
import shutil

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

from imagenav_gym import ImageNavError, Scene, load_scene
from imagenav_gym.datasets.sources import HouseSeed, to_source
from imagenav_gym.scenes import Part, Texture, write_glb
from imagenav_gym.scenes.orientation import Z_UP
from tests.conftest import DATA, recorded
from tests.shapes import look, wall
from tests.test_scenes import read

HOUSE_A = DATA / "house_a" / "house_a.glb"
PIXELS = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
SQUARE = "v -1 -1 -1\nv 1 -1 -1\nv 1 1 -1\nv -1 1 -1\n"  # `wall()`
MAPPED_SQUARE = SQUARE + "vt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\nusemtl paint\nf 1/1 2/2 3/3 4/4\n"


def save_y_up(parts, path):
    """A .glb as Blender saves it."""
    write_glb([dataclasses.replace(part, vertices=part.vertices @ Z_UP.T) for part in parts], path)
    return path


def save_gltf(parts, path):
    """A Y-up .gltf, with its buffer and its images in files of their own."""
    tree, binary = read(save_y_up(parts, path))
    tree["buffers"][0]["uri"] = "the%20buffer.bin"
    path.with_name("the buffer.bin").write_bytes(binary)
    for number, image in enumerate(tree.get("images", [])):
        view = tree["bufferViews"][image.pop("bufferView")]
        image["uri"] = f"textures/{number}.png"
        (path.parent / "textures").mkdir(exist_ok=True)
        (path.parent / image["uri"]).write_bytes(binary[view["byteOffset"] :][: view["byteLength"]])
    path.write_text(json.dumps(tree))
    return path


def save_with_trimesh(parts, path):
    import trimesh

    corners = Scene.from_parts(parts).triangles.reshape(-1, 3)
    colours = np.random.default_rng(0).integers(0, 256, (len(corners), 3), np.uint8)
    trimesh.Trimesh(corners, np.arange(len(corners)).reshape(-1, 3), vertex_colors=colours, process=False).export(path)
    return path


def textured_obj(folder, material="Kd 1 1 1\nmap_Kd wall.png", image="wall.png"):
    (folder / image).parent.mkdir(exist_ok=True)
    Image.fromarray(PIXELS).save(folder / image)
    (folder / "my room.mtl").write_text(f"newmtl paint\n{material}\n")
    (folder / "room.obj").write_text(f"# no mtllib here\nmtllib my room.mtl\n{MAPPED_SQUARE}")
    return folder / "room.obj"


def ply(path, vertex_fields="", vertex_values=("",) * 4, face_fields="", face_values="", comment=""):
    """`wall()` as one quad."""
    corners = [f"{line[2:]} {values}" for line, values in zip(SQUARE.splitlines(), vertex_values, strict=True)]
    header = f"ply\nformat ascii 1.0\n{comment}element vertex 4\nproperty float x\nproperty float y\nproperty float z\n"
    header += f"{vertex_fields}element face 1\nproperty list uchar int vertex_indices\n{face_fields}end_header\n"
    path.write_text(header + "\n".join(corners) + f"\n4 0 1 2 3 {face_values}\n")
    return path


def textured_ply(folder):
    Image.fromarray(PIXELS).save(folder / "wall.png")
    fields, comment = "property float s\nproperty float t\n", "comment TextureFile wall.png\n"
    return ply(folder / "room.ply", fields, ["0 0", "1 0", "1 1", "0 1"], comment=comment)


def ply_textured_by_face(folder):
    """As MeshLab writes it."""
    path = textured_ply(folder)
    ply(path, face_fields="property list uchar float texcoord\n", comment="comment TextureFile wall.png\n")
    faces = "3 0 1 2 6 0 0 1 0 1 1\n3 0 2 3 6 0 0 1 1 0 1"
    path.write_text(path.read_text().replace("face 1", "face 2").replace("4 0 1 2 3 ", faces))
    return path


def textured_gltf(folder):
    return save_gltf([wall(texture=Texture(PIXELS))], folder / "room.gltf")


@pytest.mark.parametrize("make", [textured_gltf, textured_obj, textured_ply, ply_textured_by_face])
def test_a_texture_in_a_side_file_is_drawn_upright_and_is_part_of_the_key(tmp_path, make):
    path = make(tmp_path)
    np.testing.assert_allclose(look(load_scene(path)).rgb[0], PIXELS, atol=2)
    (image,) = tmp_path.rglob("*.png")
    Image.fromarray(255 - PIXELS).save(image)
    np.testing.assert_allclose(look(load_scene(path)).rgb[0], 255 - PIXELS, atol=2)
    image.unlink()
    with pytest.raises(ImageNavError, match=rf"{path.name}.*{image.name}, which is missing"):
        load_scene(path)
    image.write_text("not an image")
    with pytest.raises(ImageNavError, match=rf"{path.name}.*not a readable"):
        load_scene(path)


def test_a_changed_buffer_or_material_library_is_noticed(tmp_path):
    path = save_gltf([wall(2, 9)], tmp_path / "room.gltf")
    load_scene(path)
    buffer = tmp_path / "the buffer.bin"
    buffer.write_bytes(buffer.read_bytes().replace(np.float32(-2).tobytes(), np.float32(-3).tobytes()))
    np.testing.assert_allclose(look(load_scene(path)).depth, 3)

    load_scene(textured_obj(tmp_path))
    (tmp_path / "my room.mtl").write_text("newmtl paint\nmap_Kd other.png\n")
    for value in 40, 90:
        Image.new("RGB", (2, 2), (value,) * 3).save(tmp_path / "other.png")
        assert (look(load_scene(tmp_path / "room.obj")).rgb == value).all()


def test_a_gltf_may_embed_its_buffer(tmp_path):
    tree, binary = read(save_y_up([wall(2, 9)], tmp_path / "a.glb"))
    tree["buffers"][0]["uri"] = "data:application/octet-stream;base64," + base64.b64encode(binary).decode()
    (tmp_path / "a.GLTF").write_text(json.dumps(tree), "utf-8-sig")
    np.testing.assert_allclose(look(load_scene(tmp_path / "a.GLTF")).depth, 2)


@pytest.mark.parametrize(
    ("material", "image", "factor"),
    [
        ("map_Kd wall.tga", "wall.tga", 1),
        ("Kd 0.5 1 0\r\nmap_Kd -bm 1.0 -clamp off maps\\a wall é.png\r", "maps/a wall é.png", [0.5, 1, 0]),
    ],
)
def test_material_libraries_as_exporters_write_them(tmp_path, material, image, factor):
    np.testing.assert_allclose(
        look(load_scene(textured_obj(tmp_path, material, image))).rgb[0], PIXELS * factor, atol=2
    )


@pytest.mark.parametrize(
    ("plain", "written"),
    [
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("\n", " \n\t "),
        ("\nv 1 -1 -1", "\n  v\t1\t-1\t-1"),
        ("4/4", "4/4 # a quad"),
        ("paint", "Material #25"),
        ("my room.mtl", '"my room.mtl"'),
        ("f 1/1 2/2 3/3 4/4", "f -4/-4 -3/-3 -2/-2 -1/-1"),
        ("f 1/1 2/2 3/3 4/4", "f 1/1 2/2 3/3 4/4\nf 3 2 1"),  # a face, seen from behind, without texture coordinates
    ],
)
def test_an_obj_as_exporters_and_people_write_it(tmp_path, plain, written):
    path = textured_obj(tmp_path)
    for file in path, tmp_path / "my room.mtl":
        file.write_bytes(file.read_text().replace(plain, written).encode())
    np.testing.assert_array_equal(look(load_scene(path)).rgb[0], PIXELS)


def test_an_obj_with_texture_coordinates_out_of_range_is_refused(tmp_path):
    path = textured_obj(tmp_path)
    path.write_text(path.read_text().replace("4/4", "4/9"))
    with pytest.raises(ImageNavError, match="texture coordinates that do not exist"):
        load_scene(path)


def test_an_obj_takes_materials_from_several_libraries(tmp_path):
    (tmp_path / "a.mtl").write_text("newmtl red\nKd 1 0 0")
    (tmp_path / "b.mtl").write_text("newmtl blue\nKd 0 0 0.8")
    (tmp_path / "a.obj").write_text(f"mtllib a.mtl\nmtllib b.mtl\n{SQUARE}usemtl red\nf 1 2 3\nusemtl blue\nf 1 3 4\n")
    rgb = look(load_scene(tmp_path / "a.obj")).rgb[0]
    assert (rgb[-1, -1].tolist(), rgb[0, 0].tolist()) == ([255, 0, 0], [0, 0, 204])


def test_colours_of_vertices_and_faces_and_of_none(tmp_path):
    fields = "property uchar red\nproperty uchar green\nproperty uchar blue\n"
    (tmp_path / "a.obj").write_text(SQUARE.replace("\n", " 1 0.2 0\n") + "f 1 2 3 4\n")
    (tmp_path / "b.mtl").write_text("newmtl paint\nKd 1 1 1")
    (tmp_path / "b.obj").write_text("mtllib b.mtl\n" + SQUARE.replace("\n", " 1 0.2 0\n") + "usemtl paint\nf 1 2 3 4\n")
    paths = [
        tmp_path / "a.obj",
        tmp_path / "b.obj",
        ply(tmp_path / "a.ply", fields, ["255 51 0"] * 4),
        ply(tmp_path / "mapped.ply", fields + "property float s\nproperty float t\n", ["255 51 0 0 1"] * 4),
        ply(tmp_path / "b.ply", face_fields=fields, face_values="255 51 0"),
    ]
    for path in paths:
        assert (look(load_scene(path)).rgb == [255, 51, 0]).all(), path
    (tmp_path / "c.obj").write_text(MAPPED_SQUARE)
    for path in tmp_path / "c.obj", ply(tmp_path / "c.ply"):
        assert (look(load_scene(path)).rgb == 26).all(), path


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.fbx", "", "must end in one of"),
        ("a.gltf", "{", "damaged"),
        ("a.gltf", "[]", "damaged"),
        ("a.gltf", "version https://git-lfs.github.com/spec/v1", "Git LFS"),
        ("a.obj", "", "has 0"),
        ("a.obj", SQUARE, "points but no faces"),
        ("a.obj", SQUARE + "f 1 2 9\n", "damaged"),
        ("a.obj", "mtllib gone.mtl\n" + MAPPED_SQUARE, r"gone\.mtl, which is missing"),
        ("a.ply", "hello", "damaged"),
        ("a.ply", "ply\nformat ascii 1.0\nelement vertex 4\n", "damaged"),
        ("a.ply", "ply\ncomment TextureFile a.png\ncomment TextureFile b.png\n", "2 textures"),
    ],
)
def test_bad_meshes_name_themselves_and_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(ImageNavError, match=rf"{name}.*{cause}"):
        load_scene(tmp_path / name)


def test_a_text_ply_that_is_cut_short_is_refused(tmp_path):
    path = ply_textured_by_face(tmp_path)
    path.write_text(path.read_text().replace("face 2", "face 3"))
    with pytest.raises(ImageNavError, match=r"room\.ply.*cut short"):
        load_scene(path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "make", [textured_gltf, textured_obj, textured_ply, lambda folder: save_with_trimesh([wall()], folder / "a.ply")]
)
def test_mutated_meshes_are_drawn_or_refused(tmp_path, make):
    path, rng, refused = make(tmp_path), np.random.default_rng(0), 0
    original = np.fromfile(path, np.uint8)
    for trial in range(60):
        data = original[: rng.integers(len(original)) if trial % 4 == 0 else None].copy()
        data[(rng.random(2) * len(data)).astype(int)[: len(data)]] = rng.choice(list(b"0123456789-/ \n\xff"))
        data.tofile(path)
        try:
            assert np.isfinite(look(load_scene(path)).depth).all()
        except ImageNavError:
            refused += 1
    assert refused


def test_up_overrides_the_default_and_any_config(tmp_path):
    upright = Scene.from_parts([wall()]).triangles
    path = save_y_up([wall()], tmp_path / "a.glb")
    np.testing.assert_array_equal(load_scene(path).triangles, upright @ Z_UP.T)
    path.with_suffix(".stage_config.json").write_text('{"up": [1, 0, 0], "front": [0, 1, 0]}')
    np.testing.assert_array_equal(load_scene(path, up="y").triangles, upright)
    np.testing.assert_array_equal(load_scene(ply(tmp_path / "b.ply"), up="Z").bounds, [[-1, -1, -1], [1, -1, 1]])
    for load in lambda: load_scene(path, up="x"), lambda: to_source(path, up=True):
        with pytest.raises(ImageNavError, match="`up` must be"):
            load()


def test_scenes_can_be_pickled(tmp_path):
    for scene in load_scene(textured_obj(tmp_path)), Scene.from_parts([wall()]), HouseSeed(7).scene():
        copy = pickle.loads(pickle.dumps(scene))
        np.testing.assert_array_equal(Scene.from_parts(copy.parts()).triangles, copy.triangles)


@pytest.mark.parametrize(
    ("save", "name", "options"),
    [
        (save_y_up, "flat.glb", {"up": "y"}),
        (save_gltf, "flat.gltf", {}),
        (save_with_trimesh, "flat.obj", {}),
        (save_with_trimesh, "flat.ply", {}),
    ],
)
def test_an_own_mesh_plays_as_imagenav(tmp_path, save, name, options):
    original = load_scene(HOUSE_A)
    path = save(original.parts(), tmp_path / name)
    np.testing.assert_allclose(load_scene(path, **options).triangles, original.triangles, atol=1e-6)
    with gym.make("ImageNav-v0", scenes=[path], **options) as env:
        observation, info = env.reset(seed=0)
    assert observation["rgb"].std() > 5
    assert 1.5 <= info["distance_to_goal"] <= 10.5


@pytest.mark.parametrize("with_navmesh", [False, True])
def test_an_environment_says_that_a_scene_lies_on_its_side(tmp_path, with_navmesh):
    path = save_y_up(load_scene(HOUSE_A).parts(), tmp_path / "flat.glb")
    if with_navmesh:
        shutil.copy(HOUSE_A.with_suffix(".navmesh"), tmp_path / "flat.navmesh")
    assert len(load_scene(path).triangles)
    with pytest.raises(ImageNavError, match=r"flat\.glb seems to lie on its side.*up='y'"):
        gym.make("ImageNav-v0", scenes=[path]).reset()


def room(width, length, height, ceiling=True):
    """Slabs, as someone would model them, with a table."""
    import trimesh

    low, high = np.zeros(3), np.array([width, height, length])
    boxes = [[[0.5, 0, 0.5], [1.3, 0.8, 1.5]]]
    for axis, step in enumerate(np.eye(3)):
        boxes.append([low - 0.1 * step, high * (1 - step)])
        if ceiling or axis != 1:
            boxes.append([high * step, high + 0.1 * step])
    meshes = [trimesh.creation.box(bounds=box) for box in boxes]
    return [Part(np.asarray(mesh.vertices), np.asarray(mesh.faces)) for mesh in meshes]


BUILDINGS = {
    "house_a": lambda: load_scene(HOUSE_A).parts(),
    "simple_room": lambda: load_scene(recorded("simple_room") / "simple_room.glb").parts(),
    "house 3": lambda: HouseSeed(3).scene().parts(),
    "house 7": lambda: HouseSeed(7).scene().parts(),
    "room": lambda: room(5, 4, 2.6),
    "room without ceiling": lambda: room(4, 4, 2.5, ceiling=False),
}


@pytest.mark.parametrize("name", BUILDINGS)
def test_a_building_is_refused_only_on_its_side(tmp_path, caplog, name):
    parts = [dataclasses.replace(part, texture=None) for part in BUILDINGS[name]()]
    write_glb(parts, tmp_path / "z.glb")
    assert to_source(tmp_path / "z.glb").scene()
    path = save_y_up(parts, tmp_path / "y.glb")
    with pytest.raises(ImageNavError, match=r"on its side.*up='y'"):
        to_source(path).navmesh(0.1, 1.5)
    with caplog.at_level(logging.WARNING):
        assert to_source(path, up="y").scene()
        assert not caplog.text
        assert to_source(path, up="z").scene()
    assert "on its side" in caplog.text


@pytest.mark.parametrize("size", [(2, 10, 2.7), (10, 2, 2.7), (3, 3, 3), (30, 10, 15), (10, 2.4, 3.2)])
def test_corridors_cubes_and_halls_are_not_refused(tmp_path, size):
    write_glb(room(*size), tmp_path / "a.glb")
    assert to_source(tmp_path / "a.glb").scene()


def test_a_z_up_obj_is_told_to_say_so(tmp_path):
    parts = [dataclasses.replace(part, vertices=part.vertices @ Z_UP) for part in room(5, 4, 2.6)]
    with pytest.raises(ImageNavError, match=r"on its side.*up='z'"):
        to_source(save_with_trimesh(parts, tmp_path / "a.obj")).scene()
