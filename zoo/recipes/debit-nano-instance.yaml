# Adapters on debit-nano's frozen encoder learn where a photographed object is. Its policy then learns to go there.
extends: debit-nano
pretrained: debit-nano
only: [rpev, dagger, practice, ppo]  # named, or rpev would be left out for an agent that navigates
env: InstanceImageNav-Houses-v0
env_kwargs: {input_size: 112}
agent:
  size: {type: debit, binocular: {type: matcher, senses: true}, adapter: 64}
  adapters: true
  seeks: object

stages:
  rpev:
    time_share: 1
    photo_share: 1
    adapters_only: true
    lookalikes: 0
    learning_rate: 4e-3
    val_pairs: 768

  dagger:
    time_share: 0.1
    look_down: 1
    stop_fine: 1.5
    gamma: 0.99
    n_timesteps: 81_920
    n_envs: 32  # a house's objects take over a second to survey, the first time
    n_minibatches: 4

  practice:
    time_share: 1
    exploration: 0.05
    stop_fine: 1.5
    stop_coef: 1
    gamma: 0.99
    n_envs: 64
    n_minibatches: 4

  ppo:
    time_share: 1.5
    exploration: 0.05
    stop_fine: 1.5
    stop_coef: 2
    gamma: 0.99
    n_steps: 32
    n_epochs: 4
    learning_rate: 3e-4
    ent_coef: 0.006
