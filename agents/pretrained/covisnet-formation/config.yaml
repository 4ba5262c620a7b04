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
    policy_reads: pose
  hidden_size: 128
  reads: tokens
  seeks: view
  adapters: false
  freeze: true
env: Formation-Houses-v0
env_kwargs:
  protocol: formation
  teams_per_scene: 4
precision: auto
stages:
  croco: null
  rpev: null
  pose: null
  dagger: null
  practice:
    time_share: 1.0
    micro_batch_size: null
    n_timesteps: 460800
    n_envs: 256
    n_steps: 16
    n_minibatches: 8
    n_epochs: 4
    learning_rate: 0.002
    linear_decay: true
    gamma: 0.85
    gae_lambda: 0.6
    vf_coef: 0.25
    max_grad_norm: 0.5
    imagined: true
    exploration: 0.0
    clip_range: 0.2
    ent_coef: 0.01
    normalize_advantage: true
  ppo:
    time_share: 2.0
    micro_batch_size: null
    n_timesteps: 4800
    n_envs: 16
    n_steps: 50
    n_minibatches: 2
    n_epochs: 4
    learning_rate: 0.0001
    linear_decay: true
    gamma: 0.85
    gae_lambda: 0.6
    vf_coef: 0.25
    max_grad_norm: 0.5
    imagined: false
    exploration: 0.0
    clip_range: 0.2
    ent_coef: 0.01
    normalize_advantage: true
continues: covisnet-nano
seed: 0
time: null
steps: null
skip: []
only: []
pretrained: covisnet-nano
encoder_only: false
save_every: 300.0
