"""Tables, cupboards, shelves and screens."""

from imagenav_gym.houses import decor, pictures, seating, shapes, textures
from imagenav_gym.houses.decor import scatter
from imagenav_gym.houses.joinery import LOWEST_TOP, SIDES, cabinet, fronts, legs
from imagenav_gym.houses.model import FACE_UP, Model, Paint
from imagenav_gym.houses.shapes import COS, SIN
from imagenav_gym.houses.style import BLACK, STEEL, WHITE, Designer

TABLE_HEIGHT = 0.75
PEDESTAL = ((1, 0), (0.9, 0.04), (0.2, 0.1), (0.16, 0.8), (0.4, 1))


def _table(d: Designer, category: str, width: float, depth: float, height: float) -> Model:
    m, top = Model(category, shadow=0.33), d.pick((d.wood(), d.wood(), d.casework(), d.stone()))
    frame = d.pick((top, d.wood(), d.metal()))
    legs(d, m, frame, width - 0.06, depth - 0.06, height - 0.04, d.between(0.04, 0.065))
    if d.chance(0.6):
        m.box(frame.shaded(0.8), (0, height - 0.11, 0), (width - 0.12, 0.07, depth - 0.12))
    m.box(top, (0, height - 0.04, 0), (width, 0.04, depth), 0.012)
    return m


def _round_table(d: Designer, width: float, depth: float, height: float) -> Model:
    m, top = Model("table", shadow=0.25), d.pick((d.wood(), d.casework(), d.stone()))
    m.round(d.pick((top, d.metal())), (0, 0, 0), 0.6 * depth, height - 0.035, PEDESTAL)
    m.add(shapes.lathe(shapes.CYLINDER, 18), top, (0, height - 0.035, 0), (width, 0.035, depth))
    return m


def coffee_table(d: Designer) -> Model:
    width, depth, height = d.between(0.8, 1.15), d.between(0.48, 0.58), LOWEST_TOP + d.between(0.01, 0.04)
    m = _round_table(d, width, depth + 0.05, height) if d.chance(0.3) else _table(d, "table", width, depth, height)
    return scatter(d, m, width - 0.1, height, (decor.book_pile, decor.fruit_bowl, decor.vase))


def side_table(d: Designer) -> Model:
    width, height = d.between(0.38, 0.46), d.between(0.5, 0.6)
    m = (_round_table(d, width, width, height)) if d.chance(0.6) else _table(d, "table", width, width, height)
    return scatter(d, m, width, height, (decor.table_lamp, decor.table_lamp, decor.pot_plant, decor.photo))


def console_table(d: Designer) -> Model:
    width = d.between(0.8, 1.2)
    return scatter(d, _table(d, "table", width, 0.32, 0.8), width, 0.8, (*decor.ORNAMENTS, decor.table_lamp))


def dining_set(d: Designer, seats: int) -> Model:
    """A table and matching chairs: two, four or six."""
    group, chair, per_side = Model(), seating.chair(d), seats // 2
    if seats == 4 and d.chance(0.35):
        width = d.between(0.95, 1.1)
        table = _round_table(d, width, width, TABLE_HEIGHT)
        places = [
            (SIN[yaw] * (width / 2 + 0.25), COS[yaw] * (width / 2 + 0.25), yaw + 180) for yaw in (0, 90, 180, 270)
        ]
    else:
        width, depth = 0.58 * per_side + d.between(0.15, 0.3), d.between(0.72, 0.88)
        table = _table(d, "table", width, depth, TABLE_HEIGHT)
        row = [0.58 * (index - (per_side - 1) / 2) for index in range(per_side)]
        places = [(x, side * (depth / 2 + 0.25), 90 + 90 * side + d.whole(-7, 7)) for x in row for side in SIDES]
    table.attach(d.pick((decor.vase, decor.fruit_bowl, decor.bottles))(d), y=TABLE_HEIGHT)
    group.attach(table)
    for x, z, yaw in places:
        group.attach(chair, x, 0, z, yaw)
    return group


def screen(d: Designer, width: float) -> Model:
    """A television or a monitor, on a foot; some are switched on."""
    m, height, case = Model("tv_monitor", shadow=0.0), 0.58 * width, d.pick((BLACK, BLACK.shaded(2), STEEL, WHITE))
    lift, bezel = d.between(0.06, 0.13), d.between(0.012, 0.035)
    for x in (0,) if width < 0.8 or d.chance(0.5) else (-0.35 * width, 0.35 * width):
        m.box(case, (x, 0, 0), (0.04 if x else 0.35 * width, 0.02, 0.2))
        m.box(case, (x, 0.02, -0.015), (0.035 if x else 0.09, lift, 0.025))
    m.box(case, (0, lift, 0), (width, height, 0.04))
    face = Paint((0.11, 0.13, 0.16), pictures.sheen())
    if d.chance(0.4):
        face = Paint(texture=pictures.painting(d, decor.palette(d)), glows=True)
    m.panel(face, (0, lift + bezel, 0.023), width - 2 * bezel, height - 2 * bezel)
    return m


def tv_unit(d: Designer) -> Model:
    width, height = d.between(0.9, 1.35), d.between(0.45, 0.58)
    m = cabinet(d, "tv_stand", width + d.between(0.1, 0.55), height, 0.4, d.whole(2, 3), d.whole(1, 2))
    m.attach(screen(d, width), y=height)
    return m


def reading_nook(d: Designer) -> Model:
    """An armchair with a lamp or a table at each elbow."""
    group, seat = Model(), seating.armchair(d)
    group.attach(seat)
    for side, maker in zip(SIDES, d.shuffled((side_table, decor.floor_lamp)), strict=True):
        piece = maker(d)
        group.attach(piece, side * ((seat.width + piece.width) / 2 + 0.04), 0, -0.1)
    return group


def desk(d: Designer) -> Model:
    """With a computer and a chair."""
    width, depth, side = d.between(1.15, 1.5), d.between(0.58, 0.68), d.pick(SIDES)
    m = _table(d, "desk", width, depth, TABLE_HEIGHT)
    if d.chance(0.5):
        body, x = d.casework(), side * (width / 2 - 0.32)
        m.box(body, (x, 0, 0), (0.38, 0.63, depth - 0.14))
        fronts(m, body, d.metal(), (x, 0.03, depth / 2 - 0.07), 0.35, 0.58, 1, 3)
    m.panel(
        d.pick((BLACK.shaded(2), WHITE)), (-0.12 * side, TABLE_HEIGHT + 0.004, depth / 2 - 0.08), 0.42, 0.14, FACE_UP
    )
    m.attach(screen(d, d.between(0.5, 0.62)), -0.12 * side, TABLE_HEIGHT + 0.002, -0.12)
    m.attach(d.pick((decor.table_lamp, decor.book_pile, decor.photo))(d), side * (width / 2 - 0.17), TABLE_HEIGHT)
    seat = d.pick((seating.office_chair, seating.office_chair, seating.chair))(d)
    m.attach(seat, -0.15 * side, 0, depth / 2 + 0.36, 180 + d.whole(-20, 20))
    return m


def night_stand(d: Designer) -> Model:
    width, height = d.between(0.38, 0.48), d.between(0.48, 0.58)
    m = cabinet(d, "night_stand", width, height, 0.38, 1, d.whole(2, 3))
    return scatter(d, m, width, height, (decor.table_lamp,) * 4 + (decor.book_pile,))


def dresser(d: Designer) -> Model:
    width, height = d.between(0.75, 1.25), d.between(0.8, 1.1)
    m = cabinet(d, "dresser", width, height, d.between(0.42, 0.48), 1 + (width > 1), d.whole(3, 4))
    if width > 0.9 and d.chance(0.25):
        m.attach(screen(d, width - 0.15), y=height)
        return m
    return scatter(d, m, width, height)


def sideboard(d: Designer) -> Model:
    width, height = d.between(1.1, 1.8), d.between(0.72, 0.86)
    m = cabinet(d, "sideboard", width, height, 0.42, round(width / 0.45), 1)
    return scatter(d, m, width, height, (*decor.ORNAMENTS, decor.table_lamp, decor.bottles))


def shoe_cabinet(d: Designer) -> Model:
    width, height = d.between(0.6, 0.95), d.between(0.85, 1.1)
    return scatter(d, cabinet(d, "cabinet", width, height, 0.3, 1, 3), width, height, (decor.vase, decor.photo))


def wardrobe(d: Designer, doors: int) -> Model:
    return cabinet(d, "wardrobe", doors * d.between(0.44, 0.52), d.between(1.9, 2.2), 0.56, doors, 1)


def bookcase(d: Designer) -> Model:
    m, body = Model("bookcase", shadow=0.4), d.casework()
    width, shelves, pitch = d.between(0.65, 1.2), d.pick((3, 4, 5, 5, 6)), d.between(0.31, 0.35)
    height, inner = shelves * pitch + 0.08, width - 0.05
    m.box(body.shaded(0.55), (0, 0, -0.14), (inner, height - 0.01, 0.02))
    for side in SIDES:
        m.box(body, (side * (width - 0.025) / 2, 0, 0), (0.025, height, 0.3))
    m.box(body, (0, 0, 0.005), (inner, 0.08, 0.27))
    books = Paint(texture=pictures.spines(d, [d.any_color() for _ in range(9)]), repeat=0.55)
    for shelf in range(shelves):
        y, x = 0.08 + shelf * pitch, -inner / 2
        m.box(body, (0, y + pitch - 0.025, 0.005), (inner, 0.025, 0.27))
        while (wide := min(d.between(0.14, 0.4), inner / 2 - x)) > 0.11:
            at, roll = (x + wide / 2, y, d.between(0.0, 0.03)), d.between(0, 1)
            if roll < 0.68:
                row = books._replace(repeat=d.between(0.35, 0.8)).shaded(d.between(0.8, 1.05))
                m.box(row, at, (wide - 0.004, d.between(0.18, 0.27), 0.19))
            elif roll < 0.78:
                m.box(Paint(d.any_color()), at, (wide - 0.04, d.between(0.1, 0.2), 0.2))
            elif roll < 0.88:
                m.round(Paint(d.any_color()), at, 0.11, d.between(0.14, 0.25), d.pick(decor.VASES), 6)
            x += wide
    return m


def fireplace(d: Designer) -> Model:
    m, width, height = Model("fireplace"), d.between(1.15, 1.45), d.between(1.0, 1.15)
    surround = d.pick((d.stone(), WHITE, Paint((0.85, 0.5, 0.38), textures.bricks(d.variant), 0.9)))
    m.box(BLACK, (0, 0, -0.11), (width - 0.5, 0.72, 0.08))
    for side in SIDES:
        m.box(surround, (side * (width / 2 - 0.17), 0, 0), (0.26, 0.7, 0.3))
    m.box(surround, (0, 0.7, 0), (width - 0.08, height - 0.75, 0.3))
    m.box(d.wood(), (0, height - 0.05, 0.02), (width, 0.05, 0.34))
    for y, z in ((0.05, 0.08), (0.05, -0.01), (0.12, 0.04)):
        m.round(Paint((0.35, 0.24, 0.15)), (0.22, y, z), 0.09, 0.44, shapes.TUBE, 6, (0, 0, 90))
    for flame in range(5 * d.chance(0.5)):
        fire = Paint((1.0, d.between(0.4, 0.8), 0.12), glows=True)
        m.add(shapes.leaf(), fire, (0.08 * flame - 0.16, 0.13, 0.01 * flame), (0.11, d.between(0.15, 0.32), 0.01))
    return scatter(d, m, width, height, (decor.vase, decor.photo, decor.photo, decor.bottles))


def piano(d: Designer) -> Model:
    m, body = Model("piano"), d.pick((BLACK.shaded(1.6), d.wood(), WHITE))
    m.box(body, (0, 0, -0.12), (1.42, 1.2, 0.34), 0.015)
    m.box(body, (0, 0.62, 0.16), (1.4, 0.1, 0.24))
    m.panel(Paint(WHITE.color, textures.boards(0), 0.16), (0, 0.724, 0.27), 1.28, 0.16, FACE_UP)
    for key in range(20):
        m.panel(BLACK, (0.062 * key - 0.6 + 0.02 * (key % 5 > 1), 0.73, 0.2), 0.022, 0.09, FACE_UP)
    for side in SIDES:
        m.box(body, (side * 0.66, 0, 0.23), (0.06, 0.62, 0.06))
    m.panel(WHITE, (0, 0.82, 0.1), 0.4, 0.27, (0, -9, 0))
    return scatter(d, m, 1.3, 1.2, (decor.photo, decor.book_pile))


def coat_rack(d: Designer) -> Model:
    """Hooks with coats, to hang 1.7 m up."""
    m, coats = Model("coats", shadow=0.25), d.whole(2, 3)
    m.box(d.wood(), (0, -0.04, 0), (0.36 * coats, 0.09, 0.025))
    hanging = ((0, 0), (1, 0), (1, 0), (1, 0.84), (0.45, 0.92), (0.35, 0.99), (0, 1))
    for index in range(coats):
        long, cloth, x = d.between(0.7, 1.05), d.cloth(), 0.36 * (index - (coats - 1) / 2)
        m.add(shapes.lathe(hanging, 6), cloth, (x, -long, 0.07), (0.3, long, 0.11))
        m.panel(cloth.shaded(0.5), (x, -long, 0.12), 0.012, 0.8 * long)
        for side in SIDES:
            m.box(cloth.shaded(0.85), (x + 0.135 * side, -0.66, 0.09), (0.075, 0.55, 0.07), 0.03, (0, 0, 3 * side))
    return m


def toy_chest(d: Designer) -> Model:
    m, width = Model("toy_chest"), d.between(0.6, 0.85)
    m.box(Paint(d.bold()), (0, 0, 0), (width, LOWEST_TOP, 0.4), 0.02)
    m.box(d.wood(), (0, LOWEST_TOP, 0), (width + 0.03, 0.03, 0.43))
    m.round(Paint(d.bold()), (0.2 - width / 2, LOWEST_TOP + 0.03, 0), 0.22, 0.22, shapes.BALL)
    for block in range(d.whole(2, 4)):
        at = (width / 2 - 0.15, LOWEST_TOP + 0.03 + 0.09 * block, 0)
        m.box(Paint(d.bold()), at, (0.09, 0.09, 0.09), turn=(d.whole(0, 89), 0, 0))
    return m
