"""`python -m imagenav_gym ...`. Downloads come from a server on loopback, and habitat-sim is the stand-in."""

import http.server
import io
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import threading

import gymnasium as gym
import numpy as np
import pytest

from imagenav_gym import ImageNavError, NavMesh, make_core
from imagenav_gym.__main__ import main
from imagenav_gym.commands import play
from imagenav_gym.datasets import downloads
from imagenav_gym.datasets.sources import HouseSeed, to_source
from imagenav_gym.scenes import write_glb
from tests.conftest import DATA, place_house_a
from tests.habitat_stand_in import StandIn
from tests.shapes import floor

HOUSE_A = DATA / "house_a"
STRETCH = HOUSE_A / "stretch" / "house_a.navmesh"  # for a body of 0.17 and 1.41 m


def command(*words):
    main([str(word) for word in words])


def archive(*extra, prefix=""):
    """house_a in the layout of HM3D's archives, and then the entries `extra`."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as tar:
        tar.add(HOUSE_A / "house_a.basis.glb", f"{prefix}00001-abc/abc.basis.glb")
        tar.add(HOUSE_A / "house_a.navmesh", f"{prefix}00001-abc/abc.basis.navmesh")
        for entry in extra:
            tar.addfile(entry)
    return data.getvalue()


def link(name, target):
    entry = tarfile.TarInfo(name)
    entry.type, entry.linkname = tarfile.SYMTYPE, target
    return entry


@pytest.fixture
def server(monkeypatch):
    """Answers with `status` and `body`. With `stall`, it sends half, and ends when that event is set."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(server.status)
            self.send_header("Content-Length", str(len(server.body)))
            self.end_headers()
            self.wfile.write(server.body[: len(server.body) // 2] if server.stall else server.body)
            server.asked.set()
            if server.stall:
                server.stall.wait(60)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.body, server.stall, server.asked = 200, archive(), None, threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/example.tar"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("prefix", ["", "./hm3d/example/"])
def test_download_shows_the_terms_and_lands_where_the_environment_looks(tmp_path, server, monkeypatch, capsys, prefix):
    server.body = archive(prefix=prefix)
    monkeypatch.setenv("IMAGENAV_DATA", str(tmp_path / "my data é"))
    monkeypatch.setattr(sys, "stdin", io.StringIO("yes\n"))
    command("download", "--url", server.url)
    assert downloads.TERMS_URL in capsys.readouterr().out
    assert [path.name for path in tmp_path.iterdir()] == ["my data é"]
    with gym.make("ImageNav-HM3D-v0") as env:
        assert env.reset(seed=0)[0]["rgb"].any()
        assert env.unwrapped.split == "example"

    server.asked.clear()
    command("download", "--url", server.url)
    assert not server.asked.is_set()


@pytest.mark.parametrize("answer", ["", "\n", "no\n"])
def test_nothing_is_fetched_until_the_terms_are_accepted(tmp_path, server, monkeypatch, answer):
    monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
    with pytest.raises(ImageNavError, match="--accept-terms"):
        command("download", "--url", server.url, "--data-root", tmp_path)
    assert not server.asked.is_set()
    assert not any(tmp_path.iterdir())


def test_a_download_reports_its_progress_and_joins_the_scenes_that_are_there(tmp_path, server):
    place_house_a(tmp_path / "scene_datasets/hm3d_v0.2/val/00002-x/x.basis.glb")
    reports = []
    folder = downloads.download_example(tmp_path, server.url, lambda *report: reports.append(report))
    assert folder == tmp_path / "scene_datasets/hm3d_v0.2/example"
    assert reports[-1] == (len(server.body),) * 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"status": 404}, "404"),
        ({"body": b"<html>"}, "not an archive"),
        ({"body": archive()[:20_000]}, "not an archive"),
        ({"body": bytes(10240)}, "has no SCENE"),
        ({"body": archive(tarfile.TarInfo("../escaped"))}, "points outside"),
        ({"body": archive(tarfile.TarInfo("/escaped"))}, "points outside"),
        ({"body": archive(link("00001-abc/up", "../.."))}, "is a link"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_archive_leaves_nothing(tmp_path, server, change, cause):
    vars(server).update(change)
    with pytest.raises(ImageNavError, match=f"example.tar.*{cause}"):
        command("download", "--url", server.url, "--data-root", tmp_path / "data", "--accept-terms")
    assert not any(tmp_path.iterdir())


def test_a_broken_connection_or_too_large_an_archive_leaves_nothing(tmp_path, server, monkeypatch):
    monkeypatch.setattr(downloads, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(ImageNavError, match="holds more than"):
        downloads.download_example(tmp_path, server.url, lambda *_: None)
    server.stall = threading.Event()
    server.stall.set()
    with pytest.raises(ImageNavError, match="Cannot download"):
        downloads.download_example(tmp_path, server.url, lambda *_: None)
    assert not any(tmp_path.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_download_leaves_nothing_and_no_traceback(tmp_path, server, number):
    server.stall = threading.Event()
    words = ["-m", "imagenav_gym", "download", "--url", server.url, "--data-root", tmp_path, "--accept-terms"]
    # A shell's background job ignores SIGINT, and so would its children.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([sys.executable, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        signal.signal(signal.SIGINT, before)
        assert server.asked.wait(60)
        process.send_signal(number)
        errors = process.communicate()[1]
    server.stall.set()
    assert (process.returncode, errors) == (128 + number, b"")
    assert not any(tmp_path.iterdir())


def test_doctor_reports_what_is_there_and_how_to_get_the_rest(tmp_path, monkeypatch, capsys):
    stand_in, root = StandIn(tmp_path / "stand-in", monkeypatch), tmp_path / "data"
    place_house_a(root / "scene_datasets/hm3d/val/00001-a/a.basis.glb")
    place_house_a(root / "scene_datasets/hm3d/val/00002-b/b.basis.glb").with_suffix(".navmesh").unlink()
    for name in "a", "c":
        path = root / f"datasets/instance_imagenav/hm3d/v2/val/content/{name}.json.gz"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'Big GPU, 8 MiB'; echo 'Big GPU, 8 MiB'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    command("doctor", "--data-root", root)
    stand_in.fault("import raise")
    (tmp_path / "nvidia-smi").unlink()
    command("doctor", "--data-root", tmp_path / "absent")
    _, first, second = capsys.readouterr().out.split("imagenav-gym 0")
    for report, line in [
        (first, r"ok +HM3D scenes +val: 2 \(1 without a .navmesh\)"),
        (first, r"ok +Instance-ImageNav v2 +val: for 2 scene\(s\) \(1 not on disk\)"),
        (first, r"missing +Gibson scenes .*Sign the agreement"),
        (first, r"ok +cpu back end"),
        (first, r"ok +habitat back end +habitat-sim 0.0-stand-in on device -1"),
        (first, r"ok +GPU +2 × Big GPU"),
        (second, r"missing +data folder"),
        (second, r"missing +habitat back end .*HABITAT_PYTHON"),
        (second, r"missing +GPU"),
    ]:
        assert re.search(f"^{line}", report, re.MULTILINE), line


@pytest.mark.parametrize("env_id", ["ImageNav-Houses-v0", "InstanceImageNav-Houses-v0"])
def test_written_episodes_play_as_the_generated_ones_and_are_not_overwritten(tmp_path, env_id):
    words = "episodes", "--env", env_id, "--env-kwargs", "scenes:[7]", "--split", "val", "--per-scene", 3
    command(*words, "-o", tmp_path / "new" / "val")
    assert sorted(path.name for path in tmp_path.rglob("*.gz")) == ["house_7.json.gz", "val.json.gz"]
    written = make_core(env_id, scenes=[7], episodes=tmp_path / "new/val/val.json.gz").episodes
    generated = make_core(env_id, scenes=[7], split="val", episodes_per_scene=3).episodes
    assert len(written) == 3
    for first, second in zip(written, generated, strict=True):
        np.testing.assert_allclose(first.start_position, second.start_position)
        np.testing.assert_allclose(first.targets, second.targets)
    with pytest.raises(ImageNavError, match="already there"):
        command(*words, "-o", tmp_path / "new" / "val")


def test_episodes_of_an_own_mesh_find_their_scene_again(tmp_path):
    scene = place_house_a(tmp_path / "flat.glb")
    command(
        "episodes", "--env", "ImageNav-v0", "--env-kwargs", f"scenes:{scene}", "--per-scene", 4, "-o", tmp_path / "a.b"
    )
    assert [one.source.path for one in make_core("ImageNav-v0", episodes=tmp_path / "a.b").episodes] == [scene] * 4


def test_a_failed_command_leaves_no_folder(tmp_path):
    write_glb([floor(0.3, 0.3)], tmp_path / "tiny.glb")
    with pytest.raises(ImageNavError, match="tiny"):
        command(
            "episodes", "--env", "ImageNav-v0", "--env-kwargs", f"scenes:{tmp_path}/tiny.glb", "-o", tmp_path / "a/b"
        )
    with pytest.raises(ImageNavError, match=r"Cannot write .*tiny\.glb"):
        command("export", "--seeds", 7, "--data-root", tmp_path / "tiny.glb")
    assert [path.name for path in tmp_path.iterdir()] == ["tiny.glb"]


def test_exported_houses_play_and_are_not_overwritten(tmp_path):
    command("export", "--seeds", 7, "--data-root", tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["datasets", "scene_datasets"]
    with gym.make("ImageNav-v0", episodes=tmp_path / "datasets/imagenav/houses/v1/val", data_root=tmp_path) as env:
        assert env.reset(seed=0)[0]["rgb"].any()
        assert env.unwrapped.episodes[0].source.navmesh_origin(0.1, 1.5) == "file"
    with pytest.raises(ImageNavError, match="already there"):
        command("export", "--seeds", 8, "--data-root", tmp_path)


def test_a_rebuilt_navmesh_is_preferred_for_its_body_and_scene_only(tmp_path, monkeypatch, capsys):
    stand_in, scene = StandIn(tmp_path / "stand-in", monkeypatch), place_house_a(tmp_path / "data" / "flat.glb")
    before = {path: path.read_bytes() for path in scene.parent.iterdir()}
    sources, body = [to_source(scene), HouseSeed(7)], (0.17, 1.41)
    words = "navmesh", "--env", "ImageNav-v0", "--env-kwargs", f"scenes:[{scene},7]", "--radius", 0.17, "--height", 1.41
    with pytest.raises(ImageNavError, match=r"failed to build a navmesh for .*flat\.glb"):
        command(*words)
    assert [source.navmesh_origin(*body) for source in sources] == ["built", "built"]

    shutil.copy(STRETCH, stand_in.folder / "built.navmesh")
    for extra, builds in ([], 3), ([], 3), (["--force"], 5):
        command(*words, *extra)
        assert [event["body"] for event in stand_in.events("navmesh")] == [list(body)] * builds
    assert "2/2 house_7: already rebuilt" in capsys.readouterr().out
    for source in sources:
        assert source.navmesh_origin(*body) == "habitat"
        assert source.navmesh(*body).to_bytes() == NavMesh.load(STRETCH).to_bytes()
    assert [source.navmesh_origin(0.1, 1.5) for source in sources] == ["file", "built"]
    assert {path: path.read_bytes() for path in scene.parent.iterdir()} == before
    write_glb([floor(4)], scene)
    assert sources[0].navmesh_origin(*body) == "built"


@pytest.fixture
def press(monkeypatch):
    """Runs `play` with no display, presses keys, and returns each picture that was shown."""
    pygame = pytest.importorskip("pygame")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")

    def press(keys, *words):
        pictures = []

        def flip():
            if not pictures:
                pygame.event.clear()
                for key in *keys, "escape":
                    pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.key.key_code(key)))
            pictures.append(pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1))

        monkeypatch.setattr(pygame.display, "flip", flip)
        command("play", "--env-kwargs", "scenes:[7]", "input_size:32", "--episode", 1, "--seed", 0, *words)
        return [picture[: -play.BAR] for picture in pictures]

    return press


@pytest.mark.parametrize(
    ("env_id", "actions"), [("ImageNav-Houses-v0", [2, 1, None, 0]), ("InstanceImageNav-Houses-v0", [2, 1, 4, 0])]
)
def test_play_shows_what_the_keys_do(press, capsys, env_id, actions):
    pictures = press(["left", "w", "r", "space", "up", "n"], "--env", env_id)
    assert "Failure" in capsys.readouterr().out
    with gym.make(env_id, scenes=[7], input_size=32, render_mode="rgb_array") as env:
        env.reset(seed=0, options={"episode": 1})
        for picture, action in zip(pictures, [None, *actions, None], strict=False):
            if action is not None:
                env.step(action)
            np.testing.assert_array_equal(picture, env.render())
    assert len(pictures) == 7
    assert (pictures[-1] != pictures[-2]).any()


def test_play_names_the_extra_that_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygame", None)
    with pytest.raises(ImageNavError, match="the extra `play`"):
        command("play")
