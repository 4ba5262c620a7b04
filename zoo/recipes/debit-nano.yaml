# Sized for two CPU cores. Neither the network nor these settings are the paper's.
extends: debit-l
agent:
  size: nano
  hidden_size: 256

stages:
  ppo:
    n_timesteps: 2_000_000
    n_steps: 32
    n_minibatches: 2
    n_epochs: 2
    learning_rate: 2.5e-4
