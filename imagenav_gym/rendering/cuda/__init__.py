"""The ray caster on an NVIDIA GPU. Importing this package imports neither PyTorch nor Triton."""

import importlib.util

from imagenav_gym.errors import ImageNavError
from imagenav_gym.rendering.renderer import Renderer


def make_cuda_renderer(threads: int | None = None) -> Renderer:
    """A `CudaRenderer`, or an error that says what it lacks."""
    for name in "torch", "triton":
        if not importlib.util.find_spec(name):
            raise ImageNavError(
                f"The cuda back end needs {name}, which comes with PyTorch's CUDA build for Linux. Install that, or"
                " use backend='cpu'."
            )
    from imagenav_gym.rendering.cuda.renderer import CudaRenderer

    return CudaRenderer(threads)
