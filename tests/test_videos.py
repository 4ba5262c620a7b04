"""Video files, what a frame shows, and `zoo.enjoy`."""

import math
import resource

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import ImageColor

from agents.evaluation.evaluator import evaluate
from imagenav_gym import Action, ImageNavError, make_core, make_renderer
from imagenav_gym.envs.attempt import Attempt
from imagenav_gym.envs.drawing import HEIGHT, SMOOTHING, draw_map
from imagenav_gym.videos import episodes, write_video
from imagenav_gym.videos.episodes import BELIEF, FIRST_FRAMES, LAST_FRAMES, Belief, Recording, film
from imagenav_gym.videos.layout import BAND, GAP
from tests.conftest import DATA
from zoo import enjoy

HOUSE = ["--env", "ImageNav-Houses-v0", "--env-kwargs", "scenes:[7]", "max_steps:4"]
COLOURS = [(200, 30, 30), (30, 200, 30), (30, 30, 200)]


def plain_frames(height=16, width=32):
    return (np.full((height, width, 3), colour, np.uint8) for colour in COLOURS)


def read_video(path):
    reader = imageio_ffmpeg.read_frames(path)
    width, height = next(reader)["size"]
    return np.array([np.frombuffer(frame, np.uint8).reshape(height, width, 3) for frame in reader])


def panel(frame, index):
    left = GAP + index * (HEIGHT + GAP)
    return frame[BAND : BAND + HEIGHT, left : left + HEIGHT]


def middle_of_belief(picture):
    rows, columns = np.nonzero((picture == ImageColor.getrgb(BELIEF)).all(2))
    return columns.mean(), rows.mean()


@pytest.fixture(scope="module")
def core():
    return make_core("ImageNav-Houses-v0", scenes=[7])


def filmed(core, actions, belief=None, **options):
    recording = Recording(core.episodes[0], actions, [belief] * len(actions))
    return list(film(recording, core.protocol, make_renderer("cpu"), "title", **options))


@pytest.mark.parametrize("name", ["a.mp4", "-é: 5%d.GIF"])
def test_frames_come_back_in_order(tmp_path, name):
    write_video(tmp_path / name, plain_frames(15, 31))
    assert [path.name for path in tmp_path.iterdir()] == [name]
    video = read_video((tmp_path / name).rename(tmp_path / f"b{name[-4:]}"))
    np.testing.assert_allclose(video[:, 4, 4], COLOURS, atol=6)


@pytest.mark.parametrize(
    ("name", "frames", "fps", "message"),
    [
        ("a.avi", plain_frames(), 10, r"\.mp4 or \.gif"),
        ("a.mp4", plain_frames(), math.nan, "frames a second"),
        ("a.mp4", [], 10, "render_mode"),
        ("a.gif", [*plain_frames(), *plain_frames(8)], 10, "Every frame"),
        ("a.mp4", [np.zeros((8, 8, 3))], 10, "float64"),
    ],
)
def test_a_mistake_leaves_the_old_video(tmp_path, name, frames, fps, message):
    (tmp_path / name).write_text("old")
    with pytest.raises(ImageNavError, match=message):
        write_video(tmp_path / name, frames, fps)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_full_disk_leaves_the_old_video(tmp_path):
    (tmp_path / "a.mp4").write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(ImageNavError, match="Is the disk full"):
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
            write_video(tmp_path / "a.mp4", plain_frames())
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (tmp_path / "a.mp4").read_text() == "old"


def test_the_agents_view_is_its_observation_and_the_sharp_one_is_like_it(core):
    core.reset(episodes=[core.episodes[0]])
    core.step([Action.LEFT])
    observation, centres = core.observe(), np.round((np.arange(112) + 0.5) * HEIGHT / 112 - 0.5).astype(int)
    own, sharp = (filmed(core, [Action.LEFT, Action.STOP], agent_view=flag)[FIRST_FRAMES] for flag in (True, False))
    for index, key in enumerate(["rgb", "imagegoal"]):
        np.testing.assert_array_equal(panel(own, index)[centres][:, centres], observation[key][0])
        assert 0 < np.abs(panel(sharp, index).astype(int) - panel(own, index)).mean() < 8


def test_a_belief_is_drawn_where_walking_to_it_would_lead(core):
    episode = core.episodes[0]
    attempt = Attempt(episode, episode.source.navmesh(*core.protocol.body), core.protocol)
    floor = draw_map(attempt)
    attempt.position = Belief(2, 1, 1).point(attempt.position, attempt.yaw)
    assert attempt.gps() == pytest.approx((2, -1), abs=1e-5)  # ahead, and to the right
    frame = filmed(core, [Action.STOP], Belief(2, 1, 1))[0]
    assert middle_of_belief(panel(frame, 2)) == pytest.approx(
        np.divide(floor.pixels(attempt.position), SMOOTHING), abs=1
    )
    assert middle_of_belief(panel(frame, 0))[0] == pytest.approx(HEIGHT / 4, abs=1)
    behind_right = filmed(core, [Action.STOP], Belief(-1, -0.1, 0))[0]
    assert middle_of_belief(panel(behind_right, 0))[0] > HEIGHT - 20


def test_a_long_episode_skips_steps(core, monkeypatch):
    monkeypatch.setattr(episodes, "MOST_FRAMES", 3)
    assert len(filmed(core, [Action.LEFT] * 8 + [Action.STOP])) == FIRST_FRAMES + 2 + LAST_FRAMES


class Believer:
    """Believes that the goal is as many metres ahead as it has taken steps, and at first nothing."""

    def reset(self):
        self.steps = 0

    def act(self, observations):
        self.belief = [self.steps or math.nan, 0, 0.5]
        self.steps += 1
        return Action.LEFT


@pytest.fixture
def recordings(monkeypatch):
    """What `zoo.enjoy` films, without the filming."""
    seen = []
    monkeypatch.setattr(enjoy, "film", lambda recording, *_: seen.append(recording) or plain_frames())
    return seen


def test_enjoy_films_the_oracle_into_logs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    enjoy.main(["oracle", *HOUSE, "--index", "4"])
    assert "episode 4, house_7, medium: failure" in capsys.readouterr().out
    assert read_video(tmp_path / "logs" / "oracle.mp4").shape == (FIRST_FRAMES + 3 + LAST_FRAMES, 400, 1008, 3)


@pytest.mark.parametrize("agent", ["random", str(DATA / "checkpoint_v1" / "siamese.safetensors")])
def test_enjoy_shows_the_episodes_that_evaluate_scores(tmp_path, recordings, agent):
    enjoy.main([agent, *HOUSE, "--seed", "2", "-o", str(tmp_path / "a.mp4")])
    rows = evaluate(agent, HOUSE[1], {"scenes": [7], "max_steps": 4}, episodes=3, seed=2).episodes
    assert [(one.episode.episode_id, "".join(map(str, one.actions))) for one in recordings] == [
        (row.episode_id, row.actions) for row in rows
    ]


def test_an_own_agents_belief_is_recorded_at_each_step(tmp_path, recordings):
    enjoy.main(["tests.test_videos:Believer", *HOUSE, "--episodes", "2", "-o", str(tmp_path / "a.mp4")])
    assert [one.beliefs for one in recordings] == [[None, *(Belief(step, 0, 0.5) for step in (1, 2, 3))]] * 2


@pytest.mark.parametrize(("options", "message"), [(["--index", "999999"], "no episode"), (["-o", "a.avi"], "mp4")])
def test_enjoy_explains_a_mistake_and_writes_nothing(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ImageNavError, match=message):
        enjoy.main(["random", *HOUSE, *options])
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
