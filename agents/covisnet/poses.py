"""Estimated poses: a neighbour's camera in the own camera's frame, with x right, y up and z backwards."""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

LOG_VARIANCES = (-9.0, 4.0)
"""The bounds of a predicted log-variance."""
SQUARINGS = 16


class Poses(NamedTuple):
    """One row for each pair of robots."""

    position: Tensor
    """(pairs, 3), in metres."""
    position_variance: Tensor
    """(pairs, 3)."""
    rotation: Tensor
    """(pairs, 4): a unit quaternion (x, y, z, w)."""
    rotation_variance: Tensor
    """(pairs,): the expected squared chordal distance, which for a small error is twice its square in radians."""

    @classmethod
    def exact(cls, position: Tensor, rotation: Tensor) -> Self:
        return cls(position, torch.zeros_like(position), rotation, torch.zeros_like(position[:, 0]))

    @classmethod
    def from_log_variances(cls, position: Tensor, rotation: Tensor, log_variances: Tensor) -> Self:
        """Their four columns are squeezed softly into the bounds, so that a gradient is never lost."""
        low, high = LOG_VARIANCES
        variances = (low + (high - low) * (log_variances / 3 + 0.8).sigmoid()).exp()
        return cls(position, variances[:, :3], rotation, variances[:, 3])

    def rows(self, index: Tensor | slice) -> "Poses":
        return Poses(*(field[index] for field in self))

    def sureness(self) -> Tensor:
        """(pairs, 4), from 0 to 1 for an exact pose."""
        return 1 / (1 + 4 * torch.cat([self.position_variance, self.rotation_variance[:, None]], 1))

    def as_estimates(self) -> Tensor:
        """(pairs, 11), as RelativeLocalization takes them."""
        return torch.cat([self.position, self.rotation, self.position_variance, self.rotation_variance[:, None]], 1)

    def as_input(self) -> Tensor:
        """(pairs, 16), for a layer to read: the same for q and -q, and bounded but for the position."""
        return torch.cat([self.position, rotation_matrix(self.rotation).flatten(1), self.sureness()], 1)


def rotation_matrix(quaternions: Tensor) -> Tensor:
    """(N, 3, 3), from unit quaternions (N, 4)."""
    x, y, z, w = quaternions.unbind(1)
    halves = [
        *(0.5 - y * y - z * z, x * y - z * w, x * z + y * w),
        *(x * y + z * w, 0.5 - x * x - z * z, y * z - x * w),
        *(x * z - y * w, y * z + x * w, 0.5 - x * x - y * y),
    ]
    return 2 * torch.stack(halves, 1).unflatten(1, (3, 3))


def principal_quaternion(values: Tensor) -> Tensor:
    """The eigenvector of the largest eigenvalue of the symmetric matrix whose upper triangle is (N, 10), with w ≥ 0.

    This form of a rotation has no discontinuity (Peretroukhin et al., 2020). Repeated squaring finds it, since ONNX
    has no eigendecomposition.
    """
    matrix = values[:, [0, 1, 2, 3, 1, 4, 5, 6, 2, 5, 7, 8, 3, 6, 8, 9]]
    matrix = functional.normalize(matrix, dim=1).unflatten(1, (4, 4)) + torch.eye(4, device=values.device)
    with torch.autocast(values.device.type, enabled=False):
        for _ in range(SQUARINGS):
            matrix = matrix @ matrix
            matrix = matrix / matrix.square().sum((1, 2), keepdim=True).sqrt()
    longest = matrix.square().sum(2).argmax(1)
    vector = functional.normalize(matrix.gather(1, longest[:, None, None].expand(-1, 1, 4))[:, 0], dim=1)
    return torch.where(vector[:, 3:] < 0, -vector, vector)
