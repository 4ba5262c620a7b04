agent:
  model: debit
  size:
    type: debit
    binocular:
      type: matcher
      width: 128
      heads: 4
      descriptor: 64
      hfov: 90.0
      senses: true
    monocular:
      resolution: 112
      width: 32
      blocks: 2
      groups: 16
      compressed: 2048
      features: 512
    projection: 64
    action_embedding: 32
    adapter: 64
    reckoning: null
  covisnet: null
  hidden_size: 128
  reads: senses
  seeks: object
  adapters: true
  freeze: true
env: InstanceImageNav-Houses-v0
env_kwargs:
  input_size: 112
precision: auto
stages:
  croco: null
  rpev:
    time_share: 0.4
    micro_batch_size: null
    n_pairs: 10000000
    batch_size: 448
    optimizer: muon
    learning_rate: 0.004
    weight_decay: 0.01
    warmup: 0.02
    decay: linear
    max_grad_norm: 1.0
    val_pairs: 2048
    scene_sets: []
    scene_weights: null
    workers: null
    dense: true
    visible_share: null
    lookalikes: 0
    vary_goal_camera: false
    photo_share: 1.0
    adapters_only: true
  pose: null
  dagger:
    time_share: 0.1
    micro_batch_size: null
    n_timesteps: 400000
    n_envs: 64
    n_steps: 32
    n_minibatches: 4
    n_epochs: 2
    learning_rate: 0.001
    linear_decay: true
    gamma: 0.99
    gae_lambda: 0.95
    vf_coef: 0.05
    max_grad_norm: 1.0
    imagined: false
    exploration: 0.03
    teacher: oracle
    look_down: 1
    teacher_until: 0.5
  practice: null
  ppo:
    time_share: 1.2
    micro_batch_size: null
    n_timesteps: 50000000
    n_envs: 64
    n_steps: 32
    n_minibatches: 4
    n_epochs: 4
    learning_rate: 0.0005
    linear_decay: true
    gamma: 0.99
    gae_lambda: 0.95
    vf_coef: 0.5
    max_grad_norm: 0.5
    imagined: false
    exploration: 0.05
    clip_range: 0.2
    ent_coef: 0.006
    normalize_advantage: true
    stop_coef: 2.0
continues: null
seed: 0
time: 1740.0
steps: null
skip: []
only:
- ppo
pretrained: logs/debit-nano-instance_4
encoder_only: false
save_every: 180.0
