"""What goes into each kind of room. A recipe returns False when something that it cannot do without will not fit."""

from collections.abc import Callable, Sequence

from imagenav_gym.houses import casework, decor, fittings, seating
from imagenav_gym.houses.decor import Maker
from imagenav_gym.houses.joinery import SIDES
from imagenav_gym.houses.layout import SKIRTING, Layout
from imagenav_gym.houses.model import Box, Model, Paint, Pose
from imagenav_gym.houses.plan import Wall
from imagenav_gym.houses.stairs import staircase
from imagenav_gym.houses.style import Designer

EYE_LEVEL = 1.52
BARE = 4.5  # square metres of standing room


def _some(d: Designer, room: Layout, makers: Sequence[Maker], count: int) -> None:
    """Try `count` of these along the walls."""
    for maker in d.shuffled(makers)[:count]:
        room.against_wall(maker(d), front=0.55)


def _fill(d: Designer, room: Layout, makers: Sequence[Maker]) -> None:
    """Add these for as long as the room looks bare."""
    for maker in d.shuffled(makers):
        if room.open_area > BARE:
            room.against_wall(maker(d), front=0.55)


def _small_sofa(d: Designer) -> Model:
    return seating.sofa(d, 1.7)


def _in_corners(d: Designer, room: Layout, *makers: Maker, chance: float = 0.7) -> None:
    for maker in makers:
        if d.chance(chance):
            room.against_wall(maker(d), where="corner")


def _rug(d: Designer, room: Layout, pose: Pose, width: float, depth: float) -> None:
    """Lay a rug, shrinking it until it is clear of the walls."""
    for scale in (1.0, 0.8, 0.6):
        x, z = scale * width / 2 + 0.1, scale * depth / 2 + 0.1
        if room.contains(pose.around(Box(-x, 0, -z, x, 0, z))):
            room.root.attach(decor.rug(d, scale * width, scale * depth), *pose)
            return


def _central_rug(d: Designer, room: Layout, share: float) -> None:
    back = room.space.walls[0]
    _rug(d, room, room.space.centre, share * back.length, share * back.reach)


def _hang_above(room: Layout, model: Model, below: Model, pose: Pose) -> None:
    """Hang something on the wall behind a piece, if the piece stands against one."""
    height = max(EYE_LEVEL, below.bounds.y1 + 0.08 - model.bounds.y0)
    if not room.contains(pose.around(Box(0, 0, below.bounds.z0 - 0.1, 0, 0, 0))):
        room.hang(model, pose.moved(0, height, below.bounds.z0 - model.bounds.z0))


def _beside(room: Layout, model: Model, main: Model, pose: Pose, side: int) -> None:
    room.put(model, pose.moved(side * ((main.width + model.width) / 2 + 0.04), 0, main.bounds.z0 - model.bounds.z0))


def living_room(d: Designer, room: Layout) -> bool:
    sofa, table, television = seating.sofa(d), casework.coffee_table(d), casework.tv_unit(d)
    table_at = sofa.bounds.z1 + 0.38 + table.depth / 2
    for wall in d.shuffled(room.space.walls):
        across = wall.reach - 2 * SKIRTING - 0.01  # from the back of the television to the back of the sofa
        across = across if across < 4.3 else min(across - 0.85, d.between(3.3, 3.7))
        seat, group = Pose(0, 0, television.bounds.z0 + across + sofa.bounds.z0, 180), Model()
        group.attach(television)
        group.attach(sofa, *seat)
        group.attach(table, *seat.moved(z=table_at))
        if pose := room.against_wall(group, where="middle", walls=[wall]):
            break
    else:
        return False
    pose = pose.moved(*seat)
    room.reserve(pose.around(Box(-0.7, 0.05, table_at + 0.35, 0.7, 1.5, across + sofa.bounds.z0 - television.depth)))
    if d.chance(0.85):
        _rug(d, room, pose.moved(z=table_at), sofa.width + 0.3, 1.8)
    _hang_above(room, decor.picture(d), sofa, pose)
    seats = [_small_sofa(d)] * d.chance(0.8) + [seating.armchair(d) for _ in range(d.whole(1, 2))]
    for side in d.shuffled(SIDES):
        for other in seats:
            angle = 90 if other.category == "sofa" else d.pick((90, 100, 110))
            at = pose.moved(side * (table.width / 2 + 0.9), 0, sofa.bounds.z1 + other.width / 2 + 0.12, -side * angle)
            if room.put(other, at):
                seats.remove(other)
                break
        _beside(room, d.pick((casework.side_table, casework.side_table, decor.floor_lamp))(d), sofa, pose, side)
    if room.open_area > 1.5 * BARE and d.chance(0.5):
        _dining_table(d, room, (4,))
    if seats:
        room.against_wall(seats[0], front=0.55)
    _in_corners(d, room, decor.plant, chance=1)
    _some(d, room, (casework.bookcase, casework.bookcase, casework.sideboard, casework.fireplace, casework.piano), 3)
    _in_corners(d, room, decor.plant, decor.floor_lamp, seating.pouffe, chance=0.45)
    _fill(d, room, (casework.reading_nook, _small_sofa, casework.console_table, casework.desk, casework.sideboard))
    return True


def _dining_table(d: Designer, room: Layout, sizes: Sequence[int]) -> bool:
    for seats in sizes:
        group = casework.dining_set(d, seats)
        if pose := room.in_the_open(group):
            room.lamp = pose
            if room.space.kind == "dining_room" and d.chance(0.5):
                _rug(d, room, pose, group.width + 0.5, group.depth + 0.3)
            return True
    return False


def dining_room(d: Designer, room: Layout) -> bool:
    if not _dining_table(d, room, (6, 4)):
        return False
    _some(d, room, (casework.sideboard, casework.sideboard, casework.bookcase, casework.console_table), 2)
    _in_corners(d, room, decor.plant, decor.floor_lamp, chance=0.55)
    return True


def _kitchen_run(d: Designer, room: Layout, style: fittings.KitchenStyle, needs: list[str], wall: Wall) -> bool:
    """The longest counter that fits a wall and holds `needs`, with tiles and wall units above it."""
    for count in range(min(int(wall.length / fittings.UNIT), 6), max(len(needs), 1), -1):
        units = ["cupboard"] * count
        for need, index in zip(needs, (count - 1 - (count > 3), int(count > 4)), strict=False):
            units[index] = need
        blank = Model()
        blank.box(Paint(), (0, 0, 0), (count * fittings.UNIT, fittings.WORKTOP, fittings.UNIT))
        if pose := room.against_wall(blank, 0.7 if needs else 0, "corner", walls=[wall]):
            room.swap(blank, fittings.counter(d, style, units))
            for index, unit in enumerate(units):
                place = pose.moved((index - (count - 1) / 2) * fittings.UNIT)
                hung = room.put(fittings.wall_unit(style, unit), place)
                room.root.attach(fittings.splashback(style, 0.7 if hung else 0.16), *place)
            return True
    return False


def kitchen(d: Designer, room: Layout) -> bool:
    style = fittings.KitchenStyle.draw(d)
    walls = sorted(d.shuffled(room.space.walls), key=lambda wall: len(wall.openings))
    if not any(_kitchen_run(d, room, style, d.shuffled(["sink", "cooker"]), wall) for wall in walls):
        return False
    if not room.against_wall(fittings.fridge(d), 0.6, "corner"):
        return False
    seated = (d.chance(0.35) and room.in_the_open(fittings.island(d, style))) or _dining_table(d, room, (4, 2))
    any(_kitchen_run(d, room, style, [], wall) for wall in walls)
    if not seated:
        sideways = Model()
        sideways.attach(casework.dining_set(d, 2), yaw=90)
        room.against_wall(sideways)
    _fill(d, room, (casework.sideboard, casework.console_table, decor.plant))
    _in_corners(d, room, decor.basket)
    room.against_wall(decor.clock(d), 0.2, lift=1.95)
    return True


def bedroom(d: Designer, room: Layout) -> bool:
    bed = seating.bed(d, double=min(wall.length for wall in room.space.walls) > 2.9)
    group = Model()
    group.attach(bed)
    if room.open_area > 11 and d.chance(0.6):
        group.attach(seating.bench(d), z=bed.bounds.z1 + 0.22)
    if not (pose := room.against_wall(group, 0.55, "middle")):
        return False
    stand = casework.night_stand(d)
    for side in SIDES:
        _beside(room, stand, bed, pose, side)
    room.reserve(pose.around(Box(bed.bounds.x0 - 0.45, 0.05, -0.5, bed.bounds.x1 + 0.45, 0.6, bed.bounds.z1)))
    _hang_above(room, decor.picture(d), bed, pose)
    if d.chance(0.6):
        _rug(d, room, pose.moved(z=0.65), bed.width + 0.9, 1.9)
    any(room.against_wall(casework.wardrobe(d, doors), 0.55, "corner") for doors in range(d.whole(2, 4), 1, -1))
    _some(d, room, (casework.dresser, casework.dresser, seating.armchair, seating.bench, casework.bookcase), 2)
    _fill(d, room, (casework.reading_nook, _small_sofa, casework.desk, casework.tv_unit, decor.plant))
    if room.open_area > BARE:
        room.in_the_open(d.pick((seating.armchair, seating.pouffe))(d), yaw=d.whole(0, 359))
    _in_corners(d, room, decor.plant, decor.basket, seating.chair, chance=0.3)
    return True


def child_room(d: Designer, room: Layout) -> bool:
    bed = seating.bed(d, double=False)
    if not (pose := room.against_wall(bed, where="corner")):
        return False
    for side in SIDES:
        _beside(room, casework.night_stand(d), bed, pose, side)
    room.reserve(pose.around(Box(bed.bounds.x0 - 0.4, 0.05, -0.5, bed.bounds.x1 + 0.4, 0.6, 0.6)))
    room.against_wall(casework.wardrobe(d, 2), 0.55, "corner")
    room.against_wall(casework.desk(d))
    _some(d, room, (casework.toy_chest, casework.bookcase, casework.dresser), 2)
    _in_corners(d, room, seating.pouffe, decor.box_stack, chance=0.4)
    _fill(d, room, (_small_sofa, casework.bookcase, casework.toy_chest, seating.armchair))
    _central_rug(d, room, 0.45)
    return True


def study(d: Designer, room: Layout) -> bool:
    desk = casework.desk(d)
    if not ((d.chance(0.3) and room.in_the_open(desk)) or room.against_wall(desk, where="middle")):
        return False
    if not (d.chance(0.7) and room.against_wall(_small_sofa(d), 0.5)):
        room.against_wall(seating.armchair(d), 0.5)
    _some(d, room, (casework.bookcase, casework.bookcase, casework.dresser), 2)
    _in_corners(d, room, decor.plant, decor.floor_lamp, decor.box_stack, chance=0.5)
    if d.chance(0.6):
        _central_rug(d, room, 0.55)
    return True


def toilet(d: Designer, room: Layout) -> bool:
    basin = fittings.basin(d)
    if not (room.against_wall(fittings.toilet(d), 0.5, "middle") and (pose := room.against_wall(basin, 0.5))):
        return False
    _hang_above(room, decor.mirror(d), basin, pose)
    room.against_wall(fittings.towel_rail(d), 0.2, lift=1.35)
    _rug(d, room, pose.moved(z=0.6), 0.75, 0.5)
    return True


def bathroom(d: Designer, room: Layout) -> bool:
    first, second = (fittings.bath, fittings.shower) if d.chance(0.75) else (fittings.shower, fittings.bath)
    if not (room.against_wall(first(d), where="corner") and toilet(d, room)):
        return False
    if d.chance(0.5):
        room.against_wall(second(d), 0.5, "corner")
    _some(d, room, (casework.shoe_cabinet, fittings.washing_machine, decor.basket, decor.plant), 2)
    return True


def laundry(d: Designer, room: Layout) -> bool:
    machine = fittings.washing_machine(d)
    if not (pose := room.against_wall(machine, 0.55, "corner")):
        return False
    for side in SIDES:
        _beside(room, fittings.washing_machine(d), machine, pose, side)
    _some(d, room, (lambda d: casework.wardrobe(d, 2), fittings.basin, casework.shoe_cabinet), 2)
    _in_corners(d, room, decor.basket, decor.box_stack)
    room.against_wall(decor.wall_shelf(d), lift=1.65)
    return True


def hall(d: Designer, room: Layout) -> bool:
    long = room.space.longest_wall
    if room.space.storey == 0:
        room.against_wall(casework.coat_rack(d), lift=1.7)
    makers = (casework.console_table, casework.shoe_cabinet, seating.bench, casework.bookcase)
    _some(d, room, makers, int(long.length / 3.5))
    _in_corners(d, room, decor.plant, chance=0.5)
    if d.chance(0.5):
        room.against_wall(decor.mirror(d), 0.2, lift=EYE_LEVEL)
    if d.chance(0.6):
        runner = min(long.length - 1, d.between(2.0, 3.5))
        shift = d.between(-0.5, 0.5) * (long.length - 1 - runner)
        _rug(d, room, long.pose.moved(shift, 0, long.reach / 2), runner, 0.55 * long.reach)
    return True


def stairs(d: Designer, room: Layout) -> bool:
    wall = next(wall for wall in room.space.walls if any(opening.kind == "arch" for opening in wall.openings))
    room.root.attach(staircase(d, wall), *wall.pose)
    for other in room.space.walls:
        if other is not wall:
            room.put(decor.picture(d), other.pose.moved(0, 3.3, SKIRTING))
    lamp = decor.wall_lamp(d)
    for side in SIDES:
        room.put(lamp, wall.pose.moved(side * (wall.length / 2 - 0.09), 2.1, 0.85, -90 * side))
    return True


RECIPES: dict[str, Callable[[Designer, Layout], bool]] = {
    recipe.__name__: recipe
    for recipe in (
        living_room,
        dining_room,
        kitchen,
        bedroom,
        child_room,
        study,
        toilet,
        bathroom,
        laundry,
        hall,
        stairs,
    )
}
