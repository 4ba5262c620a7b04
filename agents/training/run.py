"""Carry out a plan: train, log, save, and stop in time."""

import contextlib
import importlib.metadata
import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from stable_baselines3.common.logger import configure

from agents.loading import CHECKPOINT, Header, save_checkpoint
from agents.training.plan import Plan, make_algorithm, open_envs
from agents.training.ppo import CachedRecurrentPPO

SAVE_INTERVAL = 300.0
EXIT_SECONDS = 2.0
"""Kept free at the end of a time budget, for Python to shut down."""
PACKAGES = ("imagenav-gym", "torch", "stable-baselines3", "sb3-contrib")


@dataclass
class Status:
    steps: int = 0
    """Played, including the rollout in hand."""
    trained_steps: int = 0
    updates: int = 0
    progress: float = 0.0
    """The larger of the shares of steps and of time."""
    updating: bool = False
    steps_per_second: float | None = None
    episode_reward: float | None = None
    """The mean of the last hundred episodes, like `success`."""
    success: float | None = None
    signal: int = 0
    """The number of the signal that stopped the run, if one did."""


class Run:
    """One training run in its folder. `report` is called often, also in the middle of a rollout or an update."""

    def __init__(self, plan: Plan, name: str, folder: Path, report: Callable[[Status], None]) -> None:
        self.plan, self.name, self.folder, self.report = plan, name, folder, report
        self.status = Status()
        self._end = plan.deadline - EXIT_SECONDS
        self._start = time.monotonic()

    def train(self) -> Status:
        """An error, such as a loss that is not finite, leaves the last checkpoint as it was."""
        plan, status = self.plan, self.status
        with self._catching_signals(), open_envs(plan.recipe) as envs, contextlib.ExitStack() as cleanup:
            algorithm = make_algorithm(plan.recipe, plan.network, envs, plan.device, plan.seed)
            algorithm.set_logger(configure(str(self.folder), ["tensorboard", "csv"]))
            cleanup.callback(algorithm.logger.close)
            self._start, next_save = time.monotonic(), 0.0
            while True:
                seconds = self._update(algorithm)
                # A last update that has time for only some of its epochs is still worth starting.
                finished = status.progress >= 1 or status.signal or time.monotonic() + 0.7 * seconds > self._end
                if finished or time.monotonic() >= next_save:
                    self._save(algorithm)
                    next_save = time.monotonic() + SAVE_INTERVAL
                if finished:
                    return status

    def _update(self, algorithm: CachedRecurrentPPO) -> float:
        """One rollout and the update on it. Gives the seconds that they took."""
        status, rollout = self.status, self.plan.recipe.stages.ppo.rollout
        start, done, optimiser_steps = time.monotonic(), status.progress, algorithm.optimiser_steps
        algorithm.progress = lambda: done
        algorithm.should_stop = lambda: self._should_stop(algorithm, updating=True)
        algorithm.learn(
            rollout,
            lambda *_: not self._should_stop(algorithm, updating=False),
            log_interval=None,  # type: ignore[arg-type]
            reset_num_timesteps=False,
        )
        seconds = time.monotonic() - start
        if algorithm.optimiser_steps > optimiser_steps:
            status.updates += 1
            status.trained_steps = algorithm.num_timesteps
            status.steps_per_second = status.trained_steps / (time.monotonic() - self._start)
            if algorithm.ep_info_buffer:
                status.episode_reward = float(np.mean([episode["r"] for episode in algorithm.ep_info_buffer]))
            if algorithm.ep_success_buffer:
                status.success = float(np.mean(algorithm.ep_success_buffer))
            algorithm.dump_logs(status.updates)
        self._should_stop(algorithm, updating=False)
        return seconds

    def _should_stop(self, algorithm: CachedRecurrentPPO, updating: bool) -> bool:
        """Bring the status up to date and report it. The first update is made even if time has run out."""
        status, now = self.status, time.monotonic()
        time_share = (now - self._start) / (self._end - self._start) if now < self._end else 1.0
        status.progress = min(1.0, max(status.trained_steps / self.plan.recipe.stages.ppo.n_timesteps, time_share))
        status.steps, status.updating = algorithm.num_timesteps, updating
        self.report(status)
        return bool(status.signal or (now >= self._end and algorithm.optimiser_steps))

    def _save(self, algorithm: CachedRecurrentPPO) -> None:
        plan, start = self.plan, time.monotonic()
        assert algorithm.env is not None
        header = Header(
            network=plan.network,
            protocol=plan.protocol,
            env_id=plan.recipe.env,
            env_kwargs=plan.recipe.env_kwargs,
            steps=self.status.trained_steps,
            name=self.name,
            recipe=msgspec.to_builtins(plan.recipe),
            data=algorithm.env.env_method("describe")[0],
            seed=plan.seed,
            progress={"ppo": self.status.progress},
            versions={package: importlib.metadata.version(package) for package in PACKAGES},
        )
        save_checkpoint(self.folder / CHECKPOINT, header, algorithm.policy.parts().state_dict())
        # Leave time for the last save, and for the micro-batch that is under way when time runs out.
        ppo = plan.recipe.stages.ppo
        micro_batch = min(algorithm.micro_batch_size, ppo.rollout) / plan.steps_per_second / ppo.n_epochs
        self._end = plan.deadline - EXIT_SECONDS - 2 * (time.monotonic() - start) - micro_batch

    @contextlib.contextmanager
    def _catching_signals(self) -> Iterator[None]:
        """Ctrl-C and SIGTERM stop the run between two optimiser steps, and it is saved. A second one is not caught."""

        def stop(number: int, _: object) -> None:
            self.status.signal = number
            signal.signal(number, before[number])

        before = {int(number): signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
