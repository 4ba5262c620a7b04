# Recurrent PPO for the followers of a formation, on a frozen CoViS-Net. The paper has no such agent.
# For the paper's network, extend `covisnet` and continue it. Sized for a CPU.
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
  practice: &practice
    imagined: true
    n_timesteps: 460_800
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

  ppo:
    <<: *practice
    imagined: false
    time_share: 2
    n_timesteps: 4_800  # one whole episode of each follower
    n_envs: 16
    n_steps: 50
    n_minibatches: 2
    learning_rate: 1e-4
