"""Finds places for furniture in one room, so that nothing collides and a robot can still get everywhere."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

from imagenav_gym.houses.dice import Dice
from imagenav_gym.houses.model import Box, Model, Pose
from imagenav_gym.houses.plan import Space, Wall

CELL = 0.1
CLEARANCE = 0.33  # half the narrowest passage: the widest robot's eroded 0.2 m, a voxel, and some space to steer
HEADROOM = 1.75  # what hangs higher than this is no obstacle
MAX_POCKET = 5  # cells of standing room that furniture may cut off
SKIRTING = 0.02  # furniture stands this far from a wall

Where = Literal["anywhere", "middle", "corner"]


def _hits(box: Box, others: Iterable[Box]) -> bool:
    x0, y0, z0, x1, y1, z1 = box
    return any(x0 < a1 and a0 < x1 and z0 < c1 and c0 < z1 and y0 < b1 and b0 < y1 for a0, b0, c0, a1, b1, c1 in others)


class Layout:
    """A room and what stands in it.

    The places where a robot's centre can be are a grid held in one integer, a bit for each cell and a spare bit
    between rows, so that a flood fill is a few shifts a step.
    """

    def __init__(self, d: Dice, space: Space) -> None:
        self.space = space
        self.root = Model()
        self.lamp: Pose | None = None  # on the floor, below where a pendant should hang
        self.has_front_door = False
        self._dice = d
        self._solid: list[Box] = []
        self._reserved: list[Box] = []
        self._targets: list[int] = []  # sets of cells, each of which must stay within reach
        box = space.box
        self._columns = int((box.x1 - box.x0 - 2 * CLEARANCE) / CELL) + 1
        self._rows = int((box.z1 - box.z0 - 2 * CLEARANCE) / CELL) + 1
        self._first_column = sum(1 << row * (self._columns + 1) for row in range(self._rows))
        self._free = self._cells(box, 0)
        for wall in space.walls:
            for opening in wall.openings:
                left, right = opening.span()
                if opening.kind == "window":
                    zone = Box(left - 0.08, opening.bottom - 0.04, 0, right + 0.08, opening.top + 0.08, 0.3)
                else:
                    zone = Box(left - 0.08, 0.03, 0, right + 0.08, opening.top + 0.08, 0.8)
                    doorstep = Box(left + 0.3, 0, 0, right - 0.3, 0, CLEARANCE + CELL)
                    self._targets.append(self._cells(wall.pose.around(doorstep), 0))
                self._reserved.append(wall.pose.around(zone))

    def _cells(self, box: Box, margin: float) -> int:
        """The cells whose centres are within `margin` of a box's footprint."""
        x, z = self.space.box.x0 + CLEARANCE, self.space.box.z0 + CLEARANCE
        left = max(math.ceil((box.x0 - margin - x) / CELL), 0)
        right = min(math.floor((box.x1 + margin - x) / CELL) + 1, self._columns)
        back = max(math.ceil((box.z0 - margin - z) / CELL), 0)
        front = min(math.floor((box.z1 + margin - z) / CELL) + 1, self._rows)
        if left >= right or back >= front:
            return 0
        stride = self._columns + 1
        column = self._first_column >> (self._rows - front + back) * stride << back * stride
        return column * ((1 << right) - (1 << left))

    def _connected(self, free: int, targets: list[int]) -> bool:
        stride = self._columns + 1
        start = targets[0] & free
        reached, before = start & -start, 0
        while reached != before:
            before = reached
            reached = (reached | reached << 1 | reached >> 1 | reached << stride | reached >> stride) & free
        return all(reached & target for target in targets) and (free ^ reached).bit_count() <= MAX_POCKET

    def contains(self, box: Box) -> bool:
        room = self.space.box
        return room.x0 < box.x0 and box.x1 < room.x1 and room.z0 < box.z0 and box.z1 < room.z1 and box.y1 < room.y1

    def _without(self, boxes: list[Box]) -> int:
        free = self._free
        for box in boxes:
            if box.y0 < self.space.box.y0 + HEADROOM and box.y1 > self.space.box.y0 + 0.05:
                free &= ~self._cells(box, CLEARANCE)
        return free

    def fix(self, model: Model, pose: Pose) -> None:
        """Add something without asking whether it fits."""
        boxes = [pose.around(box) for box in model.boxes]
        self._solid += boxes
        self._free = self._without(boxes)
        self.root.attach(model, *pose)

    @property
    def open_area(self) -> float:
        """Where a robot's centre can still be, in square metres."""
        return self._free.bit_count() * CELL * CELL

    def reserve(self, box: Box) -> None:
        self._reserved.append(box)

    def swap(self, blank: Model, model: Model) -> None:
        """Replace a plain box, which was cheap to try, with the real thing."""
        index = [child for child, _ in self.root.children].index(blank)
        self.fix(model, self.root.children.pop(index)[1])

    def is_empty(self, box: Box) -> bool:
        return self.contains(box) and not _hits(box, self._solid)

    def put(self, model: Model, pose: Pose, front: float = 0.0) -> Pose | None:
        """Add a model if it fits, with `front` metres before it kept empty. From 0.5 m, a robot must get there."""
        whole = pose.around(model.bounds)
        if not self.contains(whole):
            return None
        boxes = [pose.around(box) for box in model.boxes] if model.children else [whole]
        if any(_hits(box, self._reserved) or _hits(box, self._solid) for box in boxes):
            return None
        targets, zones = self._targets, []
        if front:
            x0, y0, _, x1, y1, z1 = model.bounds
            zones = [pose.around(Box(x0 + 0.03, y0 + 0.03, z1, x1 - 0.03, y1, z1 + front))]
            if not self.is_empty(zones[0]):
                return None
            if front >= 0.5:
                targets = [*targets, self._cells(zones[0], CELL)]
        free = self._without(boxes)
        if (free != self._free or front >= 0.5) and not self._connected(free, targets):
            return None
        self._reserved += zones
        self._solid += boxes
        self._free, self._targets = free, targets
        self.root.attach(model, *pose)
        return pose

    def hang(self, model: Model, pose: Pose) -> bool:
        """Add something that is there to be looked at, if there is bare wall beside it and nothing before it."""
        x0, y0, z0, x1, y1, z1 = model.bounds
        zone = pose.around(Box(x0 - 0.12, y0, z0, x1 + 0.12, y1, z1 + 0.25))
        if _hits(zone, self._solid) or not self.put(model, pose):
            return False
        self.reserve(zone)
        return True

    def against_wall(
        self,
        model: Model,
        front: float = 0.0,
        where: Where = "anywhere",
        lift: float = 0.0,
        walls: Sequence[Wall] = (),
    ) -> Pose | None:
        """Put a model's back to a wall, `lift` above the floor, trying first the places that `where` names."""
        d, bounds = self._dice, model.bounds
        walls = d.shuffled(wall for wall in walls or self.space.walls if wall.length > model.width + 0.06)
        end = d.pick((-1, 1))
        preferred = {"anywhere": (), "middle": (0, 0.25 * end, -0.25 * end), "corner": (end, -end)}[where]
        for share in (*preferred, *(d.between(low, low + 0.5) for low in d.shuffled((-1, -0.5, 0, 0.5))), end, -end):
            for wall in walls:
                along = share * ((wall.length - model.width) / 2 - SKIRTING) - (bounds.x0 + bounds.x1) / 2
                if pose := self.put(model, wall.pose.moved(along, lift, SKIRTING - bounds.z0), front):
                    return pose
        return None

    def in_the_open(self, model: Model, yaw: int | None = None) -> Pose | None:
        """Stand a model free, as near the middle as it fits. Unless `yaw` says otherwise, it lies along the room."""
        d, box = self._dice, self.space.box
        wide, deep = box.x1 - box.x0, box.z1 - box.z0
        for attempt in range(1, 25):
            spread = min(attempt / 30, 0.36)
            turn = 90 * ((deep > wide) != (attempt % 3 == 0)) if yaw is None else yaw
            x, z = d.between(-spread, spread) * wide, d.between(-spread, spread) * deep
            if pose := self.put(model, self.space.centre.moved(x, 0, z, turn)):
                return pose
        return None
