"""Floor plans: rectangular rooms along a hall, and the doorways and windows in their walls.

Rooms are laid out in whole decimetres on the centre lines of their walls, and handed on in metres.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

from imagenav_gym.houses.dice import Dice
from imagenav_gym.houses.model import Box, Pose

STOREY_HEIGHT = 2.88
WALL = 0.12  # thickness
MAX_ROOMS = 12
MIN_CONTACT = 14  # decimetres of shared wall that a door needs
DAY_ROOMS = ("living_room", "dining_room", "kitchen")
SIZES = {  # decimetres: the ranges of the width along the hall, and of the depth
    "living_room": ((46, 60), (37, 46)),
    "dining_room": ((34, 42), (35, 44)),
    "kitchen": ((32, 46), (34, 44)),
    "bedroom": ((34, 44), (35, 44)),
    "child_room": ((29, 36), (32, 42)),
    "study": ((27, 35), (30, 40)),
    "bathroom": ((24, 30), (28, 34)),
    "toilet": ((17, 20), (24, 28)),
    "laundry": ((21, 25), (26, 32)),
    "hall": ((15, 17), (30, 44)),
    "stairs": ((24, 24), (33, 33)),
}
ANNEXES = {"toilet": "bedroom", "laundry": "kitchen", "study": "living_room"}  # may be reached through that room


class Opening(NamedTuple):
    """A hole in a wall, in metres: `along` is from the wall's middle, heights are from the room's floor."""

    kind: Literal["door", "arch", "window"]
    along: float
    width: float
    bottom: float
    top: float
    owned: bool = True  # of the two rooms that share a doorway, one holds its frame and its leaf

    def span(self, margin: float = 0.0) -> tuple[float, float]:
        return self.along - self.width / 2 - margin, self.along + self.width / 2 + margin


class Wall(NamedTuple):
    """A room's wall. `pose` is at the middle of its foot, with +Z into the room."""

    pose: Pose
    length: float
    reach: float  # the distance to the opposite wall
    openings: list[Opening]
    outer: list[tuple[float, float]]  # the stretches that face outdoors


@dataclass(frozen=True)
class Space:
    """An empty room."""

    kind: str
    storey: int
    box: Box
    walls: tuple[Wall, ...]

    @cached_property
    def centre(self) -> Pose:
        return Pose((self.box.x0 + self.box.x1) / 2, self.box.y0, (self.box.z0 + self.box.z1) / 2)

    @property
    def longest_wall(self) -> Wall:
        return max(self.walls, key=lambda wall: wall.length)

    @property
    def height(self) -> float:
        return self.box.y1 - self.box.y0


@dataclass(frozen=True, eq=False)
class _Cell:
    """A room on the drawing board. `parent` is the room that it is entered from."""

    kind: str
    x: tuple[int, int]
    z: tuple[int, int]
    parent: "_Cell | None" = field(default=None, repr=False)
    storey: int = 0

    @property
    def area(self) -> int:
        return (self.x[1] - self.x[0]) * (self.z[1] - self.z[0])

    def is_on(self, storey: int) -> bool:
        return self.storey == storey or self.kind == "stairs"

    def facing(self, side: int, other: "_Cell", within: int = 0) -> tuple[int, int] | None:
        """The stretch of a wall (0: -Z, 1: -X, 2: +Z, 3: +X) that has `other` at most `within` behind it."""
        mine, theirs = (self.x, other.x) if side % 2 else (self.z, other.z)
        gap = mine[0] - theirs[1] if side < 2 else theirs[0] - mine[1]
        low, high = _common(self.z, other.z) if side % 2 else _common(self.x, other.x)
        return (low, high) if 0 <= gap <= within and low < high else None

    def contact(self, other: "_Cell") -> tuple[int, int, int] | None:
        """The side and the stretch of it through which a door could lead to `other`."""
        for side in range(4):
            if (shared := self.facing(side, other)) and shared[1] - shared[0] >= MIN_CONTACT:
                return side, *shared
        return None

    def along(self, side: int, coordinate: float) -> float:
        """A plan coordinate as metres from the middle of a wall."""
        low, high = self.z if side % 2 else self.x
        return (coordinate - (low + high) / 2) / (10 if side in (0, 3) else -10)


def _common(a: tuple[int, int], b: tuple[int, int]) -> tuple[int, int]:
    return max(a[0], b[0]), min(a[1], b[1])


def _overlap(a: _Cell, b: _Cell) -> bool:
    return all(low < high for low, high in (_common(a.x, b.x), _common(a.z, b.z)))


def _programme(d: Dice, two_storeys: bool) -> list[str]:
    """The ground floor's rooms, from the day end of the hall to the night end."""
    second_toilet = ["toilet"] if d.chance(0.75) else []
    if two_storeys:
        extras = [d.pick(["dining_room", "study", "study", "laundry"]), *second_toilet]
        return ["living_room", *d.shuffled(["kitchen", "stairs", *extras])]
    extras = d.shuffled(["bedroom", "dining_room", "child_room", "study", "laundry"])[
        : d.pick([0, 1, 2, 2, 3, 3, 4, 5])
    ]
    extras += second_toilet if extras else []
    branch = ["hall"] if len(extras) > 1 and d.chance(0.6) else []
    day = ["kitchen", *(kind for kind in extras if kind in DAY_ROOMS)]
    night = ["bathroom", *branch, *(kind for kind in extras if kind not in DAY_ROOMS)]
    return ["living_room", *d.shuffled(day), *d.shuffled(night), "bedroom"]


def _size(d: Dice, kind: str) -> tuple[int, int]:
    return d.whole(*SIZES[kind][0]), d.whole(*SIZES[kind][1])


def _behind(d: Dice, kind: str, parent: _Cell) -> _Cell:
    """A room on the far side of `parent` from the hall."""
    width, depth = sorted(_size(d, kind), reverse=True)
    x = d.pick([parent.x[0], parent.x[1] - width])
    z = parent.z[1] if parent.z[0] > 0 else parent.z[0] - depth
    return _Cell(kind, (x, x + width), (z, z + depth), parent)


def _ground_floor(d: Dice, kinds: list[str]) -> list[_Cell]:
    """A hall along X, a row of rooms on each side, perhaps a room across each end, and annexes behind the rows."""
    breadth = d.whole(18, 24) if "stairs" in kinds or d.chance(0.25) else d.whole(14, 17)
    west = kinds.pop(0) if d.chance(0.65) else None
    east = kinds.pop() if kinds[-1] not in ("stairs", "toilet") and len(kinds) > 2 and d.chance(0.6) else None
    annexes = [kind for kind in kinds if kind in ANNEXES and "stairs" not in kinds and d.chance(0.35)]
    depths = d.whole(34, 44), d.whole(34, 44)
    rows: tuple[list[_Cell], list[_Cell]] = [], []
    ends = [0, 0]
    for kind in (kind for kind in kinds if kind not in annexes):
        row = int(ends[1] < ends[0])
        width, depth = _size(d, kind)
        if kind == "hall" or d.chance(0.8):
            depth = min(max(depths[row], SIZES[kind][1][0]), SIZES[kind][1][1])
        z = (breadth, breadth + depth) if row else (-depth, 0)
        rows[row].append(_Cell(kind, (ends[row], ends[row] + width), z))
        ends[row] += width
    length = max(ends)
    for cells, end in zip(rows, ends, strict=True):
        if cells and length - end < 9 and cells[-1].kind not in ("stairs", "hall"):
            cells[-1] = replace(cells[-1], x=(cells[-1].x[0], length))

    hall = _Cell("hall", (0, length), (0, breadth))
    rooms = [replace(cell, parent=hall) for cell in rows[0] + rows[1]]
    for cell in list(rooms):
        wing = [kind for kind in annexes if cell.kind in (ANNEXES[kind], "hall")][:1]
        if wing:
            annexes.remove(wing[0])
        if wing or (cell.kind == "hall" and d.chance(0.5)):
            rooms.append(_behind(d, wing[0] if wing else "child_room", cell))
    for end_room, at_west in ((west, True), (east, False)):
        if end_room:
            width, depth = _size(d, end_room)
            beside = [cell for cell in rows[0] + rows[1] if (cell.x[0] == 0 if at_west else cell.x[1] == length)]
            low, high = d.pick(beside).z  # it lines up with a neighbour's outer wall, if that leaves it the hall's end
            z0 = max(low, breadth - width) if low < 0 else min(high - width, 0)
            if 0 < z0 - low < 9 or 0 < high - z0 - width < 9:
                z0, width = min(low, z0), max(high, z0 + width) - min(low, z0)
            rooms.append(_Cell(end_room, (-depth, 0) if at_west else (length, length + depth), (z0, z0 + width), hall))
    return [hall, *rooms]


def _upper_floor(d: Dice, ground: list[_Cell]) -> list[_Cell]:
    """Bedrooms and a bathroom on the ground floor's walls. Long rooms are halved, and some have nothing above them."""
    landing = replace(ground[0], storey=1)
    cells = []
    for cell in ground[1:]:
        if cell.kind != "stairs":
            cut = cell.x[0] + d.whole(24, 27)
            halved = cell.x[1] - cut >= 29 and 0 <= cell.x[0] < landing.x[1]
            spans = [(cell.x[0], cut), (cut, cell.x[1])] if halved else [cell.x]
            cells += [replace(cell, x=x, parent=landing, storey=1) for x in spans]
    cells.sort(key=lambda cell: -cell.area)
    roomy = [cell for cell in cells if cell.area >= 650][: MAX_ROOMS - len(ground) - 1]
    kinds = ["bedroom", *d.shuffled(["bedroom", "child_room", "child_room", "study"])][: len(roomy) - 1]
    return [landing, *(replace(cell, kind=kind) for cell, kind in zip(roomy, [*kinds, "bathroom"], strict=False))]


def _is_sound(cells: list[_Cell]) -> bool:
    """Whether a plan is compact, has a bathroom of a sensible size, and has rooms that join without overlapping."""
    pairs = itertools.combinations(cells, 2)
    xs, zs = [x for cell in cells for x in cell.x], [z for cell in cells for z in cell.z]
    wide, deep = max(xs) - min(xs), max(zs) - min(zs)
    return (
        len(cells) <= MAX_ROOMS
        and sum(cell.area for cell in cells if not cell.storey) > 0.66 * wide * deep
        and wide < 1.9 * deep
        and any(cell.kind == "bathroom" and cell.area <= 1250 for cell in cells)
        and all(cell.parent is None or cell.contact(cell.parent) for cell in cells)
        and not any(a.storey == b.storey and _overlap(a, b) for a, b in pairs)
    )


def _turned(d: Dice, cells: list[_Cell]) -> list[_Cell]:
    """The plan under one of the eight symmetries of a square."""
    flip_x, flip_z, swap = d.chance(0.5), d.chance(0.5), d.chance(0.5)
    turned: dict[_Cell | None, _Cell] = {}
    for cell in cells:
        x = (-cell.x[1], -cell.x[0]) if flip_x else cell.x
        z = (-cell.z[1], -cell.z[0]) if flip_z else cell.z
        turned[cell] = replace(cell, x=z if swap else x, z=x if swap else z, parent=turned.get(cell.parent))
    return list(turned.values())


def _space(cell: _Cell, cells: list[_Cell], ceiling: float) -> Space:
    floor = cell.storey * STOREY_HEIGHT
    top = floor + ceiling + (STOREY_HEIGHT if cell.kind == "stairs" else 0)
    x0, x1 = cell.x[0] / 10 + WALL / 2, cell.x[1] / 10 - WALL / 2
    z0, z1 = cell.z[0] / 10 + WALL / 2, cell.z[1] / 10 - WALL / 2
    feet = ((x0 + x1) / 2, z0), (x0, (z0 + z1) / 2), ((x0 + x1) / 2, z1), (x1, (z0 + z1) / 2)
    walls = []
    for side, (x, z) in enumerate(feet):
        length, reach = (z1 - z0, x1 - x0) if side % 2 else (x1 - x0, z1 - z0)
        shared = (cell.facing(side, other, within=12) for other in cells if other.is_on(cell.storey))
        inner = [(cell.along(side, stretch[0]), cell.along(side, stretch[1])) for stretch in shared if stretch]
        outer = remaining(length, [(min(ends) - WALL, max(ends) + WALL) for ends in inner])
        walls.append(Wall(Pose(x, floor, z, 90 * side), length, reach, [], outer))
    return Space(cell.kind, cell.storey, Box(x0, floor, z0, x1, top, z1), tuple(walls))


def remaining(length: float, taken: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """What is left of a wall, measured from its middle, without the `taken` stretches."""
    left, start = [], -length / 2
    for low, high in [*sorted(taken), (length / 2, length / 2)]:
        if low - start > 0.01:
            left.append((start, low))
        start = max(start, high)
    return left


def _links(d: Dice, cells: list[_Cell]) -> Iterator[tuple[_Cell, _Cell]]:
    """Pairs of rooms with a way between them: each room and its parent, and some day rooms with each other."""
    yield from ((cell, cell.parent) for cell in cells if cell.parent)
    for a, b in itertools.combinations(cells, 2):
        to_landing = a.kind == "stairs" and b.kind == "hall" and b.storey
        if to_landing or (a.kind in DAY_ROOMS and b.kind in DAY_ROOMS and d.chance(0.8)):
            yield a, b


def _join(d: Dice, room: _Cell, other: _Cell, spaces: dict[_Cell, Space]) -> None:
    contact = room.contact(other)
    if contact is None:
        return
    side, low, high = contact
    kind: Literal["door", "arch"] = "arch"
    if room.kind in ("stairs", "hall"):
        width, top = high - low - 2.8, 2.25
    elif room.kind in DAY_ROOMS and d.chance(0.6 if other.kind == "hall" else 0.9):
        width, top = min(high - low - 3.6, d.between(11, 17)), 2.15
    else:
        kind, width, top = "door", d.between(9.0, 9.8), 2.05
    slack = max(0.0, (high - low - width) / 2 - 2.4)
    middle = (low + high) / 2 + slack * d.pick([-1, 1, -1, 1, d.between(-1, 1)])
    for cell, wall in ((room, side), (other, (side + 2) % 4)):
        bottom = (other.storey - cell.storey) * STOREY_HEIGHT
        opening = Opening(kind, cell.along(wall, middle), width / 10, bottom, bottom + top, cell is room)
        spaces[cell].walls[wall].openings.append(opening)


def _add_windows(d: Dice, space: Space) -> None:
    """Windows in one or two outer walls, which leaves others for tall furniture."""
    small = space.kind in ("bathroom", "toilet", "laundry", "hall", "stairs")
    stretches = [(wall, low, high) for wall in space.walls for low, high in wall.outer if high - low > 1.5]
    count = 1 if small else d.whole(1, 2) + (space.kind == "living_room")
    sill = 1.25 if small else 1.08 if space.kind == "kitchen" else d.between(0.92, 1.0)
    lift = STOREY_HEIGHT * 0.62 if space.kind == "stairs" else 0.0
    for wall, low, high in d.shuffled(stretches)[:count]:
        panes = 2 if high - low > 4.0 and not small and d.chance(0.5) else 1
        bay = (high - low) / panes
        width = min(bay - 0.9, d.between(0.7, 1.0) if small else d.between(1.1, 2.1))
        shift = d.between(-0.3, 0.3) * (bay - 0.9 - width)
        for pane in range(panes):
            wall.openings.append(Opening("window", low + bay * (pane + 0.5) + shift, width, sill + lift, 2.15 + lift))


def draw_plan(d: Dice, two_storeys: bool) -> list[Space]:
    """The empty rooms of a house, the ground floor's hall first."""
    for attempt in itertools.count():
        if attempt % 20 == 0:  # keep the same rooms for a while, or the easiest lists would be the commonest
            kinds = _programme(d, two_storeys)
        cells = _ground_floor(d, list(kinds))
        if two_storeys:
            cells += _upper_floor(d, cells)
        if _is_sound(cells):
            break
    cells = _turned(d, cells)
    ceiling = d.pick([2.45, 2.5, 2.6, 2.7])
    spaces = {cell: _space(cell, cells, ceiling) for cell in cells}
    for room, other in _links(d, cells):
        _join(d, room, other, spaces)
    for space in spaces.values():
        _add_windows(d, space)
    return list(spaces.values())
