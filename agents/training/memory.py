"""How much memory there is, how much training needs, and so how large a micro-batch can be."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import psutil
import torch
from torch import Tensor, nn

from agents.layers.policy import GRUPolicy
from agents.training.ranks import sharing
from imagenav_gym.errors import ImageNavError

GB = 10**9
OVERHEAD = 1 * GB
"""Libraries and scenes, or a GPU's context and workspaces."""
SLACK = 1.3
"""Gradients in flight and fragmentation, as a factor on the saved activations."""
CPU_MOST = 6 * GB
"""Activations on a CPU never take more, however large the machine."""
CPU_BEST = GB // 4
"""Beyond this a CPU gains nothing from a larger micro-batch, and loses time on fresh pages."""


class Footprint(NamedTuple):
    """In bytes."""

    weights: int
    """With their gradients, Adam's moments, the bfloat16 copy and the copies made for saving."""
    step: int
    """What is kept of each step or pair of a batch."""
    image: int
    """The activations of one image, or of one pair."""

    def total(self, batch: int, micro_batch_size: int) -> int:
        return OVERHEAD + self.weights + batch * self.step + micro_batch_size * self.image


def cgroup_limits(membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> list[int]:
    """The memory limits of this process's control groups and their parents, in version 1 or 2."""
    files = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            if not controllers:
                files.append(root / folder / "memory.max")
            elif "memory" in controllers.split(","):
                files.append(root / "memory" / folder / "memory.limit_in_bytes")
    values = [file.read_text().strip() for file in files if file.exists()]
    return [int(value) for value in values if value != "max"]


def memory_limit(device: torch.device) -> int:
    """This process's share of all memory, free or not: a choice made from what is free would change a seeded run."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory // sharing(device)
    return min([psutil.virtual_memory().total, *cgroup_limits()]) // sharing(device)


def weight_bytes(module: nn.Module) -> int:
    return int(sum(parameter.nbytes * (6 if parameter.requires_grad else 3.5) for parameter in module.parameters()))


def activation_bytes(forward: Callable[[int], object]) -> int:
    """What autograd saves when `forward` runs on two samples, less what it saves for one."""

    def saved_bytes(count: int) -> int:
        saved: dict[int, torch.UntypedStorage] = {}

        def note(tensor: Tensor) -> None:
            saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()

        with torch.autograd.graph.saved_tensors_hooks(note, lambda _: torch.empty(0)):
            forward(count)
        return sum(storage.nbytes() for storage in saved.values())

    return max(1, int(SLACK * (saved_bytes(2) - saved_bytes(1))))


def policy_footprint(policy: GRUPolicy, observation: Mapping[str, Tensor]) -> Footprint:
    """From a batch of one observation."""
    extractor = policy.features_extractor
    own, goal_images = extractor.prepare(observation)
    with torch.no_grad(), policy.autocast():
        goals = extractor.encode_goal(goal_images)
        cached, _ = extractor.follow(
            extractor.frozen(own, goals), torch.zeros(1, extractor.track_size, device=policy.device)
        )

    def forward(count: int) -> None:
        inputs = {key: torch.cat([value] * count) for key, value in cached.items()}
        with policy.autocast():
            extractor.trained(inputs, torch.cat([goals] * count).requires_grad_(extractor.trains_goal))

    step = sum(value.nbytes for value in cached.values()) + 16 * policy.gru.hidden_size
    step += goal_images.nbytes if extractor.trains_goal else 0
    return Footprint(weight_bytes(policy), step, activation_bytes(forward))


def require_memory(need: int, limit: int) -> None:
    if need > limit:
        raise ImageNavError(
            f"This recipe needs at least {need / GB:.1f} GB of memory, and there are {limit / GB:.1f}. Choose a smaller"
            " size, or lower n_envs, n_steps or batch_size in the recipe."
        )


def choose_micro_batch(
    footprint: Footprint, batch: int, least: int, most: int, limit: int, device: torch.device
) -> int:
    """Up to `most` images, in at most half of the memory that is left. A CPU takes few, but `least` if they fit."""
    require_memory(footprint.total(batch, 1), limit)
    room = (limit - footprint.total(batch, 0)) // 2
    if device.type == "cpu":
        room = min(room, CPU_MOST)
        most = min(most, max(least, 32, CPU_BEST // footprint.image))
    return max(1, min(most, room // footprint.image))
