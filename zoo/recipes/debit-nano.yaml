# Sized for two CPU cores. Neither the network nor these settings are the paper's.
extends: debit-l
agent:
  size: nano
  hidden_size: 256

stages:
  croco: null

  rpev:
    time_share: 2
    n_pairs: 2_000_000
    batch_size: 32
    optimizer: muon
    learning_rate: 3e-3
    weight_decay: 0.01
    warmup: 0.02
    decay: linear
    max_grad_norm: 1.0
    dense: true

  dagger:
    time_share: 2
    teacher: oracle
    n_timesteps: 1_000_000

  ppo:
    time_share: 1
    n_timesteps: 2_000_000
    n_steps: 32
    n_minibatches: 2
    n_epochs: 2
    learning_rate: 2.5e-4
