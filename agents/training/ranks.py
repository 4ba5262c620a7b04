"""The processes that train together. Every rank must make the same calls in the same order."""

import contextlib
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, distributed, nn

Value = TypeVar("Value")
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Ranks:
    """By default a process that trains alone, for which every method changes nothing."""

    rank: int = 0
    size: int = 1
    device: torch.device = CPU

    @property
    def leads(self) -> bool:
        """Rank 0 alone prints and writes."""
        return self.rank == 0

    def leaders(self, value: Value) -> Value:
        """Rank 0's value."""
        box = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box, 0)
        return box[0]

    def most(self, *values: float) -> list[float]:
        """The largest of each value on any rank."""
        if self.size == 1:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float64, device=self.device)
        distributed.all_reduce(tensor, distributed.ReduceOp.MAX)
        return tensor.tolist()

    def any(self, flag: bool) -> bool:
        return bool(self.most(flag)[0])

    def average(self, tensors: Iterable[Tensor]) -> None:
        """Replace tensors of one type by their means over the ranks, in one message."""
        if self.size > 1:
            tensors = list(tensors)
            joined = torch.cat([tensor.flatten() for tensor in tensors]).to(self.device)
            distributed.all_reduce(joined)
            for tensor, mean in zip(tensors, joined.div_(self.size).split([t.numel() for t in tensors]), strict=True):
                tensor.copy_(mean.view(tensor.shape))

    def means(self, measures: Mapping[str, float]) -> dict[str, float]:
        values = torch.tensor(list(measures.values()), dtype=torch.float64)
        self.average([values])
        return dict(zip(measures, values.tolist(), strict=True))

    def share(self, module: nn.Module) -> None:
        """Give every rank the weights of rank 0."""
        if self.size > 1:
            for tensor in module.state_dict().values():
                distributed.broadcast(tensor, 0)


ALONE = Ranks()


def local_size() -> int:
    """The number of ranks on this machine."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", "1"))


def sharing(device: torch.device) -> int:
    """The most ranks that one such device has."""
    return math.ceil(local_size() / torch.cuda.device_count()) if device.type == "cuda" else local_size()


@contextlib.contextmanager
def join_ranks(device: torch.device) -> Iterator[Ranks]:
    """Meet the other processes if torchrun started this one. They take the GPUs in turn."""
    if not distributed.is_torchelastic_launched():
        yield Ranks(device=device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", distributed.get_node_local_rank() % torch.cuda.device_count())
        torch.cuda.set_device(device)
    # NCCL refuses two processes on one GPU.
    distributed.init_process_group("nccl" if device.type == "cuda" and sharing(device) == 1 else "gloo")
    try:
        yield Ranks(distributed.get_rank(), distributed.get_world_size(), device)
    finally:
        distributed.destroy_process_group()
