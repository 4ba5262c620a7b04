# Adapters on debit-nano's frozen encoder learn where a photographed object is. Its policy then learns to go there.
extends: debit-nano-gpu
env: InstanceImageNav-Houses-v0
env_kwargs: {input_size: 112}
only: [rpev, dagger, ppo]
agent:
  size: {type: debit, binocular: {type: matcher, senses: true}, adapter: 64}
  adapters: true
  seeks: object

stages:
  rpev:
    time_share: 0.4
    photo_share: 1
    adapters_only: true
    lookalikes: 0
    learning_rate: 4e-3

  dagger:
    time_share: 0.1
    look_down: 1
    exploration: 0.03
    n_timesteps: 400_000
    n_envs: 64
    n_epochs: 2
    learning_rate: 1e-3

  ppo:
    exploration: 0.05
    n_epochs: 4
    ent_coef: 0.003
