"""Followers that practise on made-up estimates."""

import numpy as np
import pytest
import torch

from agents.covisnet.extractor import stray
from agents.covisnet.poses import Poses
from agents.training.imagined_teams import ImaginedFollowers
from imagenav_gym import ImageNavError
from zoo import train


def test_an_imagined_estimate_shows_the_gap_to_the_followers_place():
    core = ImaginedFollowers("Formation-Houses-v0", 6, scenes=[7], speed=0.01, leader_turn=0)
    core.seed(0)
    core.reset()
    for command in [[-0.75, 0, 0]] * 8 + [[0, 0, 0.75]] * 10:  # 0.4 m back, then 0.5 rad to the left
        core.step(np.tile(command, (12, 1)))
    observations = {key: torch.tensor(value) for key, value in core.observe().items()}
    assert observations.keys() == {"senses", "age", "offset", "prev_action"}
    position, rotation, variances, turn_variance = observations["senses"].split([3, 4, 3, 1], 1)
    gaps = stray(Poses(position, variances, rotation, turn_variance[:, 0]), observations["offset"])
    assert gaps.median(0).values.tolist() == pytest.approx([0.4 * np.cos(0.5), -0.4 * np.sin(0.5), -0.5], abs=0.1)


def test_a_follower_that_reads_the_map_cannot_imagine(tmp_path):
    arguments = ["covisnet-formation", "--pretrained", "covisnet-nano", "--set", "agent.covisnet.policy_reads:all"]
    with pytest.raises(ImageNavError, match="imagined to false"):
        train.main([*arguments, "-f", str(tmp_path), "--env-kwargs", "scenes:[7]"])
