"""The ray caster on one GPU, which checks itself against the CPU's."""

import logging
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import triton
from numpy.typing import ArrayLike

from imagenav_gym.errors import ImageNavError
from imagenav_gym.geometry import Camera
from imagenav_gym.rendering.cpu import CpuRenderer
from imagenav_gym.rendering.cuda import kernel
from imagenav_gym.rendering.cuda.parity import wrong_share
from imagenav_gym.rendering.cuda.scenes import DeviceScenes
from imagenav_gym.rendering.renderer import Frames, check_batch
from imagenav_gym.rendering.trace import COLUMNS, ROWS
from imagenav_gym.runtime import bytes_allowed
from imagenav_gym.scenes import Scene

MEMORY_SHARE = 0.25  # of the GPU's, for scenes
FIRST_CHECKS = 8  # frames of the first batch of each shape
CHECK_EVERY = 256  # batches


class DeviceFrames(NamedTuple):
    """`Frames` as tensors."""

    rgb: torch.Tensor
    depth: torch.Tensor
    instances: torch.Tensor

    def numpy(self, rows: slice = slice(None)) -> Frames:
        return Frames(*(image[rows].cpu().numpy() for image in self))


class CudaRenderer:
    """A `Renderer` on PyTorch's current GPU, or under `TRITON_INTERPRET=1` in Triton's interpreter.

    Scenes stay on the GPU in at most `$IMAGENAV_GPU_GB`, by default a quarter of its memory. The CPU, on `threads`
    threads, draws those that do not fit, and the frames that are compared.
    """

    def __init__(self, threads: int | None = None) -> None:
        if triton.knobs.runtime.interpret:
            self.device, memory = torch.device("cpu"), math.inf
        elif torch.cuda.is_available():
            self.device = torch.device("cuda", torch.cuda.current_device())
            memory = torch.cuda.get_device_properties(self.device).total_memory
        else:
            reason = "finds none" if torch.version.cuda else "was built without CUDA"
            raise ImageNavError(
                f"The cuda back end needs an NVIDIA GPU, and PyTorch {torch.__version__} {reason}. Use backend='cpu'."
            )
        self.scenes = DeviceScenes(self.device, bytes_allowed("IMAGENAV_GPU_GB", MEMORY_SHARE * memory))
        self._cpu = CpuRenderer(threads)
        self._batches = 0
        self._checked_shapes: set[tuple[int, int, bool, bool]] = set()
        self._warned = False

    def render(
        self,
        scene: Scene | Sequence[Scene],
        camera: Camera,
        positions: ArrayLike,
        rotations: ArrayLike,
        *,
        depth: bool = True,
        instances: bool = True,
    ) -> Frames:
        return self.render_tensors(scene, camera, positions, rotations, depth=depth, instances=instances).numpy()

    def render_tensors(
        self,
        scene: Scene | Sequence[Scene],
        camera: Camera,
        positions: ArrayLike,
        rotations: ArrayLike,
        *,
        depth: bool = True,
        instances: bool = True,
    ) -> DeviceFrames:
        """As `render`, but the frames stay on the GPU."""
        scenes, poses = check_batch(scene, positions, rotations)
        count, size = len(poses), (camera.height, camera.width)
        frames = DeviceFrames(
            torch.empty((count, *size, 3), dtype=torch.uint8, device=self.device),
            torch.empty((count * depth, *size), dtype=torch.float32, device=self.device),
            torch.empty((count * instances, *size), dtype=torch.int32, device=self.device),
        )
        addresses, copied = self.scenes.place(scenes)
        if addresses.any():
            self._launch(addresses, poses, camera, frames)
            self._check(frames, scenes, camera, poses, np.flatnonzero(addresses), copied)
        if not addresses.all():
            self._draw_on_cpu(frames, scenes, camera, poses, np.flatnonzero(addresses == 0))
        return frames

    def close(self) -> None:
        self.scenes.clear()

    def _launch(self, addresses: np.ndarray, poses: np.ndarray, camera: Camera, frames: DeviceFrames) -> None:
        packets = len(poses) * triton.cdiv(camera.height, ROWS) * triton.cdiv(camera.width, COLUMNS)
        inputs = [torch.tensor(array, device=self.device) for array in (addresses, np.ascontiguousarray(poses))]
        lens = float(camera.focal), float(camera.focal_y), int(camera.width), int(camera.height)
        try:
            with torch.cuda.device_of(frames.rgb), np.errstate(all="ignore"):  # the interpreter computes with NumPy
                kernel.draw[(packets,)](*inputs, *frames, *lens, *map(len, frames[1:]), **kernel.OPTIONS)
        except Exception as error:  # Triton needs a C compiler and a recent driver, and fails in many ways without
            self.close()
            reason = f"{type(error).__name__}: {' '.join(str(error).split())[-300:]}"
            raise ImageNavError(f"Triton could not run the cuda back end ({reason}). Use backend='cpu'.") from error

    def _check(
        self,
        frames: DeviceFrames,
        scenes: Sequence[Scene],
        camera: Camera,
        poses: np.ndarray,
        drawn: np.ndarray,
        copied: list[int],
    ) -> None:
        """Compare the first frames of each shape, a frame of each scene just copied, and one now and then."""
        shape = camera.width, camera.height, len(frames.depth) > 0, len(frames.instances) > 0
        rows = set(copied)
        if shape not in self._checked_shapes:
            rows.update(drawn[np.linspace(0, len(drawn) - 1, FIRST_CHECKS).astype(int)])
        turn, rest = divmod(self._batches, CHECK_EVERY)
        if rest == 0:
            rows.add(drawn[turn % len(drawn)])
        for row in rows:
            if share := wrong_share(frames.numpy(slice(row, row + 1)), self._cpu, scenes[row], camera, poses[row]):
                self.close()  # so that every scene's next frame is compared too
                raise ImageNavError(
                    f"The cuda back end drew {share:.0%} of a frame's pixels unlike the CPU, with Triton"
                    f" {triton.__version__} and PyTorch {torch.__version__}. Use backend='cpu', and please report this."
                )
        self._checked_shapes.add(shape)
        self._batches += 1

    def _draw_on_cpu(
        self, frames: DeviceFrames, scenes: Sequence[Scene], camera: Camera, poses: np.ndarray, rows: np.ndarray
    ) -> None:
        if not self._warned:
            self._warned = True
            logging.getLogger("imagenav_gym").warning(
                "These scenes exceed the %.3g GB that they may take on the GPU, so the CPU draws some of them. Raise"
                " $IMAGENAV_GPU_GB, or use fewer scenes at a time.",
                self.scenes.limit / 1e9,
            )
        drawn = self._cpu.render([scenes[row] for row in rows], camera, poses[rows, :3], poses[rows, 3:])
        for image, values in zip(frames, (drawn.rgb, drawn.depth, drawn.instances), strict=True):
            if len(image):
                image[rows] = torch.from_numpy(values).to(self.device)
