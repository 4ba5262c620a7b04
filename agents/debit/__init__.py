"""DEBiT, the dual-encoder binocular transformer (Bono et al., ICLR 2024)."""
