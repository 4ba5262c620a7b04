"""Cross-view completion (Weinzaepfel et al., 2022): restore a view's masked patches with the help of another view."""

import numpy as np
import torch
from torch import Tensor, nn

from agents.debit import pictures
from agents.debit.pairs import PairObjective, PairSource, as_batch
from agents.debit.sizes import GRID, PATCH
from agents.debit.vit import BinocularViT
from agents.layers.images import standardise, unstandardise
from agents.layers.linear import Linear
from agents.layers.objective import Batch
from agents.layers.transformer import initialise_linear_layers
from imagenav_gym.datasets.pair_labels import VISIBLE
from imagenav_gym.datasets.pairs import PairSampler
from imagenav_gym.errors import ImageNavError


def pixel_patches(images: Tensor) -> Tensor:
    """(batch, 49, 768): each patch's values by row, column and channel, the order of CroCo's prediction head."""
    return images.reshape(-1, 3, GRID, PATCH, GRID, PATCH).permute(0, 2, 4, 3, 5, 1).flatten(3).flatten(1, 2)


def _images(patches: Tensor) -> Tensor:
    return patches.view(-1, GRID, GRID, PATCH, PATCH, 3).permute(0, 5, 1, 3, 2, 4).flatten(4).flatten(2, 3)


def _targets(images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each patch normalised by itself, and the mean and deviation that were taken out."""
    patches = pixel_patches(standardise(images))
    variance, mean = torch.var_mean(patches, 2, keepdim=True)
    deviation = (variance + 1e-6).sqrt()
    return (patches - mean) / deviation, mean, deviation


class CompletionHeads(nn.Module):
    """Named and shaped as in `CroCo.pth`."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mask_token = nn.Parameter(0.02 * torch.randn(1, 1, width))
        self.prediction_head = Linear(width, 3 * PATCH**2)
        initialise_linear_layers(self)


class CrossViewCompletion(PairObjective):
    """The goal is masked and the own view is whole. Only pairs above the visibility threshold are used."""

    network: BinocularViT
    heads: CompletionHeads

    def __init__(
        self, binocular: nn.Module, train_pairs: PairSource, val_pairs: PairSampler, mask_ratio: float = 0.9
    ) -> None:
        if not isinstance(binocular, BinocularViT):
            raise ImageNavError("Cross-view completion needs the size t, s, b or l. Leave this stage out for nano.")
        self.kept = GRID**2 - int(mask_ratio * GRID**2)
        if not 0 < self.kept < GRID**2:
            raise ImageNavError(f"`mask_ratio` must hide some patches but not all, as 0.9 does. It is {mask_ratio}.")
        super().__init__(binocular, CompletionHeads(binocular.output_width), train_pairs, val_pairs)
        self._generator = torch.Generator().manual_seed(train_pairs.seed)

    def batch(self, size: int) -> Batch:
        return self._masked(as_batch(self.train_pairs.draw(size, visible_share=1)), self._generator)

    def complete(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Every patch of the masked view, normalised, and which of them were hidden."""
        network, (whole, masked), kept = self.network, batch["images"].unbind(1), batch["kept"]
        rows = torch.arange(len(kept), device=kept.device)[:, None]
        shown = network.encode_patches(network.embed(masked)[rows, kept])
        tokens = self.heads.mask_token.repeat(len(kept), GRID**2, 1).index_put((rows, kept), shown.float())
        decoded = network.decode(tokens + network.decoder_positions, network.encode(whole))
        hidden = kept.new_ones(len(kept), GRID**2, dtype=torch.bool).scatter(1, kept, False)
        return self.heads.prediction_head(decoded).float(), hidden

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        predicted, hidden = self.complete(batch)
        errors = (predicted - _targets(batch["images"][:, 1])[0]).square().mean(2)
        return {"loss": (errors * hidden).sum(1) / hidden.sum(1)}

    def scores(self, batch: Batch) -> dict[str, Tensor]:
        visible = batch["visibility"] > VISIBLE
        if not visible.any():
            return {"loss": batch["visibility"][visible]}
        return self(self._masked({"images": batch["images"][visible]}, torch.Generator().manual_seed(0)))

    @torch.no_grad()
    def pictures(self) -> dict[str, np.ndarray]:
        pairs = pictures.examples(self.val_pairs)
        batch = self._masked(as_batch(pairs, self.device), torch.Generator().manual_seed(0))
        whole, masked = batch["images"].unbind(1)
        predicted, hidden = self.complete(batch)
        true, mean, deviation = _targets(masked)
        # The network predicts normalised patches, so their mean and contrast are borrowed from the truth.
        restored = unstandardise(_images(torch.where(hidden[..., None], predicted, true) * deviation + mean))
        shown = _images(pixel_patches(masked).masked_fill(hidden[..., None], 128))
        rows = {"other view": whole, "masked": shown, "restored": restored, "true": masked}
        attention = self.network.last_attention(self.network.encode(whole), self.network.encode(masked))
        return {
            "reconstructions": pictures.sheet({name: row.movedim(1, 3).cpu().numpy() for name, row in rows.items()}),
            "correspondences": pictures.correspondences(pairs, attention.float().cpu().numpy()),
        }

    def _masked(self, batch: Batch, generator: torch.Generator) -> Batch:
        images = batch["images"]
        order = torch.rand(len(images), GRID**2, generator=generator).argsort(1)
        return {"images": images, "kept": order[:, : self.kept].to(images.device)}
