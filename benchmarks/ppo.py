"""PPO on DEBiT-T, beside stock RecurrentPPO, in steps per CPU-second on one core: `python -m benchmarks.ppo`.

Every contender has the same extractor and kernels, 4 environments × 32 steps of ImageNav-Houses-v0 at 112², 4 epochs
of one minibatch, fused Adam, and one recurrent layer of 512 that actor and critic share (the stock policy's cheapest
form). The time covers rollouts, with the environment, and updates.

Stock RecurrentPPO pads every episode in a rollout to the longest, so its speed depends on how long episodes are. An
untrained policy stops after about four steps. `--long-episodes` keeps it from stopping, which is stock's best case.
A run takes about eight minutes and, for stock's padded batches, up to 10 GB.
"""

import argparse
import os
import time
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from agents import CachedRecurrentPPO, DEBiTExtractor, make_vec_env
from agents.layers.devices import choose_precision
from agents.layers.extractor import GoalCache
from imagenav_gym.protocols import Action

ENVS, STEPS, EPOCHS, HIDDEN = 4, 32, 4, 512
SETTINGS = {"n_steps": STEPS, "batch_size": ENVS * STEPS, "learning_rate": 9e-5, "seed": 0, "device": "cpu"}


class FrozenFeatures(VecEnvWrapper):
    """Replaces observations by the output of the extractor's frozen part, encoding each goal once."""

    def __init__(self, envs: VecEnv, extractor: DEBiTExtractor) -> None:
        self.extractor, self.goals = extractor, GoalCache()
        sample = self.convert_one(envs.observation_space.sample())
        boxes = {key: spaces.Box(-np.inf, np.inf, value.shape) for key, value in sample.items()}
        super().__init__(envs, spaces.Dict(boxes))

    @torch.no_grad()
    def convert(self, observations: Any, goals: GoalCache) -> dict[str, np.ndarray]:
        own, goal_images = self.extractor.prepare({key: torch.as_tensor(value) for key, value in observations.items()})
        cached = self.extractor.frozen(own, goals.encode(self.extractor, goal_images))
        cached["prev_action"] = cached["prev_action"][:, None]
        return {key: value.float().numpy() for key, value in cached.items()}

    def convert_one(self, observation: Any) -> dict[str, np.ndarray]:
        batch = self.convert({key: np.array([value]) for key, value in observation.items()}, GoalCache())
        return {key: value[0] for key, value in batch.items()}

    def reset(self) -> Any:
        return self.convert(self.venv.reset(), self.goals)

    def step_wait(self) -> Any:
        observations, rewards, ended, infos = self.venv.step_wait()
        for info in infos:
            if info["TimeLimit.truncated"]:
                info["terminal_observation"] = self.convert_one(info["terminal_observation"])
        return self.convert(observations, self.goals), rewards, ended, infos


class TrainedPart(BaseFeaturesExtractor):
    """The rest of the extractor, for the observations of `FrozenFeatures`."""

    def __init__(self, observation_space: spaces.Dict, extractor: DEBiTExtractor) -> None:
        super().__init__(observation_space, extractor.features_dim)
        self.extractor = extractor

    def forward(self, cached: dict[str, torch.Tensor]) -> torch.Tensor:
        return self.extractor.trained(cached | {"prev_action": cached["prev_action"].long().flatten()}, None)


def make_model(contender: str, adapters: bool) -> RecurrentPPO:
    envs = make_vec_env("ImageNav-Houses-v0", ENVS)
    policy: dict[str, Any] = {
        "features_extractor_class": DEBiTExtractor,
        "features_extractor_kwargs": {"size": "t", "adapters": adapters, "freeze": True},
        "optimizer_kwargs": {"eps": 1e-5, "fused": True},
    }
    if contender.startswith("ours"):
        policy |= {"hidden_size": HIDDEN, "precision": contender.removeprefix("ours-")}
        micro_batch = STEPS + 1 if adapters else ENVS * STEPS  # What zoo.train chooses in float32.
        return CachedRecurrentPPO("GRUPolicy", envs, policy_kwargs=policy, micro_batch_size=micro_batch, **SETTINGS)
    if contender == "wrapper":
        extractor = DEBiTExtractor(envs.observation_space, "t", freeze=True)
        envs = FrozenFeatures(envs, extractor)
        policy |= {"features_extractor_class": TrainedPart, "features_extractor_kwargs": {"extractor": extractor}}
    policy |= {"lstm_hidden_size": HIDDEN, "shared_lstm": True, "enable_critic_lstm": False, "net_arch": []}
    return RecurrentPPO("MultiInputLstmPolicy", envs, policy_kwargs=policy, **SETTINGS)


def steps_per_second(contender: str, adapters: bool, rollouts: int, long_episodes: bool) -> float:
    model = make_model(contender, adapters)
    if long_episodes:
        model.policy.action_net.bias.data[Action.STOP] = -20
    model.n_epochs = 1
    model.learn(1)  # Warms up houses, kernels and the optimiser.
    model.n_epochs = EPOCHS
    start = time.process_time()
    model.learn(rollouts * ENVS * STEPS, reset_num_timesteps=False)
    seconds = time.process_time() - start
    model.env.close()
    return rollouts * ENVS * STEPS / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rollouts", type=int, default=1, help="timed for each contender (default: 1)")
    parser.add_argument("--long-episodes", action="store_true", help="keep the policies from choosing STOP")
    parser.add_argument("--only", choices=["frozen", "adapted"])
    arguments = parser.parse_args()
    os.environ["IMAGENAV_THREADS"] = "1"
    torch.set_num_threads(1)
    ours = ["ours-float32"] + ["ours-bfloat16"] * (choose_precision("auto", torch.device("cpu")) == "bfloat16")

    print("| encoder | trainer | steps per CPU-second | × stock |\n| --- | --- | --- | --- |")
    for encoder in [arguments.only] if arguments.only else ["frozen", "adapted"]:
        speeds = {}
        for contender in ["stock", *["wrapper"] * (encoder == "frozen"), *ours]:
            speed = steps_per_second(contender, encoder == "adapted", arguments.rollouts, arguments.long_episodes)
            speeds[contender] = speed
            print(f"| {encoder} | {contender} | {speed:.2f} | {speed / speeds['stock']:.1f} |", flush=True)


if __name__ == "__main__":
    main()
