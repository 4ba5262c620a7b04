# DEBiT-L with a frozen binocular encoder, and the PPO settings of Bono et al. (ICLR 2024).
agent:
  size: l
  hidden_size: 512
  adapters: false

env: ImageNav-Houses-v0
env_kwargs: {}
precision: auto  # or float32, bfloat16

stages:
  ppo:
    n_timesteps: 200_000_000
    n_envs: 16
    n_steps: 128
    n_minibatches: 1
    n_epochs: 4
    learning_rate: 9e-5
    clip_range: 0.2
    linear_decay: true  # of the learning rate and the clip range
    gamma: 0.99
    gae_lambda: 0.95
    ent_coef: 0.01
    vf_coef: 0.25  # Habitat's 0.5, which it applies to half the squared error
    max_grad_norm: 0.5
    normalize_advantage: false
    micro_batch_size: null  # chosen from the machine's memory
