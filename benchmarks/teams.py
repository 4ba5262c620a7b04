"""What a five-robot step costs beside the drawing of its five frames: `python -m benchmarks.teams`."""

import time
from typing import Any

import gymnasium as gym

from imagenav_gym import make_renderer

STEPS = 140
CASES: list[tuple[str, dict[str, Any]]] = [
    ("RelativeLocalization-Houses-v0", {}),
    ("RelativeLocalization-Houses-v0", {"maps": True}),
    ("RelativeLocalization-Houses-v0", {"mount": "6d"}),
    ("RelativeLocalization-Houses-v0", {"width": 112, "height": 112}),
    ("Formation-Houses-v0", {}),
    ("Formation-Houses-v0", {"width": 112, "height": 112}),
]


def measure(env_id: str, options: dict[str, Any]) -> tuple[float, float]:
    """CPU-seconds for a step through `gym.make`, and for drawing the same poses with nothing else."""
    env: Any = gym.make(env_id, scenes=[0], robots=5, threads=1, **options)
    env.reset(options={"episode": 0})
    env.action_space.seed(0)
    action, renderer = env.action_space.sample(), make_renderer("cpu", 1)
    env.step(action)
    attempt = env.unwrapped.core.attempts[0]
    scene, camera = attempt.episode.source.scene(), attempt.protocol.camera
    stepping = drawing = 0.0
    for _ in range(STEPS):
        start = time.process_time()
        env.step(action)
        middle = time.process_time()
        renderer.render(scene, camera, attempt.eyes, attempt.rotations, depth=False, instances=False)
        stepping, drawing = stepping + middle - start, drawing + time.process_time() - middle
    return stepping / STEPS, drawing / STEPS


if __name__ == "__main__":
    for case in CASES:
        step, draw = measure(*case)
        print(*case, f"step {step * 1e3:.2f} ms, drawing {draw * 1e3:.2f} ms, ratio {step / draw:.2f}")
