"""Reading and writing .navmesh files, good and bad."""

import dataclasses
import math
import pickle

import pytest

from imagenav_gym.errors import ImageNavError
from imagenav_gym.navigation import NavMesh
from imagenav_gym.navigation.tile import write_tile
from tests.conftest import DATA, recorded


@pytest.fixture(scope="module")
def mesh():
    return NavMesh.load(recorded("house_a/stretch") / "house_a.navmesh")


@pytest.mark.parametrize("name", ["house_a", "simple_room", "nc_apt_0", "nc_skokloster-castle", "nc_van-gogh-room"])
def test_a_file_round_trips_byte_for_byte(name, tmp_path):
    (path,) = recorded(name).glob("*.navmesh")
    NavMesh.load(path).save(tmp_path / "copy.navmesh")
    assert (tmp_path / "copy.navmesh").read_bytes() == path.read_bytes()


def test_version_1_loses_only_the_body(mesh):
    old = NavMesh.from_bytes(mesh.to_bytes(version=1))
    assert (mesh.body, old.body) == ((0.17, 1.41), (0.1, 1.5))
    assert old.to_bytes(version=2)[96:] == mesh.to_bytes()[96:] == old.to_bytes()[40:]
    with pytest.raises(ImageNavError, match="version 3"):
        mesh.to_bytes(version=3)


def test_the_sample_of_version_1_still_opens():
    old, new = NavMesh.load(DATA / "house_a_v1.navmesh"), NavMesh.load(DATA / "house_a/house_a.navmesh")
    assert old.tile.file_header["version"] == 1
    assert old.to_bytes(version=2)[96:] == new.to_bytes()[96:]


def test_pickling(mesh):
    assert pickle.loads(pickle.dumps(mesh)).to_bytes() == mesh.to_bytes()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS pointer"),
        (b"glTF" + bytes(200), "magic number"),
    ],
)
def test_other_files_are_named_with_the_cause(tmp_path, content, cause):
    (tmp_path / "flat.navmesh").write_bytes(content)
    with pytest.raises(ImageNavError, match=f"flat.navmesh.*{cause}"):
        NavMesh.load(tmp_path / "flat.navmesh")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ImageNavError, match=r"absent\.navmesh"):
        NavMesh.load(tmp_path / "absent.navmesh")


def test_every_truncation_is_refused(mesh):
    data = mesh.to_bytes()
    for size in [*range(300), *range(300, len(data), 97), len(data) - 1]:
        with pytest.raises(ImageNavError, match="truncated"):
            NavMesh.from_bytes(data[:size])


@pytest.mark.parametrize(
    ("section", "field", "value", "cause"),
    [
        ("file_header", "tiles", 2, "2 tiles"),
        ("header", "vertices", -1, "negative count"),
        ("header", "climb", math.nan, "not finite"),
        ("vertices", ..., math.inf, "not finite"),
        ("polygons", "corner_count", 7, "3 to 6 corners"),
        ("polygons", "vertices", 60_000, "vertex index"),
        ("polygons", "neighbours", 30_000, "neighbour index"),
        ("polygons", "neighbours", 1, "only one way"),
        ("details", "first_triangle", 2**32 - 1, "detail triangle index"),
        ("details", "first_vertex", 2**32 - 1, "detail vertex index"),
        ("detail_triangles", ..., 200, "triangle's corner"),
        ("nodes", "index", 30_000, "node's polygon"),
        ("nodes", "index", -(2**31), "skips past the end"),
    ],
)
def test_bad_arrays_are_refused(mesh, section, field, value, cause):
    array = getattr(mesh.tile, section).copy()
    array[field] = value
    with pytest.raises(ImageNavError, match=cause):
        NavMesh.from_bytes(write_tile(dataclasses.replace(mesh.tile, **{section: array})))
