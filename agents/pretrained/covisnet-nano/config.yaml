agent:
  model: covisnet
  size: t
  covisnet:
    type: covisnet
    tokens: 49
    features: 60
    map_poses: predicted
    backbone:
      name: facebook/dinov2-small
      width: 384
      resolution: 98
      layers:
      - 2
      - 5
      - 8
    layers:
      type: matcher
      width: 128
      heads: 4
      descriptor: 64
      hfov: 120.0
      senses: false
  hidden_size: 128
  reads: tokens
  adapters: false
  freeze: true
env: RelativeLocalization-Houses-v0
env_kwargs:
  protocol: covisnet-level
precision: auto
stages:
  croco: null
  rpev: null
  pose:
    time_share: 1.0
    micro_batch_size: null
    n_groups: 36000
    batch_size: 8
    optimizer: muon
    learning_rate: 0.003
    weight_decay: 0.01
    warmup: 0.01
    decay: linear
    max_grad_norm: 1.0
    val_groups: 200
    scene_sets: []
    scene_weights: null
    n_epochs: 5
    pairs_per_group: 5
    edge_dropout: 0.3
  dagger: null
  practice: null
  ppo: null
continues: null
seed: 0
time: 2100.0
steps: null
skip: []
only: []
pretrained: null
encoder_only: false
save_every: 900.0
