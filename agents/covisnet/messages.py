"""The bytes that cross between robots: a 16-byte header, then S × F little-endian float16 values, token by token.

The header is `CVN`, the format's version in one byte, S and F in two bytes each, and two CRC-32s: the network's and the
values'.
"""

import struct
import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from agents.covisnet.network import CoViSNet
from imagenav_gym.errors import ImageNavError

HEADER = struct.Struct("<3sBHHII")
MAGIC = b"CVN"
VERSION = 1
VALUE = np.dtype("<f2")


@dataclass(frozen=True)
class MessageFormat:
    """The messages of one trained network. Another's would be numbers without meaning, so they are refused."""

    tokens: int
    features: int
    fingerprint: int

    @classmethod
    def of(cls, network: CoViSNet) -> Self:
        fingerprint = 0
        for _, tensor in sorted(network.state_dict().items()):
            fingerprint = zlib.crc32(tensor.cpu().numpy().tobytes(), fingerprint)
        return cls(network.shape.tokens, network.shape.features, fingerprint)

    @property
    def size(self) -> int:
        """In bytes."""
        return HEADER.size + self.tokens * self.features * VALUE.itemsize

    def pack(self, values: Tensor) -> bytes:
        """From (S, F)."""
        body = values.cpu().numpy().astype(VALUE).tobytes()
        return HEADER.pack(MAGIC, VERSION, self.tokens, self.features, self.fingerprint, zlib.crc32(body)) + body

    def unpack(self, message: bytes, name: str = "The message") -> Tensor:
        """(S, F) in float32."""
        if not isinstance(message, bytes | bytearray | memoryview):
            raise ImageNavError(f"{name} must be the bytes that `encode` gave, not a {type(message).__name__}.")
        message = bytes(message)
        if problem := self._problem(message):
            raise ImageNavError(f"{name} {problem}.")
        values = np.frombuffer(message, VALUE, offset=HEADER.size).astype(np.float32)
        return torch.from_numpy(values).view(self.tokens, self.features)

    def _problem(self, message: bytes) -> str | None:
        wrong_length = f"has {len(message)} bytes, and a whole one has {self.size}. Drop it"
        if len(message) < HEADER.size:
            return wrong_length
        magic, version, tokens, features, fingerprint, checksum = HEADER.unpack_from(message)
        if magic != MAGIC:
            return "is not one of CoViS-Net's. Drop it"
        if version != VERSION:
            return f"has format version {version}, and this release reads {VERSION}. Give every robot the same release"
        if (tokens, features) != (self.tokens, self.features):
            return f"is {tokens} × {features}, not {self.tokens} × {self.features}. Give all robots one checkpoint"
        if fingerprint != self.fingerprint:
            return "comes from a network with other weights. Give all robots one checkpoint"
        if len(message) != self.size:
            return wrong_length
        body = message[HEADER.size :]
        if checksum != zlib.crc32(body) or not np.isfinite(np.frombuffer(body, VALUE)).all():
            return "is damaged. Drop it"
        return None
