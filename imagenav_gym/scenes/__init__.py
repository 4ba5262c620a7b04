"""Scenes: reading meshes, writing glTF, compiling for the ray caster, and caching the result."""

from imagenav_gym.scenes.export import write_glb
from imagenav_gym.scenes.loading import load_scene
from imagenav_gym.scenes.parts import Part, Texture
from imagenav_gym.scenes.scene import Scene

__all__ = ["Part", "Scene", "Texture", "load_scene", "write_glb"]
