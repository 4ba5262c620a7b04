"""The fabric of a room: floor, ceiling, walls, skirting, door frames, doors and windows."""

import itertools
import math
from collections.abc import Sequence

from imagenav_gym.houses import shapes
from imagenav_gym.houses.layout import Layout
from imagenav_gym.houses.model import FACE_UP, Model, Paint, Solid
from imagenav_gym.houses.pictures import outdoors
from imagenav_gym.houses.plan import WALL, Opening, Space, Wall, remaining
from imagenav_gym.houses.style import STEEL, WHITE, Designer, Finish

LAP = 0.01  # surfaces run on behind those that they meet, so that no ray slips between them
CASING = 0.08
RECESS = 0.1  # of a window's glass


def _cuts(low: float, high: float, step: float, edges: Sequence[float] = ()) -> list[float]:
    """Grid lines at the ends, at `edges`, close to each end for the corner's shade, and at most `step` apart."""
    fixed = sorted({low - LAP, high + LAP, *(round(edge, 3) for edge in edges if low < edge < high)})
    close = [line for line in (low + 0.17, high - 0.17) if all(abs(line - other) > 0.12 for other in fixed)]
    lines = [fixed[0]]
    for start, end in itertools.pairwise(sorted(fixed + close)):
        count = math.ceil((end - start) / step)
        lines += [start + (end - start) * (index + 1) / count for index in range(count)]
    return lines


def _floor_and_ceiling(space: Space, finish: Finish) -> Model:
    m, (x0, y0, z0, x1, y1, z1) = Model(), space.box
    floor = shapes.sheet(_cuts(x0, x1, 0.27), _cuts(-z1, -z0, 0.27))
    ceiling = shapes.sheet(_cuts(x0, x1, 0.6), _cuts(z0, z1, 0.6))
    m.solids += [
        Solid(floor, finish.floor, (0, y0, 0), turn=FACE_UP),
        Solid(ceiling, WHITE.shaded(1.02), (0, y1, 0), turn=(0, 90, 0)),
    ]
    return m


def _moulding(m: Model, paint: Paint, wall: Wall, height: float, size: float, depth: float) -> None:
    """A strip along a wall, broken at its openings."""
    crossed = [opening for opening in wall.openings if opening.bottom - 0.04 < height + size and height < opening.top]
    for left, right in remaining(wall.length, [opening.span(0.03) for opening in crossed]):
        m.add(
            shapes.strip(math.ceil((right - left) / 0.7)),
            paint,
            ((left + right) / 2, height, depth),
            (right - left, size, 1),
        )
        if height < 1.7:
            m.panel(paint, ((left + right) / 2, height + size, depth), right - left, depth, FACE_UP)
        if height > 0.5:
            m.panel(paint, ((left + right) / 2, height, 0), right - left, depth, (0, 90, 0))


def _frame(m: Model, paint: Paint, opening: Opening, back: float) -> None:
    """Jambs and a head that line an opening, from `back` behind the wall's face to just before it."""
    _, along, width, bottom, top, _ = opening
    z, depth = (0.024 - back) / 2, 0.024 + back
    for side in (-1, 1):
        m.box(
            paint, (along + side * (width / 2 + CASING / 2 - 0.012), bottom, z), (CASING, top - bottom - 0.012, depth)
        )
    m.box(paint, (along, top - 0.012, z), (width + 2 * CASING - 0.024, CASING, depth))


def _window(d: Designer, m: Model, opening: Opening, upstairs: bool) -> None:
    _, along, width, bottom, top, _ = opening
    view = Paint(texture=outdoors(d, upstairs), glows=True)
    m.panel(view, (along, bottom - LAP, -RECESS), width + 2 * LAP, top - bottom + 2 * LAP)
    _frame(m, d.trim, opening, RECESS + LAP)
    m.box(d.trim, (along, bottom - 0.03, -0.035), (width + 0.15, 0.04, 0.16))
    lights = max(1, round(width / 0.62))
    for index in range(1, lights):
        m.box(d.trim, (along + width * (index / lights - 0.5), bottom, 0.015 - RECESS), (0.05, top - bottom, 0.04))
    for share in (0.33, 0.66) if d.glazing_bars else (0.72,) * (d.variant % 2):
        m.box(d.trim, (along, bottom + (top - bottom) * share, 0.01 - RECESS), (width, 0.028, 0.03))


def _wall(d: Designer, space: Space, wall: Wall, finish: Finish, paint: Paint) -> Model:
    m = Model()
    holes = [(*opening.span(), opening.bottom - 2 * LAP, opening.top) for opening in wall.openings]
    xs = _cuts(-wall.length / 2, wall.length / 2, 0.42, [edge for hole in holes for edge in hole[:2]])
    ys = _cuts(0, space.height, 0.5, [finish.dado_height, *(edge for hole in holes for edge in hole[2:])])
    if finish.dado:
        split = min(range(len(ys)), key=lambda index: abs(ys[index] - finish.dado_height))
        m.solids.append(Solid(shapes.sheet(xs, ys[: split + 1], holes), finish.dado, (0, 0, 0)))
        _moulding(m, d.trim, wall, finish.dado_height - 0.02, 0.04, 0.012)
        ys = ys[split:]
    m.solids.append(Solid(shapes.sheet(xs, ys, holes), paint, (0, 0, 0)))
    _moulding(m, d.trim.shaded(1.2), wall, 0, d.skirting, 0.015)
    if d.cornice:
        m.add(shapes.strip(5), WHITE.shaded(1.17), (0, space.height - 0.08, 0), (wall.length, 0.115, 1), (0, 45, 0))
    for opening in wall.openings:
        if opening.kind == "window":
            _window(d, m, opening, space.storey > 0)
        elif opening.owned:
            _frame(m, d.trim.shaded(1.15), opening, WALL + 0.024)
            thickness = 0.2 if opening.bottom else LAP
            size = (opening.width + 0.04, thickness + 0.006, WALL + 0.04)
            m.box(d.base_floor.shaded(0.85), (opening.along, opening.bottom - thickness, -WALL / 2), size)
    return m


def door_leaf(d: Designer, paint: Paint, width: float) -> Model:
    """A door in the house's style, with its hinge at the origin and its handle towards +X."""
    m = Model("door", shadow=0.25)
    m.box(paint, (width / 2, 0.01, 0), (width, 2.02, 0.04))
    across, down = d.door_panels
    for face in (-1, 1):
        turn = (90 - 90 * face, 0, 0)
        for column, row in itertools.product(range(across), range(down)):
            wide, high = (width - 0.12) / across, 1.85 / down
            x, y = 0.06 + wide * (column + 0.5), 0.16 + high * row
            m.panel(paint.shaded(0.78), (x, y, face * 0.022), wide - 0.1, high - 0.12, turn)
            m.panel(paint.shaded(0.97), (x, y + 0.025, face * 0.024), wide - 0.15, high - 0.17, turn)
        m.box(STEEL.shaded(0.7), (width - 0.11, 1.0, face * 0.04), (0.13, 0.025, 0.04))
    return m


def build_shell(d: Designer, layout: Layout) -> None:
    space = layout.space
    finish = d.finish(space.kind)
    layout.root.attach(_floor_and_ceiling(space, finish))
    featured = min(d.shuffled(space.walls), key=lambda wall: len(wall.openings))
    for wall in space.walls:
        paint = finish.feature if finish.feature and wall is featured else finish.wall
        layout.root.attach(_wall(d, space, wall, finish, paint), *wall.pose)


def hang_doors(d: Designer, layout: Layout) -> None:
    """Each of the room's own doors stands open, towards the nearer corner."""
    for wall in layout.space.walls:
        for opening in wall.openings:
            if opening.kind == "door" and opening.owned:
                side = 1 if opening.along > 0 else -1
                hinge = wall.pose.moved(opening.along + side * (opening.width / 2 + 0.02), 0, 0.035)
                swing = -90 + side * d.whole(0, 5)
                layout.fix(door_leaf(d, d.door, opening.width - 0.08), hinge.moved(yaw=swing))
