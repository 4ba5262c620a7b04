"""The ray caster on the CPU's cores."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from imagenav_gym.geometry import Camera
from imagenav_gym.rendering.lanes import store_rows, words_at
from imagenav_gym.rendering.renderer import Frames, check_batch
from imagenav_gym.rendering.shade import identify, shade
from imagenav_gym.rendering.trace import COLUMNS, ROWS, Pair, trace, view_from
from imagenav_gym.runtime import kernel, run_parallel, thread_count
from imagenav_gym.scenes import Scene, layout

JOB_PIXELS = 6_000  # a job has at least so many
SHARED_JOBS = 8  # less work than so many of the smallest jobs is done sooner than another thread wakes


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
        address_of = {scene: scene.words.ctypes.data for scene in set(scenes)}
        addresses = np.array([address_of[scene] for scene in scenes], np.int64)
        # Whole packets are drawn, and what overhangs the image is cut off afterwards.
        count, height, width = len(poses), -(-camera.height // ROWS) * ROWS, -(-camera.width // COLUMNS) * COLUMNS
        images = (
            np.empty((count, height, width, 3), np.uint8),
            np.empty((count * depth, height, width), np.float32),
            np.empty((count * instances, height, width), np.int32),
        )
        focal = camera.focal, camera.focal_y
        draw = functools.partial(_draw, addresses, poses, focal, camera.width / 2, camera.height / 2, *images)
        jobs = _jobs(count * height // ROWS, -(-JOB_PIXELS // (ROWS * width)), self.threads)
        run_parallel([functools.partial(draw, *job) for job in jobs], self.threads)
        return Frames(*(np.ascontiguousarray(image[:, : camera.height, : camera.width]) for image in images))

    def close(self) -> None:
        """It holds nothing."""


def _jobs(strips: int, least: int, threads: int) -> Iterator[tuple[int, int]]:
    """Ranges of strips that shrink towards the end, so that no thread waits long for the last."""
    start, shares = 0, 2 * threads if threads > 1 and strips >= SHARED_JOBS * least else 1
    while start < strips:
        stop = min(start + max((strips - start) // shares, least), strips)
        yield start, stop
        start = stop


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
