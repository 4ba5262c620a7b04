"""The rules of a benchmark. Scores can be compared only when they were made under equal protocols."""

import dataclasses
import enum
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import numpy as np

from imagenav_gym.errors import ImageNavError, check_options
from imagenav_gym.geometry import Camera

Positive = Annotated[float, msgspec.Meta(gt=0, le=1000)]
Angle = Annotated[float, msgspec.Meta(gt=0, le=180)]
Count = Annotated[int, msgspec.Meta(gt=0)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Action(enum.IntEnum):
    """Habitat's discrete actions. ImageNav has the first four."""

    STOP = 0
    FORWARD = 1
    LEFT = 2
    RIGHT = 3
    LOOK_UP = 4
    LOOK_DOWN = 5


@dataclass(frozen=True)
class Protocol:
    """Camera, body, motion and success rule, in metres and degrees. The defaults are the DEBiT paper's."""

    width: Count = 112
    height: Count = 112
    hfov: Positive = 90.0
    camera_height: Positive = 1.25
    body_radius: Positive = 0.1
    body_height: Positive = 1.5
    forward_step: Positive = 0.25
    turn_angle: Angle = 10.0
    sliding: bool = False
    max_steps: Count = 1000
    success_distance: Positive = 1.0
    tilt_angle: Angle = 30.0
    input_size: Count | None = None  # draw views and goals straight at this size, squeezed into a square

    @property
    def camera(self) -> Camera:
        """The camera that observations are drawn with."""
        return self.at_input_size(Camera(self.width, self.height, self.hfov))

    def at_input_size(self, camera: Camera) -> Camera:
        return camera.resized(self.input_size, self.input_size) if self.input_size else camera

    @property
    def finest_texel(self) -> float:
        """The metres that a pixel covers at the body's radius, nearer than which the camera never comes to a wall."""
        return self.body_radius / max(self.camera.focal, self.camera.focal_y)

    @property
    def body(self) -> tuple[float, float]:
        return self.body_radius, self.body_height

    @property
    def turn(self) -> float:
        """The turn angle in radians."""
        return math.radians(self.turn_angle)


FIELDS = [field.name for field in dataclasses.fields(Protocol)]
_ZSON = Protocol(128, 128, turn_angle=30.0, max_steps=500)
_FGPROMPT = replace(_ZSON, sliding=True)
_CHALLENGE = Protocol(480, 640, 42.0, 1.31, body_radius=0.17, body_height=1.41, turn_angle=30.0, success_distance=0.1)
_IEVE = Protocol(640, 480, 79.0, 1.31, body_height=1.31, turn_angle=30.0, sliding=True)
PRESETS = {
    "debit": Protocol(),
    "debit-released": Protocol(224, 224),
    "fgprompt": _FGPROMPT,
    "regnav": _FGPROMPT,
    "zson": _ZSON,
    "instance-v1": Protocol(640, 480, 79.0, 0.88, 0.18, body_height=0.88, turn_angle=30.0, success_distance=0.1),
    "instance-v2": replace(_CHALLENGE, width=360),
    "instance-v3": _CHALLENGE,
    "ieve": _IEVE,
    "unigoal": _IEVE,
}


@dataclass(frozen=True)
class TeamProtocol:
    """The rules of the multi-robot tasks, in metres, degrees and seconds. docs/multi-robot.md explains each."""

    robots: Annotated[int, msgspec.Meta(ge=2, le=16)] = 5
    max_steps: Annotated[int, msgspec.Meta(gt=0, le=100_000)] = 150
    rate: Positive = 15.0  # steps a second
    speed: Annotated[float, msgspec.Meta(ge=0.01, le=5)] = 0.6  # of roaming robots, and of a leader
    # Cameras and bodies.
    width: Count = 224
    height: Count = 224
    hfov: Positive = 120.0
    mount: Literal["level", "varied", "6d"] = "varied"
    camera_height: Positive = 1.25  # of a level mount
    body_radius: Positive = 0.1
    body_height: Positive = 1.5
    # The radio.
    radio_range: Positive = 10.0
    message_bytes: Count = 6208  # 128 × 24 float16 values, and room for a header
    bandwidth: Annotated[float, msgspec.Meta(ge=1, le=1e12)] = 6e6  # bits a second, for the whole team
    loss: Share = 0.0
    delay: Annotated[float, msgspec.Meta(ge=0, le=1000)] = 0.0
    max_age: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 15  # steps, after which a message is dropped
    # Relative localization.
    spread: Positive = 2.0  # how far from the first robot's start all of them stay
    maps: bool = False  # whether an action holds bird's-eye maps too
    # Formation.
    trajectory: Literal["mixed", "eight", "rectangle", "route"] = "mixed"
    spacing: Positive = 0.4
    leader_turn: Annotated[float, msgspec.Meta(ge=0, le=360)] = 20.0  # degrees a second, at most

    @property
    def camera(self) -> Camera:
        return Camera(self.width, self.height, self.hfov)

    @property
    def finest_texel(self) -> float:
        """The metres that a pixel covers at the body's radius."""
        return self.body_radius / self.camera.focal

    @property
    def body(self) -> tuple[float, float]:
        return self.body_radius, self.body_height


TEAM_FIELDS = [field.name for field in dataclasses.fields(TeamProtocol)]
TEAM_PRESETS = {
    "covisnet": TeamProtocol(),
    "covisnet-6d": TeamProtocol(mount="6d"),
    "covisnet-level": TeamProtocol(mount="level"),
    "formation": TeamProtocol(robots=3, max_steps=300, mount="level"),
}

Rules = TypeVar("Rules", Protocol, TeamProtocol)


def make_protocol(protocol: Protocol | str | Mapping[str, Any] = "debit", **changes: Any) -> Protocol:
    """A preset by name, a protocol, or a protocol's stored fields, with `changes` checked and applied."""
    return _make(Protocol, PRESETS, protocol, changes)


def make_team_protocol(protocol: TeamProtocol | str | Mapping[str, Any] = "covisnet", **changes: Any) -> TeamProtocol:
    """`make_protocol` for the multi-robot tasks."""
    return _make(TeamProtocol, TEAM_PRESETS, protocol, changes)


def _make(kind: type[Rules], presets: Mapping[str, Rules], protocol: Any, changes: Mapping[str, Any]) -> Rules:
    if not isinstance(protocol, kind | Mapping):
        if not (isinstance(protocol, str) and protocol in presets):
            raise ImageNavError(f"There is no protocol {protocol!r}. Choose from: {', '.join(presets)}.")
        protocol = presets[protocol]
    fields = {**(dataclasses.asdict(protocol) if isinstance(protocol, kind) else protocol), **changes}
    check_options(fields, [field.name for field in dataclasses.fields(kind)])
    plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in fields.items()}
    try:
        return msgspec.convert(plain, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ImageNavError(f"Bad protocol option: {error}.") from None
