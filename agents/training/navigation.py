"""The stages that play episodes: PPO, and DAgger on the same rollouts."""

import functools
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv, VecMonitor

from agents.baselines.scripted import Oracle
from agents.covisnet.extractor import CoViSNetExtractor
from agents.debit.extractor import BinocularExtractor
from agents.loading import load_agent
from agents.training import memory
from agents.training.dagger import DAgger, StopTaughtPPO, Taught
from agents.training.exploring import Exploring
from agents.training.imagined import ImaginedCore, ImaginingExtractor
from agents.training.imagined_teams import ImaginedFollowers, ImaginingFollower
from agents.training.optimiser import Measures, ShouldStop
from agents.training.ppo import CachedRecurrentPPO
from agents.training.recipe import DAggerSettings, PPOSettings, RolloutSettings
from agents.training.trainer import Learner, Trainer
from agents.training.vec_env import CoreVecEnv, make_vec_env
from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import Action


class RolloutTrainer(Trainer):
    def __init__(
        self,
        learner: Learner,
        settings: RolloutSettings,
        seed: int,
        kind: Callable[..., CachedRecurrentPPO],
        envs: VecEnv,
        **options: Any,
    ) -> None:
        self.settings, self.envs = settings, envs
        self.micro_batch_size = settings.micro_batch_size or 1
        if isinstance(extractor := learner.parts["extractor"], BinocularExtractor | CoViSNetExtractor):
            extractor.set_trained(encoder=not learner.network.frozen, adapters=True)
        parts = dict(learner.parts.items())
        if settings.imagined:
            imagining = ImaginingFollower if learner.network.follows else ImaginingExtractor
            parts["extractor"] = imagining(envs.observation_space, extractor)
        self.algorithm = kind(
            "GRUPolicy",
            envs,
            n_steps=settings.n_steps,
            n_epochs=settings.n_epochs,
            gamma=settings.gamma,
            gae_lambda=settings.gae_lambda,
            vf_coef=settings.vf_coef,
            max_grad_norm=settings.max_grad_norm,
            learning_rate=_schedule(settings, settings.learning_rate),
            batch_size=settings.n_steps * math.ceil(settings.n_envs / settings.n_minibatches),
            policy_kwargs={"parts": parts, "precision": learner.recipe.precision},
            seed=seed,
            device=learner.ranks.device,
            ranks=learner.ranks,
            **options,
        )
        self.algorithm.set_logger(Logger(None, []))
        self.optimisers = [self.algorithm.policy.optimizer]

    def prepare(self) -> None:
        self.algorithm.begin()

    def update(self, progress: float, should_stop: ShouldStop) -> Measures | None:
        algorithm = self.algorithm
        before = algorithm.optimiser_steps
        algorithm.progress, algorithm.should_stop = lambda: progress, should_stop
        algorithm.micro_batch_size = self.micro_batch_size
        algorithm.logger.dump()
        algorithm.learn(1, lambda *_: not should_stop(), log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
        if algorithm.optimiser_steps == before:
            return None
        measures = {name.removeprefix("train/"): float(value) for name, value in algorithm.logger.name_to_value.items()}
        return measures | self._episode_measures()

    def footprint(self) -> memory.Footprint:
        device = self.algorithm.device
        sample = {
            key: torch.tensor(value, device=device) for key, value in self.envs.observation_space.sample().items()
        }
        return memory.policy_footprint(self.algorithm.policy, {key: value[None] for key, value in sample.items()})

    def rehearse(self) -> float:
        algorithm = self.algorithm
        algorithm.micro_batch_size = self.micro_batch_size
        for _ in range(2):  # The first pass loads scenes and compiles kernels.
            start = time.monotonic()
            algorithm.play()
            played = time.monotonic()
            algorithm.accumulate_gradients(np.arange(algorithm.n_envs))
        return played - start + algorithm.n_epochs * (time.monotonic() - played)

    def close(self) -> None:
        self.algorithm.policy.zero_grad()
        self.envs.close()

    def _episode_measures(self) -> Measures:
        """Means over each rank's last hundred episodes."""
        episodes, successes = self.algorithm.ep_info_buffer or (), self.algorithm.ep_success_buffer or ()
        sums = self.algorithm.ranks.means(
            {
                "count": len(episodes),
                "reward": sum(float(episode["r"]) for episode in episodes),
                "episode_length": sum(int(episode["l"]) for episode in episodes),
                "success": sum(successes),
            }
        )
        count = sums.pop("count")
        if isinstance(self.envs.action_space, spaces.Box):
            del sums["success"]  # A formation has none.
        return {name: total / count for name, total in sums.items()} if count else {}


class PPOTrainer(RolloutTrainer):
    def __init__(self, learner: Learner, settings: PPOSettings, seed: int) -> None:
        if settings.stop_coef and learner.network.follows:
            raise ImageNavError("A follower has no action to stop with. Set stop_coef to 0.")
        envs = _open_envs(learner, settings, tensors=learner.backend == "cuda")
        kind: Callable[..., CachedRecurrentPPO] = CachedRecurrentPPO
        if settings.stop_coef:
            envs = Taught(envs, Oracle(envs.unwrapped.core), share=0)  # type: ignore[attr-defined]
            kind = functools.partial(StopTaughtPPO, stop_coef=settings.stop_coef)
        super().__init__(
            learner,
            settings,
            seed,
            kind,
            envs,
            clip_range=_schedule(settings, settings.clip_range),
            ent_coef=settings.ent_coef,
            normalize_advantage=settings.normalize_advantage,
        )


class DAggerTrainer(RolloutTrainer):
    def __init__(self, learner: Learner, settings: DAggerSettings, seed: int) -> None:
        if settings.look_down and (settings.teacher != "oracle" or learner.network.actions <= Action.LOOK_DOWN):
            raise ImageNavError("Only the oracle in Instance-ImageNav can be told to `look_down`. Set it to 0.")
        if settings.teacher == "oracle":
            envs = _open_envs(learner, settings, tensors=learner.backend == "cuda")
            self.taught = Taught(envs, Oracle(envs.unwrapped.core, settings.look_down))  # type: ignore[attr-defined]
        elif settings.imagined:
            raise ImageNavError("An imagined stage draws no frames, so only the oracle can teach it.")
        else:
            teacher = load_agent(settings.teacher, learner.ranks.device, learner.recipe.precision)
            sensors = {key: value for key, value in teacher.env_kwargs.items() if key == "sensors"}
            self.taught = Taught(_open_envs(learner, settings, **sensors), teacher)
            if teacher.protocol != learner.protocol:
                self.notes = [f"The teacher {settings.teacher} was trained under another protocol."]
        self.teacher_until = settings.teacher_until
        super().__init__(learner, settings, seed, DAgger, self.taught, normalize_advantage=False)

    def update(self, progress: float, should_stop: ShouldStop) -> Measures | None:
        self.taught.share = 1 - progress / self.teacher_until if progress < self.teacher_until else 0.0
        measures = super().update(progress, should_stop)
        if measures is None:
            return None
        del measures["clip_range"]
        return measures | {"teacher_share": self.taught.share}


def _schedule(settings: RolloutSettings, start: float) -> LinearSchedule:
    return LinearSchedule(start, 0 if settings.linear_decay else start, end_fraction=1)


def _open_envs(learner: Learner, settings: RolloutSettings, tensors: bool = False, **changes: Any) -> VecEnv:
    recipe, ranks = learner.recipe, learner.ranks
    options: dict[str, Any] = recipe.env_kwargs | changes | {"part": (ranks.rank, ranks.size)}
    if settings.imagined and not learner.network.imagines:
        raise ImageNavError(
            "Only an agent that `reads: senses`, or a follower that reads a frozen CoViS-Net's pose alone, can train on"
            " imagined senses. Set imagined to false."
        )
    if settings.imagined:
        kind = ImaginedFollowers if learner.network.follows else ImaginedCore
        envs: VecEnv = VecMonitor(CoreVecEnv(kind(recipe.env, learner.teams(settings.n_envs), **options)))
    else:
        options["backend"] = learner.backend
        envs = make_vec_env(recipe.env, learner.teams(settings.n_envs), tensors=tensors, **options)
    return Exploring(envs, settings.exploration, settings.stop_fine) if settings.exploration else envs
