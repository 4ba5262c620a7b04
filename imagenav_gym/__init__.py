"""Gymnasium environments for image-goal navigation that follow Habitat's files and rules. Importing registers them."""

from imagenav_gym.datasets import export_houses
from imagenav_gym.envs.registration import make_core, make_team_core, parallel_env, register_envs
from imagenav_gym.errors import ImageNavError
from imagenav_gym.geometry import Camera
from imagenav_gym.navigation import NavMesh
from imagenav_gym.protocols import Action, Protocol, TeamProtocol
from imagenav_gym.rendering import Frames, make_renderer
from imagenav_gym.scenes import Scene, load_scene

__version__ = "0.1.0"
__all__ = [
    "Action",
    "Camera",
    "Frames",
    "ImageNavError",
    "NavMesh",
    "Protocol",
    "Scene",
    "TeamProtocol",
    "export_houses",
    "load_scene",
    "make_core",
    "make_renderer",
    "make_team_core",
    "parallel_env",
]

register_envs()
