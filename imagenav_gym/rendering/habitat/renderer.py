"""Frames, and navmeshes, from habitat-sim."""

import math
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from imagenav_gym.geometry import MAX_RESOLUTION, Camera
from imagenav_gym.rendering.habitat.process import WorkerProcess
from imagenav_gym.rendering.habitat.simulators import Simulators
from imagenav_gym.rendering.habitat.worker import frame_type
from imagenav_gym.rendering.renderer import Frames, check_batch
from imagenav_gym.scenes import Scene

REQUEST_FRAMES, REQUEST_PIXELS = 64, 1 << 24  # at most, so that one time limit suits every request


class HabitatRenderer:
    """A `Renderer` that draws with the habitat-sim in `$HABITAT_PYTHON`. It gives no instance ids.

    The scenes of a batch are drawn at the same time, each in its own process, so `threads` has no effect.
    After an error, `close` or a fork, the next call starts the workers that it needs. Use it from one thread at a time.
    """

    def __init__(self, threads: int | None = None) -> None:
        self.simulators = Simulators()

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
        poses[:, 3:] /= np.abs(poses[:, 3:]).max(axis=1, keepdims=True)  # so that the squares stay in range
        poses[:, 3:] /= np.linalg.norm(poses[:, 3:], axis=1, keepdims=True)
        size = camera.height, camera.width
        frames = Frames(
            np.empty((len(poses), *size, 3), np.uint8),
            np.empty((len(poses) * depth, *size), np.float32),
            np.empty((0, *size), np.int32),
        )
        rows = defaultdict(list)
        for row, process in enumerate(self.simulators.holding(scenes)):
            rows[process].append(row)
        square = _with_square_pixels(camera)
        step = min(REQUEST_FRAMES, max(1, REQUEST_PIXELS // (square.width * square.height)))
        for start in range(0, max(map(len, rows.values()), default=0), step):
            shares = {process: own[start : start + step] for process, own in rows.items() if len(own) > start}
            for share, drawn in zip(shares.values(), _draw(shares, square, poses, depth), strict=True):
                frames.rgb[share] = _resample(drawn["rgb"], square, camera, Image.Resampling.BILINEAR)
                if depth:  # a blend of two depths would be a point on neither surface
                    frames.depth[share] = _resample(drawn["depth"], square, camera, Image.Resampling.NEAREST)
        return frames

    def build_navmesh(self, scene: Scene, radius: float, height: float) -> bytes:
        """The content of the `.navmesh` file that Habitat's own Recast makes for a body."""
        (process,) = self.simulators.holding([scene])
        with tempfile.TemporaryDirectory(prefix="imagenav-") as folder:
            path = Path(folder).absolute() / "scene.navmesh"
            task = f"build a navmesh for {scene.stage or scene}"
            process.call(task, "navmesh", radius=float(radius), height=float(height), path=str(path))
            return path.read_bytes()

    def close(self) -> None:
        self.simulators.close()


def _draw(shares: dict[WorkerProcess, list[int]], camera: Camera, poses: np.ndarray, depth: bool) -> list[np.ndarray]:
    """Have each worker draw its rows of `poses`, all at once."""
    width, height, depth = int(camera.width), int(camera.height), bool(depth)
    view = {"width": width, "height": height, "hfov": float(camera.hfov), "depth": depth}
    try:
        for process, rows in shares.items():
            process.ask("draw", "render", poses=poses[rows].tolist(), **view)
        return [np.frombuffer(process.answer(), frame_type(width, height, depth)) for process in shares]
    except BaseException:
        for process in shares:  # an answer that is still to come would be taken for the next one
            process.close()
        raise


def _with_square_pixels(camera: Camera) -> Camera:
    """The smallest camera that habitat-sim can draw which sees all that `camera` does, and as finely."""
    if camera.vfov is None:
        return camera
    across, down = camera.width / camera.focal, camera.height / camera.focal_y  # of the picture at a distance of 1
    focal = min(max(camera.focal, camera.focal_y), MAX_RESOLUTION / max(across, down))
    width, height = (max(1, math.ceil(side * focal - 1e-6)) for side in (across, down))
    return Camera(width, height, math.degrees(2 * math.atan(width / 2 / focal)))


def _resample(images: np.ndarray, square: Camera, camera: Camera, method: Image.Resampling) -> ArrayLike:
    """What `camera` sees, from the images that `square` drew."""
    if square == camera:
        return images
    left = max(0.0, square.width - camera.width * square.focal / camera.focal) / 2
    top = max(0.0, square.height - camera.height * square.focal / camera.focal_y) / 2
    box = left, top, square.width - left, square.height - top
    return [np.asarray(Image.fromarray(image).resize((camera.width, camera.height), method, box)) for image in images]
