"""CoViS-Net's supervised task: the relative poses and the maps of a group of cameras."""

import functools

import numpy as np
import torch
from torch import Tensor, nn

from agents.covisnet import dense, losses
from agents.covisnet.nano import NanoCoViSNet
from agents.covisnet.network import CoViSNet
from agents.covisnet.poses import Poses
from agents.covisnet.samples import Pool, as_batch
from agents.covisnet.scoring import map_picture, score, summarise
from agents.debit.dense import both_views
from agents.layers.devices import Precision, autocast
from agents.layers.objective import Batch, Objective
from imagenav_gym.datasets.groups import Groups, GroupSampler

PAPER_WEIGHTS = {"position": 1.0, "rotation": 1.0}
SCORED_AT_ONCE = 4


class PoseAndMap(Objective):
    """A sample is a group. Its loss is the mean over its pairs, taken both ways, plus the mean over its maps.

    :param epochs: how many batches each group serves
    :param pairs: how many of a group's pairs a batch takes, at random; by default all
    :param edge_dropout: the share of those, each way, that the maps do without
    """

    network: CoViSNet

    def __init__(
        self,
        network: CoViSNet,
        train_groups: GroupSampler,
        val_groups: GroupSampler,
        precision: Precision = "float32",
        epochs: int = 1,
        pairs: int | None = None,
        edge_dropout: float = 0.3,
    ) -> None:
        super().__init__(network, nn.Identity())
        self.val_groups, self.precision, self.pairs, self.edge_dropout = val_groups, precision, pairs, edge_dropout
        self._pool = Pool(lambda count: self._as_batch(train_groups.draw(count)), epochs)
        self._held_out = functools.lru_cache(1)(self._draw_held_out)

    def batch(self, size: int) -> Batch:
        """It stays on the network's device. `pairs` is (size, pairs, 2), and `heard` says which reach the maps."""
        batch = self._pool.draw(size)
        every = torch.combinations(torch.arange(batch["maps"].shape[1]))
        pairs = every[torch.rand(size, len(every)).argsort(1)[:, : self.pairs]]
        return batch | {"pairs": pairs, "heard": torch.rand(pairs.shape) >= self.edge_dropout}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        network, (count, robots) = self.network, batch["maps"].shape[:2]
        messages = network.messages(batch["features"].flatten(0, 1))
        own, peer = (ends.permute(2, 0, 1).flatten() for ends in (batch["pairs"], batch["pairs"].flip(2)))
        group = torch.arange(count, device=own.device).repeat_interleave(batch["pairs"].shape[1]).repeat(2)
        edges, receivers, senders = (group, own, peer), group * robots + own, group * robots + peer
        truth = Poses.exact(batch["positions"][edges], batch["rotations"][edges])

        if isinstance(network, NanoCoViSNet):
            views = network.view(messages[receivers])
            matched = network.match(views)
            terms, weights = dense.dense_terms(matched, views, batch, edges), dense.WEIGHTS
            # The likelihoods teach only its variances: they would drown the pose in the errors of hopeless pairs.
            poses = matched.poses
            poses = poses._replace(position=poses.position.detach(), rotation=poses.rotation.detach())
        else:
            terms, weights, poses = {}, PAPER_WEIGHTS, network.relate_both_ways(*messages[receivers].chunk(2))
        terms["position"] = both_views(losses.position_loss(poses.position, poses.position_variance, truth.position))
        terms["rotation"] = both_views(losses.rotation_loss(poses.rotation, poses.rotation_variance, truth.rotation))
        terms = {name: term.view(count, -1).mean(1) for name, term in terms.items()}

        heard = batch["heard"].permute(2, 0, 1).flatten()
        told = (truth if network.shape.map_poses == "truth" else poses).rows(heard)
        logits = network.maps(messages, messages[senders[heard]], told, receivers[heard])
        maps = losses.map_loss(logits, batch["maps"].flatten(0, 1)).view(count, -1).mean(1)
        loss = sum(weights[name] * term for name, term in terms.items()) + losses.MAP_WEIGHT * maps
        return terms | {"map": maps, "loss": loss}

    @torch.no_grad()
    def validate(self, count: int) -> dict[str, float]:
        return summarise([score(self.network, batch) for batch in self._held_out(count)])

    @torch.no_grad()
    def pictures(self) -> dict[str, np.ndarray]:
        (groups,) = self.val_groups.fixed(1)
        return {"maps": map_picture(groups.images[0], score(self.network, self._as_batch(groups)))}

    def _draw_held_out(self, count: int) -> list[Batch]:
        groups = [group._replace(depth=group.depth[:, :0]) for group in self.val_groups.fixed(count)]
        starts = range(0, count, SCORED_AT_ONCE)
        return [self._as_batch(Groups.join(groups[start : start + SCORED_AT_ONCE])) for start in starts]

    def _as_batch(self, groups: Groups) -> Batch:
        device = next(self.parameters()).device
        with autocast(self.precision, device):
            return as_batch(groups, self.network.shape.backbone, device)
