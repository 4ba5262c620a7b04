r"""Hyperparameters for RL Baselines3 Zoo, which `pip install rl_zoo3` installs.

python -m rl_zoo3.train --algo ppo_lstm --env ImageNav-Houses-v0 --gym-packages imagenav_gym \
    --conf-file examples/rl_zoo.py
"""

from agents.baselines.resnets import EarlyFusionExtractor

hyperparams = {
    "default": {
        "policy": "MultiInputLstmPolicy",
        "policy_kwargs": {"features_extractor_class": EarlyFusionExtractor, "lstm_hidden_size": 256},
        "n_envs": 4,
        "n_timesteps": 100_000,
        "n_steps": 64,
        "batch_size": 128,
        "n_epochs": 2,
        "learning_rate": 2.5e-4,
        "ent_coef": 0.01,
        "monitor_kwargs": {"info_keywords": ("success", "spl")},
    }
}
