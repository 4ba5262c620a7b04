"""The shipped CoViS-Net agents. These are the only tests that need the real DINOv2."""

import numpy as np
import pytest

from agents import load_agent
from imagenav_gym.envs.registration import make_team_core
from imagenav_gym.envs.team.pose_measures import ScoredPairs, pose_measures
from imagenav_gym.errors import ImageNavError
from imagenav_gym.houses import SPLITS

HOUSE = [SPLITS["val"][0]]


@pytest.fixture(scope="module", autouse=True)
def dinov2():
    try:
        load_agent("covisnet-nano").robot.encode(np.zeros((98, 98, 3), np.uint8))
    except ImageNavError as error:
        if "Cannot load facebook/dinov2-small" not in str(error):
            raise
        pytest.skip("DINOv2 cannot be downloaded")


def test_it_localizes_and_maps_in_an_unseen_house():
    agent = load_agent("covisnet-nano")
    core = make_team_core("RelativeLocalization-Houses-v0", 6, scenes=HOUSE, mount="level", maps=True)
    agent.protocol = core.protocol
    core.reset(episodes=[core.episodes[index] for index in range(6)])
    core.step(agent.act(core.observe(), [True] * 6))
    measures = pose_measures(ScoredPairs.join([attempt.scored_pairs() for attempt in core.attempts.values()]))
    assert measures["position_error_visible"] < 0.7
    assert measures["rotation_error_visible"] < 8
    assert np.mean([attempt.map_overlaps()[:, 0] for attempt in core.attempts.values()]) > 0.6


@pytest.mark.parametrize(("name", "metres"), [("covisnet-nano", 0.45), ("covisnet-formation", 0.15)])
def test_it_follows_in_an_unseen_house(name, metres):
    agent = load_agent(name)
    core = make_team_core("Formation-Houses-v0", scenes=HOUSE, trajectory="eight", max_steps=30)
    core.reset(episodes=[core.episodes[0]])
    for step in range(30):
        core.step(agent.act(core.observe(), [step == 0]))
    places = core.attempts[0].places
    standing_still = np.linalg.norm(places[30] - places[0], axis=1)
    assert core.infos()[0]["errors"][1:].mean() < 0.7 * standing_still[1:].mean()
    assert core.infos()[0]["median_error"] < metres
