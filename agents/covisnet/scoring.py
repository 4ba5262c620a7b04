"""A network's measures on held-out groups, in which every robot hears every other."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from scipy.stats import chi2
from torch import Tensor

from agents.covisnet.network import CoViSNet
from agents.covisnet.poses import Poses
from agents.layers.objective import Batch
from imagenav_gym.teams.poses import rotation_angle

Scores = dict[str, np.ndarray]
MAPS = ("dice_alone", "dice", "dice_true_poses")
TILE = 120


def score(network: CoViSNet, batch: Batch) -> Scores:
    """The errors of every ordered pair, and each robot's true and predicted maps."""
    count, robots = batch["maps"].shape[:2]
    messages = network.messages(batch["features"].flatten(0, 1))
    group, first, second = torch.ones(count, robots, robots, device=messages.device).triu(1).nonzero().T
    group, own, peer = edges = group.repeat(2), torch.cat([first, second]), torch.cat([second, first])
    receivers, peers = group * robots + own, messages[group * robots + peer]
    truth = Poses.exact(batch["positions"][edges], batch["rotations"][edges])
    poses = network.relate_both_ways(*messages[receivers].chunk(2))

    def maps(told: Poses, rows: slice = slice(None)) -> Tensor:
        return network.maps(messages, peers[rows], told.rows(rows), receivers[rows]) > 0

    errors = poses.position - truth.position
    scores = {
        "visible": batch["visible"][edges],
        "metres": errors.norm(dim=1),
        "constant_metres": truth.position.norm(dim=1),
        "deviations": (errors.square() / poses.position_variance).sum(1),
        "maps": batch["maps"].flatten(0, 1),
    } | dict(zip(MAPS, (maps(poses, slice(0)), maps(poses), maps(truth)), strict=True))
    return {name: values.cpu().numpy() for name, values in scores.items()} | {
        "degrees": np.degrees(rotation_angle(poses.rotation.cpu(), truth.rotation.cpu()))
    }


def summarise(chunks: Sequence[Scores]) -> dict[str, float]:
    """The constant guess is the own pose. The mean map is that of these groups, cut at 0.5."""
    scores = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    truth, visible = scores["maps"], scores["visible"]
    measures = {
        f"{kind}median_{unit}": np.median(scores[unit][rows])
        for kind, rows in {"": visible | True, "visible_": visible, "invisible_": ~visible}.items()
        for unit in ("metres", "degrees")
        if rows.any()
    }
    measures["constant_median_metres"] = np.median(scores["constant_metres"])
    measures["inside_90"] = (scores["deviations"] <= chi2.ppf(0.9, 3)).mean()
    for name, maps in ({name: scores[name] for name in MAPS} | {"dice_mean_map": truth.mean(0)[None] > 0.5}).items():
        measures[name] = (2 * (maps & truth).sum((1, 2)) / np.maximum(maps.sum((1, 2)) + truth.sum((1, 2)), 1)).mean()
    return {name: float(value) for name, value in measures.items()}


def map_picture(images: np.ndarray, scores: Scores) -> np.ndarray:
    """A column for each robot: its view, its true map, and its map alone, with neighbours, and with true poses."""
    rows = [images, *(scores[name].astype(np.uint8) * 160 + 48 for name in ("maps", *MAPS))]
    tiles = np.array([[Image.fromarray(tile).convert("RGB").resize((TILE, TILE)) for tile in row] for row in rows])
    return np.vstack([np.hstack(row) for row in np.pad(tiles, ((0, 0), (0, 0), (2, 2), (2, 2), (0, 0)))])
