# ImageNav on a frozen CoViS-Net, with the goal as the peer. The paper has no such agent.
# It keeps the usual 90° camera, though the network learnt 120°.
extends: covisnet-nano
continues: covisnet-nano
env: ImageNav-Houses-v0
env_kwargs:
  protocol: debit

stages:
  pose: null
  dagger:
    teacher: oracle
    n_timesteps: 300_000
  ppo:
    n_timesteps: 1_000_000
    n_envs: 16
    n_steps: 32
    n_minibatches: 2
    n_epochs: 4
    learning_rate: 2.5e-4
    linear_decay: true
    clip_range: 0.2
    gamma: 0.99
    gae_lambda: 0.95
    ent_coef: 0.01
    vf_coef: 0.25
    max_grad_norm: 0.5
    normalize_advantage: false
