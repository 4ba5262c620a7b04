# Sized for two CPU cores. Neither the network nor these settings are the paper's.
extends: debit-l
agent:
  size: nano
  reads: senses
  hidden_size: 128

stages:
  croco: null

  rpev:
    time_share: 12
    n_pairs: 2_000_000
    batch_size: 32
    optimizer: muon
    learning_rate: 3e-3
    weight_decay: 0.01
    warmup: 0.02
    decay: linear
    max_grad_norm: 1.0
    dense: true
    lookalikes: 2

  dagger:
    time_share: 0.3
    teacher: oracle
    imagined: true
    exploration: 0.03
    stop_fine: 3
    gamma: 0.995
    n_timesteps: 163_840
    n_envs: 128
    n_minibatches: 8
    learning_rate: 2e-3

  practice:
    time_share: 4
    imagined: true
    exploration: 0.03
    stop_fine: 3
    n_timesteps: 50_000_000
    n_envs: 128
    n_steps: 64
    n_minibatches: 8
    n_epochs: 3
    learning_rate: 8e-4
    clip_range: 0.2
    linear_decay: true
    gamma: 0.995
    gae_lambda: 0.95
    ent_coef: 0.01
    vf_coef: 0.5
    max_grad_norm: 0.5
    normalize_advantage: true

  ppo:
    time_share: 2.5
    exploration: 0.03
    stop_fine: 3
    gamma: 0.995
    n_timesteps: 10_000_000
    n_envs: 64
    n_steps: 64
    n_minibatches: 4
    n_epochs: 2
    learning_rate: 1.5e-4
    ent_coef: 0.005
    vf_coef: 0.5
    normalize_advantage: true
