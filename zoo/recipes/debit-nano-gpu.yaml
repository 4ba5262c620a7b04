# Takes a debit-nano further on a GPU with about 16 cores. A third of its pairs prepare the encoder for debit-nano-instance.
extends: debit-nano
pretrained: debit-nano
only: [rpev, ppo]  # named, or rpev would be left out for an agent that navigates

stages:
  rpev:
    time_share: 1
    n_pairs: 10_000_000
    batch_size: 448
    learning_rate: 3e-3
    photo_share: 0.35

  dagger: null
  practice: null

  ppo:
    time_share: 1.2
    n_timesteps: 50_000_000
    n_envs: 256
    n_steps: 32
    n_minibatches: 4
    n_epochs: 3
    learning_rate: 5e-4
