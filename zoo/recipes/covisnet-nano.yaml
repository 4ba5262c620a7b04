# Sized for one CPU core, and for level cameras. Neither the network nor these settings are the paper's.
extends: covisnet
agent:
  covisnet:
    tokens: 49
    features: 60
    backbone:
      resolution: 98
      layers: [2, 5, 8]
    layers:
      type: matcher
      hfov: 120

env_kwargs:
  protocol: covisnet-level

stages:
  pose:
    n_groups: 36_000
    n_epochs: 5
    batch_size: 8
    optimizer: muon
    learning_rate: 3e-3
    weight_decay: 0.01
    warmup: 0.01
    decay: linear
    pairs_per_group: 5
    val_groups: 200
