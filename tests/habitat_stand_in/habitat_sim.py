"""Just enough of habitat-sim's interface to test the worker and its handling. It needs only NumPy, on Python 3.9.

It draws depth and base colour factors, from files without node transforms. In the folder `$STAND_IN`, it appends what
it does to `events`, takes a fault such as `draw hang` from `fault`, and saves `built.navmesh` as every navmesh.
"""

import ctypes
import enum
import json
import os
import shutil
import signal
import struct
import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

__version__ = "0.0-stand-in"
FOLDER = Path(os.environ["STAND_IN"])


def happen(event, **details):
    """Record an event, make noise on both streams as habitat-sim does, and fail if told to."""
    with (FOLDER / "events").open("a") as file:
        print(json.dumps({"event": event, "pid": os.getpid(), **details}), file=file)
    os.write(1, b"Renderer: stand-in \xff\x00\n")
    os.write(2, b"[Warning] nothing is real\n")
    fault = (FOLDER / "fault").read_text() if (FOLDER / "fault").exists() else ""
    if fault == f"{event} raise":
        raise AssertionError("ESP_CHECK failed")
    if fault == f"{event} crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == f"{event} hang":
        ctypes.PyDLL(None).sleep(600)  # which keeps the GIL, as native code does
    if fault == f"{event} on {details.get('device')}":
        sys.exit("WindowlessContext: Unable to create windowless context")


happen("import", python=list(sys.version_info[:2]))


class SensorType(enum.Enum):
    COLOR = 1
    DEPTH = 2


class SimulatorConfiguration:
    __slots__ = ("enable_physics", "gpu_device_id", "load_semantic_mesh", "scene_id")


class CameraSensorSpec:
    __slots__ = ("channels", "position", "resolution", "sensor_type", "uuid")


class NavMeshSettings:
    __slots__ = ("agent_height", "agent_radius")

    def set_defaults(self):
        self.agent_radius, self.agent_height = 0.1, 1.5


@dataclass
class AgentConfiguration:
    sensor_specifications: list


@dataclass
class Configuration:
    sim_cfg: SimulatorConfiguration
    agents: list


@dataclass
class AgentState:
    position: np.ndarray
    rotation: list


@dataclass
class Lens:
    fov: float = 90.0


@dataclass
class Agent:
    _sensors: dict = field(default_factory=dict)

    def set_state(self, state):
        assert abs(np.linalg.norm(state.rotation) - 1) < 1e-5
        self.state = state


class Sensor:
    def __init__(self, sim, spec):
        self.sim, self.spec = sim, spec

    def draw_observation(self):
        happen("draw")
        agent = self.sim.get_agent(0)
        position = agent.state.position + self.spec.position
        fov = agent._sensors[self.spec.uuid].fov
        self.rgb, self.depth = self.sim.draw(*self.spec.resolution, fov, position, agent.state.rotation)

    def get_observation(self):
        if self.spec.sensor_type == SensorType.DEPTH:
            return self.depth.astype(np.float32)
        return np.dstack([self.rgb, np.full(self.depth.shape, 255)]).astype(np.uint8)


class PathFinder:
    def save_nav_mesh(self, path):
        return bool(shutil.copy(FOLDER / "built.navmesh", path))


class Simulator:
    def __init__(self, config):
        path = Path(config.sim_cfg.scene_id)
        beside = [other.name for other in path.parent.iterdir() if other != path]
        happen("load", device=config.sim_cfg.gpu_device_id, file=str(path.resolve()), beside=beside)
        self.read(path)
        self.agent, self._sensors, self.pathfinder = Agent(), {}, PathFinder()
        for spec in config.agents[0].sensor_specifications:
            self.add_sensor(spec)

    def add_sensor(self, spec):
        assert spec.uuid not in self._sensors
        happen("sensor")
        self._sensors[spec.uuid], self.agent._sensors[spec.uuid] = Sensor(self, spec), Lens()

    def get_agent(self, index):
        return [self.agent][index]

    def recompute_navmesh(self, pathfinder, settings):
        happen("navmesh", body=[settings.agent_radius, settings.agent_height])
        return (FOLDER / "built.navmesh").exists()

    def close(self):
        happen("close")

    def read(self, path):
        data = path.read_bytes()
        size = struct.unpack_from("<I", data, 12)[0]
        tree = json.loads(data[20 : 20 + size])

        def values(index, width):
            accessor = tree["accessors"][index]
            start = tree["bufferViews"][accessor["bufferView"]].get("byteOffset", 0) + accessor.get("byteOffset", 0)
            dtype = {5123: "<u2", 5125: "<u4", 5126: "<f4"}[accessor["componentType"]]
            return np.frombuffer(data, dtype, accessor["count"] * width, 28 + size + start).reshape(-1, 3)

        corners, self.colours = [], []
        for primitive in (primitive for mesh in tree["meshes"] for primitive in mesh["primitives"]):
            corners.append(values(primitive["attributes"]["POSITION"], 3)[values(primitive["indices"], 1)])
            base = tree["materials"][primitive["material"]]["pbrMetallicRoughness"]
            self.colours += [base.get("baseColorFactor", [1, 1, 1])[:3]] * len(corners[-1])
        self.corners = np.concatenate(corners)[..., [0, 2, 1]] * [1.0, 1, -1]  # a .glb is Z-up

    def draw(self, height, width, fov, position, rotation):
        focal = width / 2 / np.tan(np.radians(fov) / 2)
        rows, columns = np.indices((height, width)).reshape(2, -1) + 0.5
        rays = np.stack([columns - width / 2, height / 2 - rows, np.full(len(rows), -focal)], axis=1) / focal
        rays += 2 * np.cross(rotation[:3], np.cross(rotation[:3], rays) + rotation[3] * rays)
        # A ray hits a triangle's front if it passes inside each of the planes through the eye and an edge.
        a, b, c = (self.corners - position).swapaxes(0, 1)
        sides = np.array([rays @ np.cross(*edge).T for edge in ((a, b), (b, c), (c, a))])
        with np.errstate(all="ignore"):
            depths = np.sum(a * np.cross(b, c), axis=1) / sides.sum(axis=0)
        depths[~((sides <= 0).all(axis=0) & (depths > 0.01))] = np.inf
        hit = np.isfinite(depths.min(axis=1))
        rgb = np.rint(255 * np.array(self.colours)[depths.argmin(axis=1)]) * hit[:, None]
        return rgb.reshape(height, width, 3), np.where(hit, depths.min(axis=1), 0).reshape(height, width)
