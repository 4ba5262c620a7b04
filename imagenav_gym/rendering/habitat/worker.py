"""The program that runs habitat-sim 0.2.2 to 0.3.4: `python worker.py SOCKET_FD`.

It imports only NumPy and habitat-sim, and runs on Python 3.9. It answers each request on the socket with one
message: the bytes that the `Session` method of that name returns, or an error. Standard output is left to habitat-sim.
"""

from __future__ import annotations

import json
import socket
import struct
import sys
import traceback
from typing import Any

import numpy as np

SIZES = struct.Struct("<QQ")  # of a message's JSON fields, and of the bytes that follow them


def send(channel: socket.socket, fields: dict[str, Any], data: bytes = b"") -> None:
    text = json.dumps(fields).encode()
    channel.sendall(SIZES.pack(len(text), len(data)) + text + data)


def receive(channel: socket.socket) -> tuple[dict[str, Any], bytearray]:
    """The next message's fields and bytes. Raises EOFError if the other end is closed."""
    text_size, data_size = SIZES.unpack(_read(channel, SIZES.size))
    return json.loads(_read(channel, text_size)), _read(channel, data_size)


def _read(channel: socket.socket, size: int) -> bytearray:
    data = bytearray(size)
    rest = memoryview(data)
    while rest:
        count = channel.recv_into(rest)
        if not count:
            raise EOFError
        rest = rest[count:]
    return data


def frame_type(width: int, height: int, depth: bool) -> np.dtype:
    """One frame of a reply to `render`."""
    return np.dtype([("rgb", "u1", (height, width, 3)), ("depth", "<f4", (height * depth, width))])


class Session:
    """One simulator, which holds one scene at a time."""

    def __init__(self) -> None:
        self.habitat: Any = None
        self.sim: Any = None

    def start(self) -> bytes:
        """Import habitat-sim, and return its version."""
        import habitat_sim

        self.habitat = habitat_sim
        return str(habitat_sim.__version__).encode()

    def load(self, path: str, device: int) -> bytes:
        """Load a Z-up .glb on a CUDA device or, for -1, on whatever EGL offers."""

        class Simulator(self.habitat.Simulator):  # type: ignore[name-defined]
            def _config_pathfinder(self, config: Any) -> None:
                """Up to 0.2.4 this builds a navmesh for every scene that has none, which drawing does not need."""

        self.close()  # `reconfigure` would keep every scene that was ever loaded in memory
        settings = self.habitat.SimulatorConfiguration()
        settings.scene_id = path
        settings.gpu_device_id = device
        settings.enable_physics = False
        settings.load_semantic_mesh = False
        # Textures are loaded only for a simulator that starts with a colour sensor.
        agent = self.habitat.AgentConfiguration(sensor_specifications=[self._spec("first", "rgb", 16, 16)])
        self.sim = Simulator(self.habitat.Configuration(settings, [agent]))
        return b""

    def render(self, width: int, height: int, hfov: float, depth: bool, poses: list[list[float]]) -> bytes:
        """A frame for each pose, which is a position and then an xyzw quaternion of length 1."""
        agent = self.sim.get_agent(0)
        sensors = {kind: self._sensor(kind, width, height, hfov) for kind in (["rgb", "depth"] if depth else ["rgb"])}
        frames = np.empty(len(poses), frame_type(width, height, depth))
        for index, pose in enumerate(poses):
            agent.set_state(self.habitat.AgentState(position=np.array(pose[:3], np.float32), rotation=pose[3:]))
            # `get_sensor_observations` makes these two calls too, but for the sensors of every size.
            for kind, sensor in sensors.items():
                sensor.draw_observation()
                image = sensor.get_observation()
                frames[kind][index] = image[..., :3] if kind == "rgb" else image
        return frames.tobytes()

    def navmesh(self, radius: float, height: float, path: str) -> bytes:
        """Build the scene's navmesh for a body, with Habitat's other settings at their defaults, and save it."""
        settings = self.habitat.NavMeshSettings()
        settings.set_defaults()
        settings.agent_radius = radius
        settings.agent_height = height
        if not self.sim.recompute_navmesh(self.sim.pathfinder, settings):
            raise RuntimeError("Recast built no navmesh")
        if not self.sim.pathfinder.save_nav_mesh(path):
            raise RuntimeError(f"cannot write {path}")
        return b""

    def close(self) -> None:
        if self.sim is not None:
            self.sim.close()
            self.sim = None

    def _sensor(self, kind: str, width: int, height: int, hfov: float) -> Any:
        """A sensor's size is fixed, so there is one for each size. Its field of view is only a matrix."""
        uuid = f"{kind}_{width}x{height}"
        if uuid not in self.sim._sensors:
            self.sim.add_sensor(self._spec(uuid, kind, width, height))
        self.sim.get_agent(0)._sensors[uuid].fov = hfov
        return self.sim._sensors[uuid]

    def _spec(self, uuid: str, kind: str, width: int, height: int) -> Any:
        spec = self.habitat.CameraSensorSpec()
        spec.uuid = uuid
        spec.sensor_type = self.habitat.SensorType.COLOR if kind == "rgb" else self.habitat.SensorType.DEPTH
        spec.channels = 4 if kind == "rgb" else 1
        spec.resolution = [height, width]
        spec.position = [0.0, 0.0, 0.0]  # the agent's pose is the camera's
        return spec


def serve(channel: socket.socket) -> None:
    session = Session()
    while True:
        try:
            request, _ = receive(channel)
        except EOFError:
            return session.close()
        try:
            data = getattr(session, request.pop("call"))(**request)
        except Exception as error:
            traceback.print_exc()
            send(channel, {"error": f"{type(error).__name__}: {error}"})
        else:
            send(channel, {}, data)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
