"""CoViS-Net as one robot runs it: an image in and bytes out, then bytes in and poses and a map out."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike

from agents.covisnet.messages import MessageFormat
from agents.covisnet.network import CoViSNet
from agents.layers.devices import Precision, autocast
from imagenav_gym.errors import ImageNavError


class Estimate(NamedTuple):
    """A row for each received message: its sender's camera in the own camera's frame (x right, y up, z backwards)."""

    position: np.ndarray
    """(neighbours, 3), in metres."""
    position_variance: np.ndarray
    rotation: np.ndarray
    """(neighbours, 4): unit quaternions (x, y, z, w)."""
    rotation_variance: np.ndarray
    """(neighbours,): the expected squared chordal distance."""
    map: np.ndarray | None
    """(60, 60): the probability that each cell of 0.1 m is navigable. The robot is at the centre, heading up."""


class Robot:
    """It keeps nothing between calls, so one serves any number of robots."""

    def __init__(self, network: CoViSNet, precision: Precision = "float32") -> None:
        self.network, self.precision = network.eval().requires_grad_(False), precision
        self.format = MessageFormat.of(network)

    def encode(self, image: ArrayLike) -> bytes:
        """The message to broadcast, from a (height, width, 3) uint8 RGB image."""
        pixels = np.asarray(image)
        if pixels.ndim != 3 or pixels.shape[2] != 3 or pixels.dtype != np.uint8 or not pixels.size:
            raise ImageNavError(f"Give one (height, width, 3) uint8 RGB image, not {pixels.shape} {pixels.dtype}.")
        with autocast(self.precision, self.network.device):
            images = torch.from_numpy(pixels.copy()).to(self.network.device).permute(2, 0, 1)[None]
            return self.format.pack(self.network.encode(images)[0])

    def estimate(self, own: bytes, received: Iterable[bytes], with_map: bool = True) -> Estimate:
        """From the robot's own latest message, and any number of others'. A bad message raises `ImageNavError`."""
        if isinstance(received, bytes | bytearray | memoryview):
            raise ImageNavError("`received` is a list of messages. For one neighbour, write [message].")
        network, unpack = self.network, self.format.unpack
        others = (unpack(message, f"Received message {index}") for index, message in enumerate(received))
        mine, peers = torch.stack([unpack(own, "The own message"), *others]).to(network.device).tensor_split([1])
        with autocast(self.precision, network.device):
            poses, maps = network.localize(mine, peers, peers.new_zeros(len(peers), dtype=torch.long), with_map)
        floor = None if maps is None else maps[0].cpu().numpy()
        return Estimate._make([*(field.cpu().numpy() for field in poses), floor])
