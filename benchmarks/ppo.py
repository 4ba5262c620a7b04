"""PPO on DEBiT-T, beside stock RecurrentPPO, in steps per CPU-second on one core.

Every contender has the same extractor and kernels, 4 environments × 32 steps of ImageNav-Houses-v0 at 112², 4 epochs
of one minibatch, fused Adam, and one recurrent layer of 512 that actor and critic share (the stock policy's cheapest
form). The time covers rollouts, with the environment, and updates. Stock's padded batches take up to 10 GB.
"""

import functools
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
from benchmarks.measure import EFFORTS, Effort, Target, table, timed
from imagenav_gym.protocols import Action

ENVS, STEPS, EPOCHS, HIDDEN = 4, 32, 4, 512
MOST_ROLLOUTS = 12
GOALS = {("frozen", "stock"): 15, ("frozen", "wrapper"): 4, ("adapted", "stock"): 8}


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


def make_model(contender: str, adapters: bool, steps: int = STEPS) -> RecurrentPPO:
    envs = make_vec_env("ImageNav-Houses-v0", ENVS)
    settings = {"n_steps": steps, "batch_size": ENVS * steps, "learning_rate": 9e-5, "seed": 0, "device": "cpu"}
    policy: dict[str, Any] = {
        "features_extractor_class": DEBiTExtractor,
        "features_extractor_kwargs": {"size": "t", "adapters": adapters, "freeze": True},
        "optimizer_kwargs": {"eps": 1e-5, "fused": True},
    }
    if contender.startswith("ours"):
        policy |= {"hidden_size": HIDDEN, "precision": contender.removeprefix("ours-")}
        micro_batch = steps + 1 if adapters else ENVS * steps  # What zoo.train chooses in float32.
        return CachedRecurrentPPO("GRUPolicy", envs, policy_kwargs=policy, micro_batch_size=micro_batch, **settings)
    if contender == "wrapper":
        extractor = DEBiTExtractor(envs.observation_space, "t", freeze=True)
        envs = FrozenFeatures(envs, extractor)
        policy |= {"features_extractor_class": TrainedPart, "features_extractor_kwargs": {"extractor": extractor}}
    policy |= {"lstm_hidden_size": HIDDEN, "shared_lstm": True, "enable_critic_lstm": False, "net_arch": []}
    return RecurrentPPO("MultiInputLstmPolicy", envs, policy_kwargs=policy, **settings)


def padding(episode_starts: np.ndarray) -> float:
    """How many steps stock computes for each real one, from a rollout's (steps, environments) flags."""
    starts = episode_starts.T.astype(bool)
    starts[:, 0] = True
    lengths = np.diff(np.flatnonzero(starts), append=starts.size)
    return float(len(lengths) * lengths.max() / starts.size)


def steps_per_second(contender: str, adapters: bool, long_episodes: bool, effort: Effort) -> tuple[float, float]:
    """For one rollout of a fresh policy and its update; and that rollout's padding.

    Padding varies by chance, so rollouts are played until one has about the median for an untrained policy. Short of
    full effort, stock's first epoch counts for all four.
    """
    steps = max(2, int(STEPS * effort.scale))
    stops = np.random.default_rng(0).random((1001, steps, ENVS)) < (0 if long_episodes else 1 / 4)
    typical = np.median([padding(starts) for starts in stops])
    for length in 2, steps:  # The first warms up houses and kernels.
        model = make_model(contender, adapters, length)
        model.n_epochs = 1 if length == 2 or (contender == "stock" and effort != EFFORTS["full"]) else EPOCHS
        if long_episodes:
            model.policy.action_net.bias.data[Action.STOP] = -20
        _, callback = model._setup_learn(ENVS * length)
        play = functools.partial(model.collect_rollouts, model.env, callback, model.rollout_buffer, length)
        for _ in range(1 if length == 2 else MOST_ROLLOUTS):
            _, playing = timed(play)
            if abs((padded := padding(model.rollout_buffer.episode_starts)) / typical - 1) <= 0.1:
                break
        _, training = timed(model.train)
        model.env.close()
    return ENVS * steps / (playing + training * EPOCHS / model.n_epochs), padded


def beside_stock(effort: Effort, long_episodes: bool = False) -> list[Target]:
    precisions = dict.fromkeys(["float32", choose_precision("auto", torch.device("cpu"))])
    title, targets = "episodes that never stop" if long_episodes else "as an untrained policy plays", []
    with table(f"PPO on DEBiT-T, {title}", "encoder", "trainer", "steps per CPU-second", "× stock", "padding") as row:
        for encoder in "frozen", "adapted":
            speeds, peers = {}, [peer for kind, peer in GOALS if kind == encoder]
            for contender in *peers, *(f"ours-{precision}" for precision in precisions):
                speed, padded = steps_per_second(contender, encoder == "adapted", long_episodes, effort)
                speeds[contender] = speed
                row(encoder, contender.replace("-", ", "), speed, speed / speeds["stock"], padded)
            for peer in peers if "bfloat16" in precisions else ():
                ratio = speeds["ours-bfloat16"] / speeds[peer]
                targets.append(Target(f"PPO, {encoder}, in bfloat16: × {peer}", ratio, GOALS[encoder, peer]))
    return targets


def in_long_episodes(effort: Effort) -> None:
    """Stock pads every episode in a rollout to the longest, so a policy that never stops is its best case."""
    beside_stock(effort, long_episodes=True)
