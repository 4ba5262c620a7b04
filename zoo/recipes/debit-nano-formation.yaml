# Recurrent PPO for the followers of a formation, with the leader's view as the goal. The paper has no such agent.
extends: covisnet-formation
continues: debit-nano
encoder_only: true
agent:
  model: debit
  size: nano
  covisnet: null
stages:
  practice: null
  ppo:
    n_timesteps: 200_000
    n_steps: 32
    n_minibatches: 4
    learning_rate: 1e-3
