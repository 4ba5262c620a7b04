"""Walk at random through a generated house, and film it: `python examples/random_walk.py walk.mp4`."""

import sys

import gymnasium as gym
import numpy as np

from imagenav_gym import Action
from imagenav_gym.videos import write_video


def main(output: str = "walk.mp4", steps: int = 150) -> None:
    env = gym.make("ImageNav-Houses-v0", scenes=[7], max_steps=steps, render_mode="rgb_array")
    random = np.random.default_rng(0)
    _, info = env.reset(seed=0)
    frames, ended = [env.render()], False
    while not ended:
        action = Action.LEFT if info["collided"] else random.choice([Action.FORWARD] * 3 + [Action.LEFT, Action.RIGHT])
        _, _, terminated, truncated, info = env.step(action)
        frames.append(env.render())
        ended = terminated or truncated
    write_video(output, frames)
    print(f"Ended {info['distance_to_goal']:.1f} m from the goal. Wrote {output}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
