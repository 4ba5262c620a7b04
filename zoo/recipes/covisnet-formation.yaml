# Recurrent PPO for the followers of a formation, on a frozen CoViS-Net. The paper has no such agent.
# For the paper's network, extend `covisnet` and continue it.
extends: covisnet-nano
continues: covisnet-nano
env: Formation-Houses-v0
env_kwargs:
  protocol: formation

stages:
  pose: null
  ppo:
    n_timesteps: 200_000
    n_envs: 16  # followers
    n_steps: 32
    n_minibatches: 4
    n_epochs: 8
    learning_rate: 1e-3
    linear_decay: true
    clip_range: 0.2
    gamma: 0.95
    gae_lambda: 0.9
    ent_coef: 0.0
    vf_coef: 0.05
    max_grad_norm: 0.5
    normalize_advantage: true
