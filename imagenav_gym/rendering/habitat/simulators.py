"""Which worker holds which scene. A scene is costly to load, so each one in use has a worker of its own."""

import os
import tempfile
import weakref
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from imagenav_gym.errors import ImageNavError
from imagenav_gym.rendering.habitat.process import WorkerDied, WorkerProcess
from imagenav_gym.scenes import Scene
from imagenav_gym.scenes.cache import cached
from imagenav_gym.scenes.export import encode_glb

KEPT_WORKERS = 16  # or as many as there were scenes in one batch, if that is more
NVIDIA_FILES = ("/dev/nvidiactl", "/dev/dxg")  # on Linux, and in WSL
ANY_DEVICE = -1


@dataclass
class _Holder:
    process: WorkerProcess
    scene: weakref.ref[Scene] | None = None

    @property
    def is_free(self) -> bool:
        """Whether nothing can ask for its scene any more, without loading it again."""
        return self.scene is None or self.scene() is None


class Simulators:
    """Starts its first worker at once, so that a missing habitat-sim is reported before any work is done."""

    def __init__(self) -> None:
        self.version = ""
        self.devices = _devices()  # to try in turn; only the one that worked, once a scene has been loaded
        self._limit = KEPT_WORKERS
        self._holders: dict[Hashable, _Holder] = {None: _Holder(self._start())}  # used longest ago first

    def holding(self, scenes: Sequence[Scene]) -> list[WorkerProcess]:
        """A worker for each of `scenes`, with that scene loaded. Equal scenes share one."""
        names = [_name(scene) for scene in scenes]
        wanted = dict(zip(names, scenes, strict=True))
        self._limit = max(self._limit, len(wanted))
        self._holders = {name: holder for name, holder in self._holders.items() if holder.process.is_open}
        # Scenes that are there come first, so that no other takes their worker.
        for name in sorted(wanted, key=lambda name: name not in self._holders):
            holder = self._holders.pop(name, None) or _Holder(self._load(wanted[name]))
            holder.scene = weakref.ref(wanted[name])
            self._holders[name] = holder
        return [self._holders[name].process for name in names]

    def close(self) -> None:
        while self._holders:
            self._holders.popitem()[1].process.close()

    def _start(self) -> WorkerProcess:
        process = WorkerProcess()
        try:
            self.version = process.call("start", "start").decode()
        except ImageNavError as error:
            raise ImageNavError(
                f"{error} Set $HABITAT_PYTHON to a Python that has habitat-sim 0.2.2 to 0.3.4."
            ) from None
        return process

    def _spare(self) -> WorkerProcess:
        """A free worker, else a new one or, at the limit, the one used longest ago."""
        for name, holder in self._holders.items():
            if holder.is_free:
                return self._holders.pop(name).process
        return (
            self._start() if len(self._holders) < self._limit else self._holders.pop(next(iter(self._holders))).process
        )

    def _load(self, scene: Scene) -> WorkerProcess:
        # Alone in a folder, so that habitat-sim finds no config, navmesh or semantics of its own beside it.
        with tempfile.TemporaryDirectory(prefix="imagenav-") as folder:
            path = Path(folder).absolute() / "scene.glb"
            if scene.stage:
                path.symlink_to(scene.stage)
            else:
                path.write_bytes(_as_glb(scene))
            deaths = []
            for device in self.devices:
                process, task = self._spare(), f"load {scene.stage or scene} on device {device}"
                try:
                    process.call(task, "load", path=str(path), device=device)
                except WorkerDied as error:
                    deaths.append(str(error))
                else:
                    self.devices = [device]
                    return process
        raise ImageNavError(f"{' '.join(deaths)} $HABITAT_DEVICE chooses a CUDA device, or -1 for none.")


def _name(scene: Scene) -> Hashable:
    return weakref.ref(scene) if scene.key is None else repr(scene.key)


def _as_glb(scene: Scene) -> bytes:
    if scene.key is None:
        return encode_glb(scene.parts())
    return cached(("glb", scene.key), lambda: np.frombuffer(encode_glb(scene.parts()), np.uint8)).tobytes()


def _devices() -> list[int]:
    """Builds for EGL need -1 where there is no NVIDIA GPU. Builds for a desktop take only 0."""
    if chosen := os.environ.get("HABITAT_DEVICE"):
        if not (chosen.isdecimal() or chosen == str(ANY_DEVICE)):
            raise ImageNavError(f"$HABITAT_DEVICE must be a CUDA device's number, or -1 for none, not {chosen!r}.")
        return [int(chosen)]
    if any(Path(name).exists() for name in NVIDIA_FILES):
        return list(dict.fromkeys([int(os.environ.get("LOCAL_RANK") or 0), 0, ANY_DEVICE]))
    return [ANY_DEVICE, 0]
