# As debit-nano-formation, on the binocular encoder of DEBiT-L.
extends: debit-nano-formation
continues: debit-l
agent:
  size: l
  hidden_size: 512
stages:
  ppo:
    n_timesteps: 10_000_000
    n_envs: 16
    n_steps: 128
    n_minibatches: 4
    n_epochs: 4
    learning_rate: 1e-4
