"""Small scenes whose pictures can be worked out by hand."""

import numpy as np

from imagenav_gym import Camera, Scene, make_renderer
from imagenav_gym.scenes import Part

AHEAD = [0, 0, 0, 1]


def wall(distance=1.0, half=1.0, **material):
    """A square that faces a camera at the origin. At the defaults it fills a 90° view."""
    vertices = np.array(
        [[-half, -half, -distance], [half, -half, -distance], [half, half, -distance], [-half, half, -distance]]
    )
    material.setdefault("uv", np.array([[0.0, 1], [1, 1], [1, 0], [0, 0]]))
    return Part(vertices, np.array([[0, 1, 2], [0, 2, 3]]), **material)


def floor(length, width=2.0):
    """From the origin to x = `length`, z = -`width`."""
    vertices = np.array([[0, 0, 0], [length, 0, 0], [length, 0, -width], [0, 0, -width]], float)
    return Part(vertices, np.array([[0, 1, 2], [0, 2, 3]]))


def look(scene, size=8, position=(0, 0, 0), rotation=AHEAD):
    scene = scene if isinstance(scene, Scene) else Scene.from_parts(scene)
    return make_renderer("cpu").render(scene, Camera(size, size, 90), [position], [rotation])
