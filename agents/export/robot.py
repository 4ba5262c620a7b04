"""CoViS-Net's two computations on a robot, as ONNX graphs. Every shape is fixed, which is what TensorRT builds best."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from agents.covisnet.dinov2 import load_dinov2
from agents.covisnet.network import CoViSNet
from agents.covisnet.robot import Estimate, Robot
from agents.export.graphs import FORMAT_VERSION, export_graph
from imagenav_gym.files import replacing

ENCODE, ESTIMATE = "encode.onnx", "estimate.onnx"


class _Encode(nn.Module):
    """From `image`, (side, side, 3) uint8 at the backbone's resolution, to `message`, (S, F) float16."""

    def __init__(self, network: CoViSNet) -> None:
        super().__init__()
        self.dinov2, self.network = load_dinov2(network.shape.backbone, network.device), network

    def forward(self, image: Tensor) -> Tensor:
        return self.network.reduce(self.dinov2(image.float().permute(2, 0, 1)[None]))[0].half()


class _Estimate(nn.Module):
    """From `own` (S, F), `received` (slots, S, F) and `heard` (slots,) to the fields of `Estimate`.

    A slot that is not heard adds nothing to the map, and its pose means nothing.
    """

    def __init__(self, network: CoViSNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, own: Tensor, received: Tensor, heard: Tensor) -> tuple[Tensor, ...]:
        mine = own.float().expand_as(received)
        peers = torch.where(heard[:, None, None], received.float(), mine)
        poses, _ = self.network.relate(mine, peers)
        evidence = self.network.evidence(mine, peers, poses)
        total = (evidence.movedim(0, -1) * heard.float()).sum(-1)
        return *poses, self.network.decode_map(mine[:1], total[None])[0].sigmoid()


def export_robot(robot: Robot, folder: Path, neighbours: int) -> None:
    """Write both graphs. The first holds DINOv2 too. The robot must be on the CPU."""
    network, side = robot.network, robot.network.shape.backbone.resolution
    about = {"format_version": FORMAT_VERSION, "message": dataclasses.asdict(robot.format)}
    received = torch.zeros(neighbours, robot.format.tokens, robot.format.features, dtype=torch.half)
    image = {"image": torch.zeros(side, side, 3, dtype=torch.uint8)}
    messages = {"own": received[0].clone(), "received": received, "heard": torch.ones(neighbours, dtype=torch.bool)}
    with torch.no_grad(), replacing(folder / ENCODE) as first, replacing(folder / ESTIMATE) as second:
        export_graph(_Encode(network).eval(), image, ["message"], about, first)
        export_graph(_Estimate(network).eval(), messages, Estimate._fields, about, second)


def largest_difference(robot: Robot, folder: Path, images: np.ndarray) -> float:
    """Between ONNX Runtime's results and `robot`'s, relative where a value is above 1.

    The first image's robot hears as many of the others as there are slots for.
    """
    encode, estimate = (onnxruntime.InferenceSession(folder / name) for name in (ENCODE, ESTIMATE))
    (slots,) = estimate.get_inputs()[2].shape
    own, *others = (robot.encode(image) for image in images[: slots + 1])
    messages = np.array([robot.format.unpack(message).numpy() for message in (own, *others)], np.float16)
    theirs = np.array([encode.run(None, {"image": image})[0] for image in images[: slots + 1]])

    received, heard = np.pad(messages[1:], ((0, slots - len(others)), (0, 0), (0, 0))), np.arange(slots) < len(others)
    *poses, floor = estimate.run(None, {"own": messages[0], "received": received, "heard": heard})
    expected: list[Any] = [messages, *robot.estimate(own, others)]
    results = zip([theirs, *(field[heard] for field in poses), floor], expected, strict=True)
    return float(np.max([(np.abs(found - ours) / np.maximum(np.abs(ours), 1)).max() for found, ours in results]))
