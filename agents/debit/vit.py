"""The paper's binocular encoder, which has CroCo's shape: encode each view, then decode one against the other."""

from torch import Tensor, nn

from agents.debit.sizes import GRID, PATCH, ViTShape
from agents.layers.images import standardise
from agents.layers.linear import Linear
from agents.layers.transformer import (
    CrossAttention,
    DecoderBlock,
    EncoderBlock,
    initialise_linear_layers,
    layer_norm,
    sincos_positions,
)


def patches(images: Tensor) -> Tensor:
    """(batch, 49, 768): each patch's values by channel, row and column, as in a convolution's flattened kernel."""
    return images.view(-1, 3, GRID, PATCH, GRID, PATCH).permute(0, 2, 4, 1, 3, 5).reshape(len(images), GRID**2, -1)


class BinocularViT(nn.Module):
    encoder_positions: Tensor
    decoder_positions: Tensor

    def __init__(self, shape: ViTShape) -> None:
        super().__init__()
        encoder, decoder = shape.encoder, shape.decoder
        self.output_width = decoder.width
        self.patch_embedding = Linear(3 * PATCH**2, encoder.width)
        self.register_buffer("encoder_positions", sincos_positions(GRID, encoder.width))
        self.encoder = nn.Sequential(*(EncoderBlock(encoder.width, encoder.heads) for _ in range(encoder.depth)))
        self.encoder_norm = layer_norm(encoder.width)
        self.decoder_embedding = Linear(encoder.width, decoder.width)
        self.register_buffer("decoder_positions", sincos_positions(GRID, decoder.width))
        self.decoder = nn.ModuleList(DecoderBlock(decoder.width, decoder.heads) for _ in range(decoder.depth))
        self.decoder_norm = layer_norm(decoder.width)
        initialise_linear_layers(self)

    def encode(self, images: Tensor) -> Tensor:
        """One view's tokens, ready for the decoder, from uint8 images (batch, 3, 112, 112)."""
        return self.encode_patches(self.embed(images)) + self.decoder_positions

    def embed(self, images: Tensor) -> Tensor:
        return self.patch_embedding(patches(standardise(images))) + self.encoder_positions

    def encode_patches(self, tokens: Tensor) -> Tensor:
        """Any choice of embedded patches, at the decoder's width but without its positions."""
        return self.decoder_embedding(self.encoder_norm(self.encoder(tokens)))

    def decode(self, tokens: Tensor, goals: Tensor) -> Tensor:
        """The own view's tokens (batch, 49, output_width), after attending to the goal's."""
        for block in self.decoder:
            tokens = block(tokens, goals)
        return self.decoder_norm(tokens)

    def last_attention(self, tokens: Tensor, goals: Tensor) -> Tensor:
        """(batch, 49, 49): how each own token attends to the goal's in the last block, averaged over the heads."""
        attention, inputs = self.decoder[-1].get_submodule("cross_attention"), []
        assert isinstance(attention, CrossAttention)
        with attention.register_forward_pre_hook(lambda _, arguments: inputs.extend(arguments)):
            self.decode(tokens, goals)
        return attention.weights(*inputs).mean(1)
