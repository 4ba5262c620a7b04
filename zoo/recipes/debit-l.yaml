# DEBiT-L of Bono et al. (ICLR 2024): CroCo, RPEV, then PPO with the binocular encoder frozen.
agent:
  model: debit  # or siamese, early-fusion
  size: l
  hidden_size: 512
  adapters: false
  freeze: true  # the binocular encoder, once it is pre-trained

env: ImageNav-Houses-v0
env_kwargs: {}
precision: auto  # or float32, bfloat16

stages:
  # The optimiser is that of CroCo's released code, at the batch size for which it states its rate.
  croco:
    time_share: 1
    n_pairs: 200_000_000  # our choice
    batch_size: 256
    optimizer: adamw  # or muon
    learning_rate: 1.5e-4
    weight_decay: 0.05
    warmup: 0.05
    decay: cosine  # or linear
    max_grad_norm: null
    mask_ratio: 0.9
    val_pairs: 2048
    scene_sets: []  # the paper mixes [ImageNav-HM3D-v0, ImageNav-Gibson-v0, ImageNav-MP3D-v0]
    scene_weights: null
    micro_batch_size: null  # chosen from the machine's memory

  # The pairs and the loss are the paper's. It gives no optimiser or length, so these are our choice.
  rpev:
    time_share: 1
    n_pairs: 50_000_000
    batch_size: 256
    optimizer: adamw
    learning_rate: 1e-4
    weight_decay: 0.05
    max_grad_norm: 1.0
    dense: false
    visible_share: null
    vary_goal_camera: false

  dagger: null  # the paper has no imitation; `teacher: oracle` adds it

  ppo:
    time_share: 2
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
