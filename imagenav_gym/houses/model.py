"""Things made of painted shapes, each in its own frame: +Y up, front towards +Z, angles in whole degrees."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from imagenav_gym.houses import shapes
from imagenav_gym.houses.shapes import COS, SIN, Profile, Shape
from imagenav_gym.scenes.parts import Texture

Vector = tuple[float, float, float]
Color = tuple[float, float, float]
Turn = tuple[int, int, int]  # yaw about Y, after pitch about X (the top moves forward), after roll about Z
UPRIGHT: Turn = (0, 0, 0)
FACE_UP: Turn = (0, -90, 0)  # lays a panel flat; its height then runs towards -Z


class Box(NamedTuple):
    x0: float
    y0: float
    z0: float
    x1: float
    y1: float
    z1: float


class Pose(NamedTuple):
    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    yaw: int = 0

    def moved(self, x: float = 0.0, y: float = 0.0, z: float = 0.0, yaw: int = 0) -> "Pose":
        """A pose given in this one's frame."""
        sin, cos = SIN[self.yaw % 360], COS[self.yaw % 360]
        return Pose(self.x + cos * x + sin * z, self.y + y, self.z - sin * x + cos * z, (self.yaw + yaw) % 360)

    def around(self, box: Box) -> Box:
        """The axis-aligned bounds of a box given in this frame."""
        sin, cos = SIN[self.yaw % 360], COS[self.yaw % 360]
        x0, y0, z0, x1, y1, z1 = box
        x, z, across, deep = (x0 + x1) / 2, (z0 + z1) / 2, (x1 - x0) / 2, (z1 - z0) / 2
        x, z = self.x + cos * x + sin * z, self.z - sin * x + cos * z
        across, deep = abs(cos) * across + abs(sin) * deep, abs(sin) * across + abs(cos) * deep
        return Box(x - across, self.y + y0, z - deep, x + across, self.y + y1, z + deep)


class Paint(NamedTuple):
    """A colour, times a texture that repeats every `repeat` metres or, with `repeat` 0, is stretched to fit."""

    color: Color = (1.0, 1.0, 1.0)
    texture: Texture | None = None
    repeat: float = 0.0
    glows: bool = False  # keeps its colour whatever the light

    def shaded(self, factor: float) -> "Paint":
        red, green, blue = self.color
        return Paint((red * factor, green * factor, blue * factor), self.texture, self.repeat, self.glows)


class Solid(NamedTuple):
    """A shape scaled to `size`, turned about the middle of its base, and with that point at `at`."""

    shape: Shape
    paint: Paint
    at: Vector
    size: Vector = (1.0, 1.0, 1.0)
    turn: Turn = UPRIGHT
    bevel: float = 0.0

    def bounds(self) -> tuple[float, ...]:
        (x, y, z), (width, height, depth) = self.at, self.size
        if self.turn == UPRIGHT:
            return x - width / 2, y, z - depth / 2, x + width / 2, y + height, z + depth / 2
        yaw, pitch, roll = self.turn
        left, right, low, high = _turned(-width / 2, width / 2, 0, height, roll)
        low, high, back, front = _turned(low, high, -depth / 2, depth / 2, pitch)
        back, front, left, right = _turned(back, front, left, right, yaw)
        return x + left, y + low, z + back, x + right, y + high, z + front


def _turned(a0: float, a1: float, b0: float, b1: float, degrees: int) -> tuple[float, float, float, float]:
    """The bounds of a rectangle after it is turned from axis a towards axis b."""
    if not degrees:
        return a0, a1, b0, b1
    box = Pose(yaw=degrees).around(Box(b0, 0, a0, b1, 0, a1))
    return box.z0, box.z1, box.x0, box.x1


@dataclass(eq=False)
class Model:
    """Solids, and other models that stand on or by them. One with a category becomes an object of the house.

    Bounds are remembered, so finish a model before asking for them.
    """

    category: str = ""
    solids: list[Solid] = field(default_factory=list)
    children: list[tuple["Model", Pose]] = field(default_factory=list)
    shadow: float = 0.55  # how much light it takes from what lies next to it
    bulk: float = math.inf  # above this height it is too slight to cast a shadow
    bulb: Vector | None = None  # where it gives light

    def add(self, shape: Shape, paint: Paint, at: Vector, size: Vector, turn: Turn = UPRIGHT) -> None:
        self.solids.append(Solid(shape, paint, at, size, turn))

    def box(self, paint: Paint, at: Vector, size: Vector, bevel: float = 0.0, turn: Turn = UPRIGHT) -> None:
        bevel = min(bevel, 0.45 * min(size)) if bevel else 0.0
        self.solids.append(Solid(shapes.cuboid(bevel > 0), paint, at, size, turn, bevel))

    def round(
        self,
        paint: Paint,
        at: Vector,
        width: float,
        height: float,
        profile: Profile = shapes.CYLINDER,
        sides: int = 8,
        turn: Turn = UPRIGHT,
    ) -> None:
        self.add(shapes.lathe(profile, sides), paint, at, (width, height, width), turn)

    def panel(self, paint: Paint, at: Vector, width: float, height: float, turn: Turn = UPRIGHT) -> None:
        self.add(shapes.panel(), paint, at, (width, height, 0.001), turn)

    def disc(self, paint: Paint, at: Vector, width: float, turn: Turn = UPRIGHT) -> None:
        self.add(shapes.disc(12), paint, at, (width, width, 0.001), turn)

    def attach(self, child: "Model", x: float = 0.0, y: float = 0.0, z: float = 0.0, yaw: int = 0) -> None:
        self.children.append((child, Pose(x, y, z, yaw % 360)))

    def walk(self, pose: Pose) -> Iterator[tuple["Model", Pose]]:
        """This model at `pose`, and everything attached to it."""
        yield self, pose
        for child, place in self.children:
            yield from child.walk(pose.moved(*place))

    @cached_property
    def boxes(self) -> list[Box]:
        """The bounds of its own solids, then those of each attached model."""
        own = [_union([solid.bounds() for solid in self.solids])] if self.solids else []
        return own + [pose.around(box) for child, pose in self.children for box in child.boxes]

    @cached_property
    def bounds(self) -> Box:
        return _union(list(self.boxes))

    @property
    def width(self) -> float:
        return self.bounds.x1 - self.bounds.x0

    @property
    def depth(self) -> float:
        return self.bounds.z1 - self.bounds.z0


def _union(boxes: list[tuple[float, ...]]) -> Box:
    x0, y0, z0, x1, y1, z1 = zip(*boxes, strict=True)
    return Box(min(x0), min(y0), min(z0), max(x1), max(y1), max(z1))
