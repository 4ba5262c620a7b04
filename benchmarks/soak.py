"""Walk at random through many houses, and compare the process's memory at the end with that after a tenth of the run.

python -m benchmarks.soak [--steps 2000000] [--houses 500] [--num-envs 16] [--size 112] [--hfov 90]
"""

import argparse
import sys
import time

import gymnasium as gym
import numpy as np
import psutil

import imagenav_gym  # noqa: F401 - registers the environments

ACTION_SHARES = [0.01, 0.59, 0.2, 0.2]  # stop, forward, left, right: episodes of 100 steps on average
MAX_GROWTH = 0.1
REPORTS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name, default in ("steps", 2_000_000), ("houses", 500), ("num-envs", 16), ("size", 112), ("hfov", 90):
        parser.add_argument(f"--{name}", type=int, default=default, metavar="N", help=f"default: {default}")
    arguments = parser.parse_args()
    count, size = arguments.num_envs, arguments.size
    stay = max(1, int(0.9 * arguments.steps / arguments.houses))  # a little short, so that every house is reached
    options = {"scenes": range(arguments.houses), "steps_per_scene": stay, "width": size, "height": size}
    envs = gym.make_vec("ImageNav-Houses-v0", num_envs=count, hfov=arguments.hfov, **options)
    envs.reset(seed=0)
    rng, process, visited, resident, steps = np.random.default_rng(0), psutil.Process(), set(), [], 0
    print("    steps  houses  resident MB  of it files  open files  CPU s")
    for report in range(1, REPORTS + 1):
        while steps < arguments.steps * report / REPORTS:
            _, rewards, _, _, _ = envs.step(rng.choice(4, count, p=ACTION_SHARES))
            assert np.isfinite(rewards).all()
            visited.update(attempt.episode.source.seed for attempt in envs.unwrapped.core.attempts.values())
            steps += count
        memory = process.memory_info()
        resident.append(memory.rss)
        figures = f"{memory.rss / 1e6:11.1f}  {memory.shared / 1e6:11.1f}  {process.num_fds():10}"
        print(f"{steps:9}  {len(visited):6}  {figures}  {time.process_time():5.0f}", flush=True)
    growth = resident[-1] / resident[0] - 1
    print(f"Resident memory changed by {growth:+.1%}.")
    sys.exit(abs(growth) > MAX_GROWTH)


if __name__ == "__main__":
    main()
