# Recurrent PPO for the followers of a formation, with the leader's view as the goal. The paper has no such agent.
extends: covisnet-formation
continues: debit-nano
encoder_only: true
agent:
  model: debit
  size: nano
  covisnet: null
