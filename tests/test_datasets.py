import collections
import gzip
import hashlib
import json
import math
import shutil

import gymnasium as gym
import numpy as np
import pytest

from imagenav_gym import Camera, ImageNavError, NavMesh, export_houses, jsonfile, make_core
from imagenav_gym.datasets import episode_files
from imagenav_gym.datasets.episodes import DIFFICULTIES
from imagenav_gym.scenes import write_glb
from tests.conftest import DATA, SHARED, place_house_a
from tests.shapes import floor

HOUSE_A = DATA / "house_a" / "house_a.glb"
WALK = next(p for p in json.loads((DATA / "house_a/paths.json").read_text()) if p["kind"] == "on_mesh" and p["found"])


def record(episode_id=0, scene_id="house_a.glb", **changes):
    pose = {"start_position": WALK["start"], "start_rotation": [0, 1, 0, 0], "goals": [{"position": WALK["end"]}]}
    return {"episode_id": episode_id, "scene_id": scene_id, **pose, **changes}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def hm3d_scene(root, split="val", name="Aaa", folder="hm3d"):
    place_house_a(root / f"scene_datasets/{folder}/{split}/00800-{name}/{name}.basis.glb")
    return f"hm3d/{split}/00800-{name}/{name}.basis.glb"


def listed(env_id, **options):
    return [(episode.source.name, episode.episode_id) for episode in make_core(env_id, **options).episodes]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json.gz", {"episodes": [record()]}),
        ("a.json.gz", [record()]),
        ("a.json", {"episodes": [record(0.0, start_rotation=["0", "1", "0", "0"])], "goals": None}),
        ("a.json.gz", [record(info={"geodesic_distance": math.inf, "ratio": math.nan})]),
        ("a.json", b"\xef\xbb\xbf" + json.dumps({"episodes": [record()]}, indent=1).replace("\n", "\r\n").encode()),
        ("a.json", {"episodes": [record("0", info={"x": 1}, shortest_paths=None)], "category_to_id": {}}),
        ("a.json", [record(scene_id="data/scene_datasets/gibson/house_a.glb", info=None)]),
        ("a.json", [record(scene_id="C:\\data\\house_a.glb", start_rotation=[0.0, -2.0, 0.0, 0.0])]),
    ],
)
def test_every_form_of_file_gives_the_same_episode(tmp_path, name, content):
    def start(file):
        return gym.make("ImageNav-v0", scenes=[HOUSE_A], episodes=file).reset()

    (observation, info), (expected, _) = (
        start(write(tmp_path / name, content)),
        start(write(tmp_path / "b.json", [record()])),
    )
    assert info["distance_to_goal"] == pytest.approx(WALK["distance"], abs=1e-3)
    for key in expected:
        np.testing.assert_array_equal(observation[key], expected[key])


def test_the_goal_heading_is_habitat_labs_for_numbers_and_stable_for_text(tmp_path):
    file = write(tmp_path / "a.json", [record(7), record(2**40 + 3), record("kitchen")])
    yaws = [episode.goal_yaw for episode in make_core("ImageNav-v0", scenes=[HOUSE_A], episodes=file).episodes]
    assert yaws[:2] == [np.random.RandomState(seed).uniform(0, 2 * np.pi) for seed in (7, 3)]
    assert yaws[2] == pytest.approx(3.619924, abs=1e-6)


@pytest.mark.parametrize("prefix", ["", "data/scene_datasets/", "./data/scene_datasets/", "/old/data/scene_datasets/"])
@pytest.mark.parametrize("folder", ["hm3d", "hm3d_v0.2"])
def test_scene_ids_are_found_under_the_data_root(tmp_path, prefix, folder):
    scene_id = prefix + hm3d_scene(tmp_path, folder=folder)
    write(tmp_path / "datasets/imagenav/hm3d/v1/val/val.json.gz", {"episodes": [record(5, scene_id)]})
    assert listed("ImageNav-HM3D-v0", split="val", data_root=tmp_path) == [("Aaa", 5)]


def test_content_files_are_read_only_when_needed(tmp_path, monkeypatch):
    folder = tmp_path / "datasets/imagenav/hm3d/v1/train"
    write(folder / "train.json.gz", {"episodes": []})
    for name in "ABCD":
        scene_id = hm3d_scene(tmp_path, "train", name)
        write(folder / f"content/{name}.json.gz", {"episodes": [record(0, scene_id), record(1, scene_id)]})
    read, original = [], episode_files.read_json
    monkeypatch.setattr(episode_files, "read_json", lambda path, shape: read.append(path.name) or original(path, shape))
    monkeypatch.setenv("IMAGENAV_DATA", str(tmp_path))

    env = gym.make("ImageNav-HM3D-v0")
    env.reset(options={"episode": 3})
    assert set(read) == {"train.json.gz", "A.json.gz", "B.json.gz"}
    assert str(env.unwrapped.core.attempts[0].episode) == "episode 1 of B"
    assert len(env.unwrapped.episodes) == 8
    assert listed("ImageNav-HM3D-v0", scenes=["C"]) == [("C", 0), ("C", 1)]
    assert len(listed("ImageNav-v0", episodes=folder / "train.json.gz")) == 8
    assert len(listed("ImageNav-v0", episodes=folder / "content/B.json.gz")) == 2

    shutil.rmtree(tmp_path / "scene_datasets/hm3d/train/00800-D")
    with pytest.raises(ImageNavError, match=r"D\.basis\.glb is missing"):
        gym.make("ImageNav-HM3D-v0")


def test_a_split_can_come_in_one_folder_for_each_difficulty(tmp_path, caplog):
    place_house_a(tmp_path / "scene_datasets/mp3d/2t7WUuJeko7/2t7WUuJeko7.glb")
    for name in DIFFICULTIES:
        path = tmp_path / f"datasets/imagenav/mp3d/v1/test_{name}/test_{name}.json.gz"
        write(path, {"episodes": [record(0, "mp3d/2t7WUuJeko7/2t7WUuJeko7.glb")]})
    for split, expected in ("test", list(DIFFICULTIES)), ("test_hard", ["hard"]):
        core = make_core("ImageNav-MP3D-v0", split=split, data_root=tmp_path)
        assert [episode.difficulty for episode in core.episodes] == expected
    assert not caplog.text
    shutil.rmtree(path.parent)
    make_core("ImageNav-MP3D-v0", split="test", data_root=tmp_path)
    assert "has only test_easy and test_medium" in caplog.text


@pytest.mark.parametrize(
    "folder", ["imagenav/gibson/v1/val", "imagenav/gibson/v1/val/content", "pointnav/gibson/v1/val/content"]
)
def test_gibsons_val_is_the_usual_4200(tmp_path, folder):
    if not (published := SHARED / "gibson-episodes" / "val").is_dir():
        pytest.skip(f"{published} is absent")
    for file in published.iterdir():
        write(tmp_path / "datasets" / folder / file.name, gzip.decompress(file.read_bytes()))
        write(tmp_path / "scene_datasets/gibson" / file.name.replace(".json.gz", ".glb"), b"")
    episodes = make_core("ImageNav-Gibson-v0", split="val", data_root=tmp_path).episodes
    assert collections.Counter(episode.difficulty for episode in episodes) == dict.fromkeys(DIFFICULTIES, 1400)
    assert len(make_core("ImageNav-Gibson-v0", split="val", data_root=tmp_path, extra_episodes=True).episodes) == 4901


def test_generated_gibson_splits_share_no_scene(tmp_path):
    for name in "Adrian", "Pablo":
        place_house_a(tmp_path / f"scene_datasets/gibson/{name}.glb")
    for split, name in ("train", "Adrian"), ("val", "Pablo"):
        assert listed("ImageNav-Gibson-v0", split=split, data_root=tmp_path, episodes_per_scene=1) == [(name, 0)]


def test_a_split_is_on_disk_if_the_scenes_of_its_episodes_are(tmp_path):
    place_house_a(tmp_path / "scene_datasets/gibson/Flat.glb")
    write(tmp_path / "datasets/imagenav/gibson/v1/val/val.json.gz", [record(4, "gibson/Flat.glb")])
    assert listed("ImageNav-Gibson-v0", data_root=tmp_path, default_split="val") == [("Flat", 4)]


def test_with_no_data_an_hm3d_id_says_what_to_do(tmp_path):
    with pytest.raises(ImageNavError) as error:
        gym.make("ImageNav-HM3D-v0", data_root=tmp_path)
    for part in str(tmp_path / "scene_datasets" / "hm3d"), "aihabitat.org", "ImageNav-Houses-v0 needs no data":
        assert part in str(error.value)


def test_the_only_split_on_disk_stands_in_and_is_recorded(tmp_path, caplog):
    hm3d_scene(tmp_path, "example")
    described = make_core("ImageNav-HM3D-v0", data_root=tmp_path).describe()
    assert (described["split"], described["only_split_on_disk"], described["generated"]) == ("example", True, True)
    assert "only one" in caplog.text
    assert "generated" in caplog.text
    with pytest.raises(ImageNavError, match="It has: example"):
        make_core("ImageNav-HM3D-v0", data_root=tmp_path, split="train")

    hm3d_scene(tmp_path, "val", "Bbb")
    with pytest.raises(ImageNavError, match="val, example: name one"):
        make_core("ImageNav-HM3D-v0", data_root=tmp_path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"episodes": [', "as JSON"),
        ({"items": []}, "not a list of episodes"),
        ([], "no episodes"),
        ([record(start_position=[1, 2])], r"start_position"),
        ([record(goals=[])], "goals"),
        ([record(start_rotation=[0, 0, 0, 0])], "all 0"),
        ([record(start_position=[math.nan, 0, 0])], "not finite"),
        ([record(start_rotation=[0, 1e-200, 0, 0])], "unit quaternion"),
        ([record(start_rotation=[0, 1e200, 0, 1e200])], "unit quaternion"),
        ([record(goals=[{"position": [1e300, 0, 0]}])], "outside any scene"),
        ([record(scene_id="elsewhere.glb")], "is missing"),
        ([record(scene_id="two\nlines" * 100)], r"^.*is missing.*$"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ({"imagenav_format_version": 2, "episodes": [record()]}, "newer format"),
    ],
)
def test_bad_episode_files_name_themselves_and_the_cause(tmp_path, content, cause):
    with pytest.raises(ImageNavError, match=cause) as error:
        gym.make("ImageNav-v0", scenes=[HOUSE_A], episodes=write(tmp_path / "bad.json", content))
    assert "bad.json" in str(error.value)


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(jsonfile, "MAX_JSON_BYTES", 1000)
    with pytest.raises(ImageNavError, match=r"a\.json\.gz.*holds more than"):
        make_core("ImageNav-v0", scenes=[HOUSE_A], episodes=write(tmp_path / "a.json.gz", b" " * 2000))


@pytest.mark.parametrize("distance", [math.nan, math.inf, -1, None])
def test_a_distance_that_is_no_distance_counts_as_unknown(tmp_path, distance):
    file = write(tmp_path / "a.json", [record(info={"geodesic_distance": distance})])
    (episode,) = make_core("ImageNav-v0", scenes=[HOUSE_A], episodes=file).episodes
    assert (episode.geodesic_distance, episode.difficulty) == (None, None)


def test_the_samples_of_version_1_still_open():
    def first(env_id, name):
        return make_core(env_id, scenes=[HOUSE_A], episodes=DATA / "episodes_v1" / name).episodes[0]

    episode, instance = first("ImageNav-v0", "imagenav.json"), first("InstanceImageNav-v0", "instance.json")
    assert episode.start_position + episode.goal_position == pytest.approx(
        (8.084, 0.2, -7.567, 6.185, 0.2, -5.675), 1e-3
    )
    assert (episode.start_rotation, episode.difficulty) == ((0, 0.833015, 0, -0.55325), "easy")
    np.testing.assert_allclose(instance.targets, [[3.7, 0.2, -5.1], [3.8, 0.2, -5.1]])
    assert instance.instance.photos[instance.goal_image_id].camera == Camera(64, 48, 101.5)


def test_scenes_of_one_name_are_told_apart_by_their_folders(tmp_path):
    scenes = [place_house_a(tmp_path / folder / "mesh.glb") for folder in ("flat [1]", "loft")]
    records = [record(0, "D:\\scans\\loft\\mesh.glb"), record(0, "data/scene_datasets/flat [1]/mesh.glb")]
    episodes = make_core("ImageNav-v0", scenes=scenes, episodes=write(tmp_path / "a.json", records)).episodes
    assert [episode.source.path for episode in episodes] == scenes[::-1]
    with pytest.raises(ImageNavError, match="does not tell apart"):
        make_core("ImageNav-v0", scenes=scenes, episodes=write(tmp_path / "a.json", [record(0, "mesh.glb")]))


def test_an_accent_matches_however_it_is_encoded(tmp_path):
    scene = place_house_a(tmp_path / "cafe\u0301.glb")
    file = write(tmp_path / "a.json", [record(3, "elsewhere/caf\u00e9.glb")])
    assert listed("ImageNav-v0", scenes=[scene], episodes=file) == [(scene.stem, 3)]


@pytest.mark.parametrize(
    "link", ["", "scene_datasets", "scene_datasets/hm3d/val/00800-Aaa", "datasets/imagenav/hm3d/v1/val"]
)
def test_a_linked_read_only_folder_with_an_odd_name_plays_and_is_left_alone(tmp_path, link):
    root = tmp_path / "mes données [2] *"
    write(root / "datasets/imagenav/hm3d/v1/val/content/Aaa.json.gz", [record(5, hm3d_scene(root))])
    (root / link).rename(tmp_path / "other disk")
    (root / link).symlink_to(tmp_path / "other disk")
    for path in tmp_path.rglob("*"):
        path.chmod(0o555)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    env = gym.make("ImageNav-HM3D-v0", split="val", data_root=root, body_radius=0.17, body_height=1.41)
    assert env.reset()[0]["rgb"].any()
    assert str(env.unwrapped.core.attempts[0].episode) == "episode 5 of Aaa"
    assert before == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}  # root could have written


def test_a_navmesh_of_another_scene_draws_a_warning(tmp_path, caplog):
    write_glb([floor(4.5)], place_house_a(tmp_path / "room.glb"))
    gym.make("ImageNav-v0", scenes=[tmp_path / "room.glb"]).reset()
    assert "room.glb reaches outside the scene" in caplog.text


@pytest.mark.parametrize(
    "options", [{"episodes": ["a.json"]}, {"data_root": 2024}, {"extra_episodes": "no"}, {"episodes_per_scene": 1.5}]
)
def test_options_of_the_wrong_kind_are_named(options):
    with pytest.raises(ImageNavError, match=f"`{next(iter(options))}` must be"):
        make_core("ImageNav-Houses-v0", **options)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"start_position": [50, 0, 0]}, "off the navmesh"), ({"goals": [{"position": [50, 0, 0]}]}, "cannot be reached")],
)
def test_an_impossible_episode_is_refused(tmp_path, changes, cause):
    env = gym.make("ImageNav-v0", scenes=[HOUSE_A], episodes=write(tmp_path / "a.json", [record(9, **changes)]))
    with pytest.raises(ImageNavError, match=f"episode 9 of house_a.*{cause}.*a.json"):
        env.reset()


def test_the_navmesh_is_the_files_for_its_body_and_built_for_another():
    source = make_core("ImageNav-v0", scenes=[HOUSE_A]).episodes[0].source
    assert source.navmesh(0.1, 1.5).to_bytes() == NavMesh.load(HOUSE_A.with_suffix(".navmesh")).to_bytes()
    assert source.navmesh(0.17, 1.41).area == pytest.approx(
        NavMesh.load(DATA / "house_a/stretch/house_a.navmesh").area, 0.03
    )


def test_generated_episodes_lie_in_their_bins_whatever_the_order_and_protocol():
    episodes = make_core("ImageNav-v0", scenes=[HOUSE_A], episodes_per_scene=60).episodes
    mesh = NavMesh.load(HOUSE_A.with_suffix(".navmesh"))
    assert [episode.difficulty for episode in episodes] == list(DIFFICULTIES) * 20
    for episode in episodes:
        shortest, longest = DIFFICULTIES[episode.difficulty]
        assert shortest <= mesh.distance(episode.start_position, episode.goal_position) < longest
    assert make_core("ImageNav-v0", scenes=[HOUSE_A], turn_angle=30, max_steps=3).episodes[41] == episodes[41]


def test_a_small_scene_has_the_difficulties_that_fit(tmp_path):
    write_glb([floor(4.5)], tmp_path / "room.glb")
    episodes = make_core("ImageNav-v0", scenes=[tmp_path / "room.glb"], episodes_per_scene=4).episodes
    assert [episode.difficulty for episode in episodes] == ["easy", "medium"] * 2
    write_glb([floor(1.3, 1.3)], tmp_path / "cupboard.glb")
    with pytest.raises(ImageNavError, match="Cannot generate episodes in cupboard"):
        gym.make("ImageNav-v0", scenes=[tmp_path / "cupboard.glb"]).reset()


@pytest.mark.parametrize(("split", "digest"), [("val", "94d0e30411821861"), ("test", "362be002a790d6d5")])
def test_held_out_episodes_never_change(split, digest):
    """Stored results refer to these. If the houses, the navmesh or the sampler move them, that is a new set."""
    episodes = list(make_core("ImageNav-Houses-v0", split=split).episodes)
    assert collections.Counter(episode.difficulty for episode in episodes) == dict.fromkeys(DIFFICULTIES, 200)
    assert len({episode.source for episode in episodes}) == 20
    poses = np.array([episode.start_position + episode.start_rotation + episode.goal_position for episode in episodes])
    assert hashlib.sha256(poses.astype("<f4").tobytes()).hexdigest()[:16] == digest


def test_exported_houses_play_like_the_originals(tmp_path):
    index = export_houses(tmp_path, "val", seeds=[3])
    assert (tmp_path / "scene_datasets/houses/val/house_3/house_3.navmesh").is_file()
    exported = gym.make("ImageNav-v0", episodes=index, data_root=tmp_path)
    original = gym.make("ImageNav-Houses-v0", split="val", scenes=[3])
    assert len(exported.unwrapped.episodes) == 30
    for episode in range(0, 30, 7):
        (ours, info), (theirs, expected) = (env.reset(options={"episode": episode}) for env in (exported, original))
        assert info["distance_to_goal"] == expected["distance_to_goal"]
        for key in "rgb", "imagegoal":
            assert np.abs(ours[key].astype(int) - theirs[key]).mean() < 0.1
