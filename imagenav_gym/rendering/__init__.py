"""Drawing scenes. A back end only draws: motion, distance and scores never depend on it."""

from collections.abc import Callable

from imagenav_gym.errors import ImageNavError
from imagenav_gym.rendering.cpu import CpuRenderer
from imagenav_gym.rendering.cuda import make_cuda_renderer
from imagenav_gym.rendering.habitat.renderer import HabitatRenderer
from imagenav_gym.rendering.renderer import Frames, Renderer

__all__ = ["Frames", "Renderer", "make_renderer"]

BACKENDS: dict[str, Callable[[int | None], Renderer]] = {
    "cpu": CpuRenderer,
    "cuda": make_cuda_renderer,
    "habitat": HabitatRenderer,
}


def make_renderer(backend: str = "cpu", threads: int | None = None) -> Renderer:
    """A renderer by name. `threads` defaults to `$IMAGENAV_THREADS`, else to the number of cores."""
    if backend not in BACKENDS:
        raise ImageNavError(f"There is no back end {backend!r}. Choose from: {', '.join(BACKENDS)}.")
    return BACKENDS[backend](threads)
