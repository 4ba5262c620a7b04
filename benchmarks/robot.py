"""CoViS-Net on one robot: a frame of its own, and the messages of two neighbours."""

from typing import Any

import numpy as np
import torch

from agents.covisnet.extractor import build_network
from agents.covisnet.robot import Robot
from agents.layers.devices import choose_precision
from benchmarks.measure import Effort, Target, Work, medians, table
from benchmarks.training import load_offline

RATE = 15  # hertz, as on the paper's robots


def cycle(robot: Robot, **options: Any) -> Work:
    own, *others = np.random.default_rng(0).integers(0, 256, (3, 224, 224, 3), np.uint8)
    received = [robot.encode(image) for image in others]
    robot.estimate(received[0], received)
    return lambda: len([robot.estimate(robot.encode(own), received, **options)])


def one_robot(effort: Effort) -> list[Target]:
    precisions, targets = dict.fromkeys(["float32", choose_precision("auto", torch.device("cpu"))]), []
    header = "network", "precision", "Hz with the map", "Hz with poses only"
    with table("One robot's `encode` and `estimate`, for two neighbours", *header) as row:
        for name in "covisnet", "covisnet-nano":
            network = build_network(load_offline(name).agent.covisnet)
            for precision in precisions:
                robot = Robot(network, precision)
                mapping, posing = medians([cycle(robot), cycle(robot, with_map=False)], effort)
                row(name, precision, mapping, posing)
                targets.append(Target(f"{name} on one robot, {precision}, with the map: Hz", mapping, RATE))
    return targets
