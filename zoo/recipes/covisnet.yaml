# CoViS-Net of Blumenkamp et al. (CoRL 2024), with the message that its robots send.
agent:
  model: covisnet
  covisnet:
    tokens: 128  # S
    features: 24  # F
    map_poses: predicted  # or none, truth
    backbone:
      name: facebook/dinov2-small  # or a folder
      resolution: 224
      layers: [12]
  hidden_size: 128  # of a policy, if a later run trains one

env: RelativeLocalization-Houses-v0
env_kwargs:
  protocol: covisnet
precision: auto

stages:
  pose:
    n_groups: 10_000_000  # our choice, as are the batch, the epochs and the gradient norm
    n_epochs: 4  # batches that each group serves
    batch_size: 32
    optimizer: adamw
    learning_rate: 1e-3
    weight_decay: 0.0025
    warmup: 0.3  # one cycle
    decay: cosine
    max_grad_norm: 1.0
    pairs_per_group: null  # all
    edge_dropout: 0.3
    val_groups: 256
