"""Pairs from a mixture and from workers, and ranks that share a GPU."""

import functools
import multiprocessing
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from agents.training import pair_sources, ranks
from agents.training.pair_sources import Mixture, Workers, choose_workers
from imagenav_gym.datasets.pair_labels import Pairs
from imagenav_gym.datasets.pairs import PairSampler
from imagenav_gym.datasets.sources import HouseSeed
from imagenav_gym.protocols import Protocol

GPU = torch.device("cuda")


def constant_pairs(value):
    return SimpleNamespace(seed=0, draw=lambda count, _: Pairs(*[np.full(count, value)] * len(Pairs._fields)))


def test_a_mixture_has_its_shares_even_in_batches_of_one():
    mixture = Mixture(constant_pairs(0), constant_pairs(1), 0.3)
    assert mixture.draw(2000).distance.mean() == pytest.approx(0.3, abs=0.03)
    assert np.mean([mixture.draw(1).distance for _ in range(500)]) == pytest.approx(0.3, abs=0.06)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_workers_differ_from_each_other_repeat_with_the_seed_and_end():
    make, before, runs = (
        functools.partial(PairSampler, [[HouseSeed(7)]], Protocol()),
        multiprocessing.active_children(),
        [],
    )
    for _ in range(2):
        workers = Workers(make, 5, 2, torch.device("cpu"))
        runs.append(torch.stack([workers.draw(4).distance for _ in range(2)]))
        workers.close()
    assert torch.equal(*runs) and not torch.equal(*runs[0])
    assert multiprocessing.active_children() == before


@pytest.mark.parametrize(
    ("cores", "local_ranks", "shared_bytes", "expected"),
    [(16, 1, 64e9, 15), (16, 4, 64e9, 3), (128, 1, 64e9, 16), (16, 1, 64e6, 0), (2, 4, 64e9, 0)],
)
def test_workers_take_the_spare_cores_and_fit_in_shared_memory(
    monkeypatch, tmp_path, cores, local_ranks, shared_bytes, expected
):
    monkeypatch.setenv("IMAGENAV_THREADS", str(cores))
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(local_ranks))
    monkeypatch.setattr(pair_sources, "SHARED_MEMORY", tmp_path)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(total=int(shared_bytes)))
    assert choose_workers(GPU, 256) == expected
    assert choose_workers(torch.device("cpu"), 256) == 0


def test_ranks_beyond_the_gpus_share_them(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    for local_ranks, each in (1, 1), (2, 1), (3, 2), (8, 4):
        monkeypatch.setenv("LOCAL_WORLD_SIZE", str(local_ranks))
        assert ranks.sharing(GPU) == each
