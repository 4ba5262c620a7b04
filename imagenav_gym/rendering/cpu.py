"""The ray caster on the CPU's cores."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from imagenav_gym.geometry import Camera
from imagenav_gym.rendering.lanes import store_rows, words_at
from imagenav_gym.rendering.renderer import Frames, check_batch
from imagenav_gym.rendering.shade import identify, shade
from imagenav_gym.rendering.trace import COLUMNS, ROWS, Pair, trace, view_from
from imagenav_gym.runtime import kernel, run_parallel, thread_count
from imagenav_gym.scenes import Scene, layout

JOB_PIXELS = 25_000  # less than this is drawn sooner than another thread wakes
JOBS_PER_THREAD = 4  # so that none waits long for the last


class CpuRenderer:
    """A `Renderer` that uses `threads` threads: by default `$IMAGENAV_THREADS`, else one for each core."""

    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads or thread_count()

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
        scenes, poses = check_batch(scene, positions, rotations)
        addresses = np.array([scene.words.ctypes.data for scene in scenes], np.int64)
        # Whole packets are drawn, and what overhangs the image is cut off afterwards.
        count, height, width = len(poses), -(-camera.height // ROWS) * ROWS, -(-camera.width // COLUMNS) * COLUMNS
        images = (
            np.empty((count, height, width, 3), np.uint8),
            np.empty((count * depth, height, width), np.float32),
            np.empty((count * instances, height, width), np.int32),
        )
        focal = camera.focal, camera.focal_y
        draw = functools.partial(_draw, addresses, poses, focal, camera.width / 2, camera.height / 2, *images)
        strips = count * height // ROWS
        jobs = max(1, min(count * height * width // JOB_PIXELS, self.threads * JOBS_PER_THREAD))
        run_parallel(
            [functools.partial(draw, strips * job // jobs, strips * (job + 1) // jobs) for job in range(jobs)],
            self.threads,
        )
        return Frames(*(np.ascontiguousarray(image[:, : camera.height, : camera.width]) for image in images))

    def close(self) -> None:
        """It holds nothing."""


@functools.partial(kernel, constants=layout)
def _draw(
    addresses: np.ndarray,
    poses: np.ndarray,
    focal: Pair,
    centre_x: float,
    centre_y: float,
    rgb: np.ndarray,
    depth: np.ndarray,
    instances: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Draw strips `start` to `stop` of the batch. A strip is one row of packets; the frames lie one below another."""
    _, height, width, _ = rgb.shape
    for strip in range(start, stop):
        frame, top = divmod(strip * ROWS, height)
        scene = words_at(addresses[frame])
        view = view_from(poses[frame], focal)
        row = top + ROWS / 2 - centre_y
        for left in range(0, width, COLUMNS):
            column = left + COLUMNS / 2 - centre_x
            hits = trace(scene, view, column, row)
            colors, depths = shade(scene, view, column, row, hits)
            pixel = strip * ROWS * width + left
            store_rows(rgb.ctypes.data + 3 * pixel, 3 * width, colors, COLUMNS, 3)
            if len(depth):
                store_rows(depth.ctypes.data + 4 * pixel, 4 * width, depths, COLUMNS, 4)
            if len(instances):
                store_rows(instances.ctypes.data + 4 * pixel, 4 * width, identify(scene, hits), COLUMNS, 4)
