"""Navigate in a mesh of your own: `python examples/own_scene.py flat.glb`. With no file named, it makes one."""

import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import trimesh

from imagenav_gym.navigation import next_action


def make_flat(path: Path) -> None:
    """Two rooms, as boxes. Scenes are in metres, faces are seen from the front only, and nothing is lit."""
    floor, partition = [(0, -0.1, 0), (8, 0, 5)], [(4, 0, 0), (4.1, 2.5, 3.8)]
    walls = [[(x, 0, 0), (x + 0.1, 2.5, 5)] for x in (0, 7.9)] + [[(0, 0, z), (8, 2.5, z + 0.1)] for z in (0, 4.9)]
    boxes = [trimesh.creation.box(bounds=corners) for corners in [floor, partition, *walls]]
    random = np.random.default_rng(0)
    for box in boxes:
        box.visual.vertex_colors = random.integers(60, 255, (8, 3), np.uint8)
    trimesh.Scene(boxes).export(path)


def main(scene: str | Path) -> None:
    # Habitat takes a .glb as Z-up. Blender and trimesh write it Y-up. The navmesh and episodes are made on first use.
    env = gym.make("ImageNav-v0", scenes=[scene], up="y", episodes_per_scene=3)
    for index, episode in enumerate(env.unwrapped.episodes):
        env.reset(options={"episode": index})
        truth = env.unwrapped.core.attempts[0]  # what only an oracle may see
        while not truth.ended:
            *_, info = env.step(next_action(truth.navmesh, truth.position, truth.yaw, truth.target, truth.protocol))
        print(f"{episode}: success {info['success']:.0f} after {truth.steps} steps")


if __name__ == "__main__":
    if sys.argv[1:]:
        main(sys.argv[1])
    else:
        with tempfile.TemporaryDirectory() as folder:
            make_flat(flat := Path(folder, "flat.glb"))
            main(flat)
