# Recurrent PPO for the followers of a formation, on a frozen CoViS-Net. The paper has no such agent.
# For the paper's network, extend `covisnet` and continue it. Sized for a few minutes on a GPU.
extends: covisnet-nano
continues: covisnet-nano
agent:
  covisnet:
    policy_reads: pose
env: Formation-Houses-v0
env_kwargs:
  protocol: formation
  teams_per_scene: 4

stages:
  pose: null
  ppo:
    n_timesteps: 1_000_000
    n_envs: 256  # followers
    n_steps: 16
    n_minibatches: 8
    n_epochs: 4
    learning_rate: 2e-3
    linear_decay: true
    clip_range: 0.2
    gamma: 0.85  # a velocity shows in the very next reward
    gae_lambda: 0.6
    ent_coef: 0.01
    vf_coef: 0.25
    max_grad_norm: 0.5
    normalize_advantage: true
