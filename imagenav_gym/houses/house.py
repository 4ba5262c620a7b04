"""From a seed to a finished house."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from imagenav_gym.errors import ImageNavError
from imagenav_gym.houses.finishing import furnish
from imagenav_gym.houses.layout import Layout
from imagenav_gym.houses.lighting import bake
from imagenav_gym.houses.mesh import Mesh, Placed, build_mesh, split_parts
from imagenav_gym.houses.model import Pose, Vector
from imagenav_gym.houses.plan import Space, draw_plan
from imagenav_gym.houses.style import Designer
from imagenav_gym.scenes.parts import Part

SPLITS = {"train": range(1000), "val": range(1_000_000, 1_000_020), "test": range(2_000_000, 2_000_020)}
GOAL_CATEGORIES = ("chair", "bed", "plant", "toilet", "tv_monitor", "sofa")
ENTRANCES = ("hall", "living_room", "kitchen")  # the first of these with a free outer wall gets the front door


@dataclass(frozen=True)
class Room:
    kind: str
    storey: int  # 0 is the ground floor, where a staircase counts too
    outline: tuple[tuple[float, float], ...]  # the (x, z) corners of its floor
    floor: float  # heights in the world
    ceiling: float


@dataclass(frozen=True)
class HouseObject:
    instance: int  # the id that its faces carry, from 1
    category: str
    room: int  # index into `House.rooms`
    bounds: tuple[Vector, Vector]  # the lowest and the highest corner of its axis-aligned box


@dataclass(frozen=True, eq=False)
class House:
    """A home in world coordinates: metres, +Y up, the ground floor at 0. `objects[i].instance` is `i + 1`."""

    seed: int
    parts: list[Part]
    objects: tuple[HouseObject, ...]
    rooms: tuple[Room, ...]


def _furnished_rooms(d: Designer) -> list[Layout]:
    """Draw plans until one has space for everything that a home must have."""
    two_storeys = d.chance(1 / 3)
    while True:
        layouts: list[Layout] = []
        for space in draw_plan(d, two_storeys):
            entrance = space.kind in ENTRANCES and not space.storey and not any(r.has_front_door for r in layouts)
            if (layout := furnish(d, space, entrance)) is None:
                break
            layouts.append(layout)
        else:
            found = {model.category for layout in layouts for model, _ in layout.root.walk(Pose())}
            if found.issuperset(GOAL_CATEGORIES):
                return layouts


def _number(layouts: list[Layout]) -> list[Placed]:
    """Every model that has solids, in room order, with an instance id if it has a category."""
    placed, count = [], 0
    for room, layout in enumerate(layouts):
        for model, pose in layout.root.walk(Pose()):
            if model.solids:
                count += bool(model.category)
                placed.append(Placed(model, pose, room, count if model.category else 0))
    return placed


def _objects(mesh: Mesh, placed: list[Placed]) -> tuple[HouseObject, ...]:
    starts = np.searchsorted(mesh.owner, np.arange(len(placed)))
    lows, highs = (bound.reduceat(mesh.points, starts, axis=1).T.tolist() for bound in (np.minimum, np.maximum))
    return tuple(
        HouseObject(item.instance, item.model.category, item.room, (tuple(low), tuple(high)))
        for item, low, high in zip(placed, lows, highs, strict=True)
        if item.instance
    )


def _room(space: Space) -> Room:
    x0, floor, z0, x1, ceiling, z1 = (round(value, 3) for value in space.box)
    return Room(space.kind, space.storey, ((x0, z0), (x0, z1), (x1, z1), (x1, z0)), floor, ceiling)


def generate_house(seed: int) -> House:
    """The house of a seed from 0 to 2**32 - 1. It is the same, bit for bit, on every machine."""
    if isinstance(seed, bool) or not isinstance(seed, Integral) or not 0 <= seed < 2**32:
        raise ImageNavError(f"A house's seed must be a whole number from 0 to {2**32 - 1}, not {seed!r}.")
    d = Designer(int(seed))
    layouts = _furnished_rooms(d)
    spaces = [layout.space for layout in layouts]
    placed = _number(layouts)
    mesh = build_mesh(placed, [space.box for space in spaces])
    colors = bake(mesh, placed, spaces, [d.lamplight() for _ in spaces])
    instances = np.array([item.instance for item in placed], np.int32)[mesh.owner]
    return House(int(seed), split_parts(mesh, colors, instances), _objects(mesh, placed), tuple(map(_room, spaces)))
