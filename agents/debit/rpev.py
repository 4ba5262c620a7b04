"""Relative pose estimation with visibility, the second pre-training task of the DEBiT paper."""

import numpy as np
import torch
from torch import Tensor, nn

from agents.debit import pictures
from agents.debit.matcher import BinocularMatcher
from agents.debit.pairs import PairObjective, PairSource, as_batch
from agents.debit.pose_heads import MatcherHeads, Prediction, ViTHeads
from agents.debit.sizes import RESOLUTION
from agents.debit.vit import BinocularViT
from agents.layers.images import square_images
from agents.layers.objective import Batch
from imagenav_gym.datasets.pair_labels import VISIBLE
from imagenav_gym.datasets.pairs import PairSampler
from imagenav_gym.errors import ImageNavError

PAPER_WEIGHTS = {"visibility": 1.0, "translation": 1.0, "rotation": 1.0}
DENSE_WEIGHTS = {
    "visibility": 2.0,
    "translation": 0.1,
    "rotation": 0.05,
    "depth": 2.0,
    "normals": 2.0,
    "matches": 2.0,
    "covisibility": 2.0,
    "walls": 1.0,
    "lens": 4.0,
    "points": 0.3,
    "level_pose": 0.3,
    "ranges": 1.5,
    "trust": 1.0,
    "subject": 1.0,
}


def nearest_rotation(matrices: Tensor) -> Tensor:
    """The projection of (N, 3, 3) onto SO(3)."""
    with torch.autocast(matrices.device.type, enabled=False):
        left, _, right = torch.linalg.svd(matrices.nan_to_num())
        left[..., 2] *= torch.linalg.det(left @ right).sign()[:, None]
        return left @ right


def pose_errors(prediction: Prediction, batch: Batch) -> tuple[Tensor, Tensor]:
    """In metres and in degrees."""
    trace = (prediction.rotation * batch["rotation"]).sum((1, 2))
    return (prediction.translation - batch["translation"]).norm(dim=1), ((trace - 1) / 2).clamp(-1, 1).acos().rad2deg()


class RelativePose(PairObjective):
    """L1 on visibility, and on translation and rotation where visibility is above the threshold.

    :param dense: whether to supervise each patch's geometry too; by default only nano's is
    :param visible_share: of the training pairs; by default they are taken as they come
    """

    heads: ViTHeads | MatcherHeads

    def __init__(
        self,
        binocular: nn.Module,
        train_pairs: PairSource,
        val_pairs: PairSampler,
        dense: bool | None = None,
        visible_share: float | None = None,
    ) -> None:
        if not isinstance(binocular, BinocularViT | BinocularMatcher):
            raise ImageNavError(f"RPEV trains a DEBiT's binocular encoder, not a {type(binocular).__name__}.")
        dense = isinstance(binocular, BinocularMatcher) if dense is None else dense
        heads = ViTHeads(binocular.output_width, dense) if isinstance(binocular, BinocularViT) else MatcherHeads()
        super().__init__(binocular, heads, train_pairs, val_pairs)
        self.dense = dense
        self.visible_share = visible_share

    def batch(self, size: int) -> Batch:
        return as_batch(self.train_pairs.draw(size, self.visible_share))

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        prediction, terms = self.heads(self.network, batch["images"], batch if self.dense else None)
        visible = batch["visibility"] > VISIBLE
        terms |= {
            "visibility": (prediction.visibility - batch["visibility"]).abs(),
            "translation": (prediction.translation - batch["translation"]).abs().sum(1) * visible,
            "rotation": (prediction.rotation - batch["rotation"]).abs().sum((1, 2)) * visible,
        }
        weights = DENSE_WEIGHTS if self.dense else PAPER_WEIGHTS
        return terms | {"loss": sum(weights[name] * term for name, term in terms.items())}

    @torch.no_grad()
    def predict(self, images: Tensor | np.ndarray, goals: Tensor | np.ndarray) -> Prediction:
        """From two batches of uint8 RGB images of any resolution."""
        own, goal = (square_images(torch.as_tensor(x, device=self.device), RESOLUTION) for x in (images, goals))
        if len(own) != len(goal):
            raise ImageNavError(f"Give one goal for each image, not {len(goal)} for {len(own)}.")
        (translation, rotation, visibility), _ = self.heads(self.network, torch.stack([own, goal], 1), None)
        return Prediction(translation, nearest_rotation(rotation), visibility.clamp(0, 1))

    def scores(self, batch: Batch) -> dict[str, Tensor]:
        prediction, visible = self.predict(*batch["images"].unbind(1)), batch["visibility"] > VISIBLE
        metres, degrees = (error[visible] for error in pose_errors(prediction, batch))
        found = prediction.visibility > VISIBLE
        objects = self.heads.subject_scores(self.network, batch) if isinstance(self.heads, MatcherHeads) else {}  # type: ignore[arg-type]
        return objects | {
            "within_1m_10deg": (metres <= 1) & (degrees <= 10),
            "within_2m_20deg": (metres <= 2) & (degrees <= 20),
            "visibility_within_5pct": (prediction.visibility - batch["visibility"]).abs() <= 0.05,
            "median_metres": metres,
            "median_degrees": degrees,
            "visible_recall": found[visible],
            "visible_precision": visible[found],
            "visible_share": visible,
        }

    @torch.no_grad()
    def pictures(self) -> dict[str, np.ndarray]:
        walk, pairs = pictures.example_walk(self.val_pairs), pictures.examples(self.val_pairs)
        prediction = self.predict(walk.images[:, 0], walk.images[:, 1])
        strengths = self.heads.correspondences(self.network, as_batch(pairs, self.device)["images"])  # type: ignore[arg-type]
        return {
            "episode": pictures.episode(walk, *(values.cpu().numpy() for values in prediction)),
            "correspondences": pictures.correspondences(pairs, strengths.float().cpu().numpy()),
        }
