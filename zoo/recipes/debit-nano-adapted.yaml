# Nano as the paper uses its encoder: the policy reads tokens, and adapters are trained.
extends: debit-nano
agent:
  reads: tokens
  hidden_size: 256
  adapters: true

stages:
  dagger:
    time_share: 12
    imagined: false
    exploration: 0
    gamma: 0.99
    n_timesteps: 1_000_000
    n_envs: 16
    learning_rate: 5e-4
  practice: null
  ppo: {time_share: 6, stop_fine: 1.5, gamma: 0.99, n_envs: 16, n_steps: 32, n_minibatches: 2, learning_rate: 2.5e-4}
