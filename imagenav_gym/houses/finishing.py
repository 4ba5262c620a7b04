"""Takes a room from empty to finished: doors, its recipe, its shell, then curtains, pictures and lamps."""

from imagenav_gym.houses import decor
from imagenav_gym.houses.layout import Layout
from imagenav_gym.houses.model import Paint
from imagenav_gym.houses.plan import Space, remaining
from imagenav_gym.houses.rooms import EYE_LEVEL, RECIPES
from imagenav_gym.houses.shell import build_shell, door_leaf, hang_doors
from imagenav_gym.houses.style import WET_ROOMS, Designer

ATTEMPTS = 6


def _add_front_door(d: Designer, room: Layout) -> bool:
    """A closed door in an outer wall, if one has space."""
    m = door_leaf(d, Paint(d.pick((d.muted(), d.bold(), d.timber))), 0.92)
    for x in (-0.04, 0.96):
        m.box(d.trim, (x, 0, -0.01), (0.08, 2.03, 0.1))
    m.box(d.trim, (0.46, 2.03, -0.01), (1.08, 0.08, 0.1))
    m.panel(Paint((0.85, 0.93, 1.0), glows=True), (0.46, 1.4, 0.03), 0.5, 0.45)
    for wall in sorted(room.space.walls, key=lambda wall: wall.length):
        for low, high in wall.outer:
            for along in ((low + high) / 2, low + 0.65, high - 0.65) if high - low > 1.15 else ():
                if room.put(m, wall.pose.moved(along - 0.46, 0, 0.062), front=0.6):
                    return True
    return False


def _dress_windows(d: Designer, room: Layout) -> None:
    """Long curtains where nothing stands in their way, else short ones, else a blind."""
    cloth, heated = d.pick((d.print(), d.cloth(), d.cloth(d.pastel()))), d.chance(0.6)
    draped = room.space.kind not in (*WET_ROOMS, "kitchen", "stairs", "hall") and d.chance(0.8)
    for wall in room.space.walls:
        for _, along, width, sill, top, _ in (opening for opening in wall.openings if opening.kind == "window"):
            pose = wall.pose.moved(along)
            hems = (0.04, sill - 0.02) if draped else ()
            choices = [decor.curtains(d, cloth, width, hem, top + 0.12) for hem in hems]
            for model in [*choices, decor.blind(d, cloth, width, top + 0.03)]:
                if room.is_empty(pose.around(model.bounds)):
                    room.fix(model, pose)
                    break
            if heated and room.space.kind != "stairs":
                room.put(decor.radiator(d, 0.65 * width), pose.moved(z=0.05))


def _decorate_walls(d: Designer, room: Layout) -> None:
    for wall in room.space.walls:
        for door in (opening for opening in wall.openings if opening.kind == "door" and opening.owned):
            along = door.along + (door.width / 2 + 0.2) * (-1 if door.along > 0 else 1)
            room.put(decor.light_switch(d), wall.pose.moved(along, 1.2, 0.004))
        for low, high in remaining(wall.length, [opening.span() for opening in wall.openings]):
            bays = int((high - low + 0.9) / 1.9)
            for bay in range(bays):
                if d.chance(0.25 if room.space.kind in WET_ROOMS else 0.7):
                    m = decor.wall_shelf(d) if d.chance(0.12) and room.space.kind != "hall" else decor.picture(d)
                    along = low + (high - low) * (bay + d.between(0.42, 0.58)) / bays
                    for height in (EYE_LEVEL, EYE_LEVEL + 0.25):
                        if room.hang(m, wall.pose.moved(along, height, 0.016 - m.bounds.z0)):
                            break


def _light(d: Designer, room: Layout) -> None:
    """A pendant over the table if there is one, else lamps along the room's middle."""
    space = room.space
    long = space.longest_wall
    count = max(1, round(long.length / 3.6))
    spots = [long.pose.moved(long.length * ((index + 0.5) / count - 0.5), 0, long.reach / 2) for index in range(count)]
    pendant = space.kind not in (*WET_ROOMS, "hall") and d.chance(0.65)
    lamp = decor.ceiling_lamp(d, 0.75 if room.lamp else 0.45 * pendant)
    for spot in [room.lamp] if room.lamp else spots:
        if not room.put(lamp, spot.moved(y=space.height - 0.001)):
            room.fix(decor.ceiling_lamp(d, 0.0), spot.moved(y=space.height))


def furnish(d: Designer, space: Space, entrance: bool) -> Layout | None:
    """A finished room, or None if its furniture will not fit. An `entrance` gets the front door if it can."""
    for _ in range(ATTEMPTS):
        room = Layout(d, space)
        hang_doors(d, room)
        room.has_front_door = entrance and _add_front_door(d, room)
        if RECIPES[space.kind](d, room):
            build_shell(d, room)
            _dress_windows(d, room)
            if space.kind != "stairs":
                _decorate_walls(d, room)
            _light(d, room)
            return room
    return None
