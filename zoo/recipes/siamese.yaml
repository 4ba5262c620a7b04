# The Siamese half-width ResNet-18 of the DEBiT paper's Table 2, with DEBiT's PPO settings.
extends: debit-l
agent:
  model: siamese
stages:
  croco: null
  rpev: null
  ppo:
    n_timesteps: 180_000_000
