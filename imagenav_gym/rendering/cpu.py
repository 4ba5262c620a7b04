"""The ray caster on the CPU's cores."""

import functools
import os
import threading
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from imagenav_gym.geometry import Camera
from imagenav_gym.rendering.crew import Crew, claim
from imagenav_gym.rendering.lanes import store_rows, words_at
from imagenav_gym.rendering.renderer import Frames, check_batch
from imagenav_gym.rendering.shade import identify, shade
from imagenav_gym.rendering.trace import COLUMNS, ROWS, trace, view_from
from imagenav_gym.runtime import array_at, kernel, thread_count
from imagenav_gym.scenes import Scene, layout

THREAD_PIXELS = 24_000  # fewer are drawn before another thread has woken
JOB = np.dtype(
    [
        *((name, "f8") for name in ("focal_x", "focal_y", "centre_x", "centre_y")),
        *((name, "i8") for name in ("frames", "height", "width")),
        *((name, "i8") for name in ("scenes", "poses", "rgb", "depth", "instances")),  # addresses, or 0 for no image
    ]
)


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
        meanwhile: Callable[[], object] = lambda: None,
    ) -> Frames:
        """The calling thread runs `meanwhile` while the others begin to draw."""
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
        arrays = addresses, np.ascontiguousarray(poses), *images
        lens = camera.focal, camera.focal_y, camera.width / 2, camera.height / 2
        job = *lens, count, height, width, *(array.ctypes.data if len(array) else 0 for array in arrays)
        crew = _crew(os.getpid(), threading.get_ident(), self.threads)
        crew.start(job, (scenes, arrays), count * height // ROWS, count * height * width // THREAD_PIXELS)
        meanwhile()
        crew.finish()
        if (height, width) == (camera.height, camera.width):
            return Frames(*images)
        return Frames(*(np.ascontiguousarray(image[:, : camera.height, : camera.width]) for image in images))

    def close(self) -> None:
        """It holds nothing."""


@functools.lru_cache(64)
def _crew(process: int, caller: int, threads: int) -> Crew:
    """One for each calling thread, and for each process, because a forked child has none of its parent's threads."""
    return Crew(_draw, JOB, threads)


@functools.partial(kernel, constants=layout)
def _draw(board: np.ndarray, counters: np.ndarray, thread: int) -> None:
    """One thread's share. A strip is one row of packets; the frames lie one below another."""
    start, stop = claim(counters, thread, np.intp(0))  # type: ignore[arg-type]
    while start < stop:
        job = board[0]
        height, width, rgb, depth, instances = job.height, job.width, job.rgb, job.depth, job.instances
        scenes, poses = array_at(job.scenes, (job.frames,), np.int64), array_at(job.poses, (job.frames, 7), np.float64)
        for strip in range(start, stop):
            frame, top = divmod(strip * ROWS, height)
            scene = words_at(scenes[frame])
            view = view_from(poses[frame], (job.focal_x, job.focal_y))
            row = top + ROWS / 2 - job.centre_y
            for left in range(0, width, COLUMNS):
                column = left + COLUMNS / 2 - job.centre_x
                hits = trace(scene, view, column, row)
                colors, depths = shade(scene, view, column, row, hits)
                pixel = strip * ROWS * width + left
                store_rows(rgb + 3 * pixel, 3 * width, colors, COLUMNS, 3)
                if depth:
                    store_rows(depth + 4 * pixel, 4 * width, depths, COLUMNS, 4)
                if instances:
                    store_rows(instances + 4 * pixel, 4 * width, identify(scene, hits), COLUMNS, 4)
        start, stop = claim(counters, thread, stop - start)
