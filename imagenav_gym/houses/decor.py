"""Plants, lamps, pictures, curtains, rugs and the small things that stand about."""

from collections.abc import Callable, Sequence

from imagenav_gym.houses import pictures, shapes
from imagenav_gym.houses.joinery import LOWEST_TOP, SIDES
from imagenav_gym.houses.model import FACE_UP, Color, Model, Paint
from imagenav_gym.houses.shapes import COS, SIN, Profile
from imagenav_gym.houses.style import BLACK, WHITE, Designer

POTS: tuple[Profile, ...] = (((0.7, 0), (1, 1)), ((0.9, 0), (0.9, 1)), ((0.6, 0), (1, 0.55), (0.9, 1)))
VASES: tuple[Profile, ...] = (
    ((0.5, 0), (1, 0.35), (0.35, 0.8), (0.5, 1), (0, 0.98)),
    ((0.9, 0), (0.9, 0.55), (0.3, 0.72), (0.3, 1), (0, 1)),
    ((0.6, 0), (1, 0.7), (0.7, 1), (0, 0.98)),
)
SHADES: tuple[Profile, ...] = (
    ((0, 0.02), (1, 0), (1, 0), (0.55, 1), (0, 0.98)),
    ((0, 0.02), (1, 0), (1, 0), (0.95, 1), (0, 0.98)),
    ((0, 0.02), (1, 0), (1, 0), (0.8, 0.6), (0.35, 0.95), (0, 1)),
)
GLOW = Paint((1.0, 0.97, 0.86), glows=True)
MIRROR: Color = (0.74, 0.84, 0.88)

Maker = Callable[[Designer], Model]


def palette(d: Designer) -> list[Color]:
    ground = d.pick((d.neutral(0.85, 0.98), d.pastel(), d.any_color()))
    return [ground, *d.shuffled((d.bold(), d.bold(), d.muted(), d.any_color()))]


def plant(d: Designer, scale: float = 1.0) -> Model:
    """A pot with a spray of blades, a stem of broad leaves, or a small tree. At scale 1 it stands on the floor."""
    m = Model("plant", shadow=0.25)
    width, rim = scale * d.between(0.28, 0.38), scale * d.between(0.27, 0.4)
    m.round(Paint(d.pick(((0.72, 0.4, 0.26), d.neutral(0.2), d.any_color()))), (0, 0, 0), width, rim, d.pick(POTS))
    m.round(Paint((0.2, 0.14, 0.1)), (0, 0.95 * rim, 0), 0.9 * width, 0.02 * rim, ((1, 0), (0, 1)))
    green = Paint(d.color(0.5, 0.75, 0.42, 0.62, d.between(0.24, 0.38)))
    habit = d.pick(("spray", "stem", "stem", "tree") if scale == 1 else ("spray",))
    stem = 0.0 if habit == "spray" else d.between(0.6, 1.0)
    if stem:
        m.round(Paint((0.36, 0.27, 0.16)), (0, 0.9 * rim, 0), 0.035, stem + 0.1 * rim, shapes.TUBE, 4)
    count = d.whole(8, 11) if scale < 1 else 40 if habit == "tree" else d.whole(16, 22)
    breadth, long = scale * d.between(0.09, 0.17), scale * d.between(0.6, 0.9)
    for index in range(count):
        share, yaw, paint = index / count, index * 137, green.shaded(d.between(0.7, 1.25))
        if habit == "spray":
            size = long * (1 - 0.45 * share)
            m.add(shapes.leaf(), paint, (0, 0.9 * rim, 0), (breadth, size, 0.2 * size), (yaw, int(4 + 26 * share), 0))
        elif habit == "stem":
            at = (0.0, rim + stem * (0.25 + 0.75 * share), 0.0)
            m.add(shapes.leaf(), paint, at, (breadth + 0.05, 0.33, 0.1), (yaw, int(75 - 55 * share), 0))
        else:
            at = (0.06 * SIN[yaw % 360], rim + stem - 0.25 + 0.35 * share, 0.06 * COS[yaw % 360])
            m.add(shapes.leaf(), paint, at, (0.13, 0.24, 0.08), (yaw + d.whole(-30, 30), int(125 - 115 * share), 0))
    return m


def pot_plant(d: Designer) -> Model:
    """Too small to be a goal, so it has a category of its own."""
    m = plant(d, 0.38)
    m.category, m.shadow = "pot_plant", 0.0
    return m


def _lamp(d: Designer, height: float, width: float, stand: Profile, foot: float) -> Model:
    m, shade = Model("lamp", shadow=0.0), 0.7 * width
    m.round(d.pick((d.metal(), Paint(d.any_color()))), (0, 0, 0), foot, height - shade + 0.02, stand, 6)
    lit = d.chance(0.6)
    paint = Paint(d.color(0.12, 0.35, 0.97, 1.0, 0.12), glows=True) if lit else Paint(d.any_color())
    m.round(paint, (0, height - shade, 0), width, shade, d.pick(SHADES))
    m.bulb = (0, height - shade / 2, 0) if lit else None
    return m


def table_lamp(d: Designer) -> Model:
    return _lamp(d, d.between(0.38, 0.5), d.between(0.22, 0.27), d.pick(VASES), 0.13)


def floor_lamp(d: Designer) -> Model:
    pole = ((1, 0), (1, 0.015), (0.11, 0.03), (0.11, 1))
    return _lamp(d, d.between(1.55, 1.8), d.between(0.34, 0.44), pole, 0.28)


def ceiling_lamp(d: Designer, drop: float) -> Model:
    """It hangs down from the origin, by at most `drop`."""
    m, width = Model("ceiling_lamp", shadow=0.0, bulb=(0, -0.55, 0)), d.between(0.3, 0.48)
    if drop < 0.3:
        m.round(d.metal(), (0, -0.025, 0), width + 0.04, 0.024, shapes.DRUM, 12)
        m.round(GLOW, (0, -0.115, 0), width, 0.09, ((0, 0), (0.7, 0.3), (1, 1)), 12)
        return m
    metal, shade = d.metal(), d.between(0.18, 0.26)
    m.round(metal, (0, -0.031, 0), 0.11, 0.03, shapes.DRUM, 6)
    m.round(metal, (0, 0.1 - drop, 0), 0.018, drop - 0.11, shapes.TUBE, 4)
    if d.chance(0.3):
        arms = d.pick((3, 4, 5))
        for yaw in range(0, 360, 360 // arms):
            m.round(metal, (0, 0.11 - drop, 0), 0.02, 0.26, shapes.TUBE, 4, (yaw, 95, 0))
            m.round(GLOW, (0.27 * SIN[yaw], 0.04 - drop, 0.27 * COS[yaw]), 0.12, 0.13, shapes.BALL, 6)
    else:
        m.round(d.pick((GLOW, metal, Paint(d.any_color()))), (0, 0.03 - drop, 0), width, shade, d.pick(SHADES), 12)
        m.round(GLOW, (0, -drop, 0), 0.5 * width, 0.04, ((0, 0), (1, 1)))
    return m


def wall_lamp(d: Designer) -> Model:
    m = Model("lamp", shadow=0.0, bulb=(0, 0.1, 0.25))
    m.box(d.metal(), (0, -0.08, -0.03), (0.05, 0.1, 0.1))
    m.round(GLOW, (0, 0, 0), 0.17, 0.16, ((0, 0), (0.7, 0.25), (1, 1), (0, 1)))
    return m


def vase(d: Designer) -> Model:
    m, height = Model("vase", shadow=0.0), d.between(0.18, 0.34)
    m.round(Paint(d.any_color()), (0, 0, 0), d.between(0.1, 0.17), height, d.pick(VASES), 6)
    if d.chance(0.5):
        petals = Paint(d.color(0.3, 0.8, 0.85, 1.0, d.pick((0.0, 0.13, 0.8, 0.93))))
        for yaw in range(0, 360, 90):
            m.add(shapes.leaf(), Paint((0.25, 0.45, 0.2)), (0, height - 0.02, 0), (0.04, 0.17, 0.03), (yaw, 18, 0))
            at = (0.06 * SIN[yaw], height + d.between(0.1, 0.17), 0.06 * COS[yaw])
            m.round(petals, at, 0.09, 0.07, ((0, 0), (1, 0.6), (0, 1)), 5)
    return m


def fruit_bowl(d: Designer) -> Model:
    m = Model("bowl", shadow=0.0)
    m.round(Paint(d.any_color()), (0, 0, 0), 0.26, 0.08, shapes.BOWL)
    for yaw in range(0, 360, 120):
        fruit = Paint(d.color(0.75, 0.9, 0.75, 0.95, d.pick((0.0, 0.08, 0.15, 0.25))))
        m.round(fruit, (0.05 * SIN[yaw], 0.045, 0.05 * COS[yaw]), 0.085, 0.08, shapes.BALL, 5)
    return m


def book_pile(d: Designer) -> Model:
    m = Model("books", shadow=0.0)
    for index in range(d.whole(1, 4)):
        size = (0.23 - 0.015 * index, 0.032, 0.16)
        m.box(Paint(d.any_color()), (0, 0.032 * index, 0), size, turn=(d.whole(-15, 15), 0, 0))
    return m


def bottles(d: Designer) -> Model:
    m = Model("bottles", shadow=0.0)
    for index in range(d.whole(2, 3)):
        at = (0.08 * index - 0.08, 0, d.between(-0.02, 0.02))
        m.round(Paint(d.any_color()), at, 0.07, d.between(0.13, 0.27), VASES[1], 5)
    return m


def photo(d: Designer) -> Model:
    m, width, height = Model("photo", shadow=0.0), d.between(0.14, 0.24), d.between(0.17, 0.24)
    m.box(d.pick((d.wood(), d.metal())), (0, 0, 0), (width, height, 0.025))
    m.panel(Paint(texture=pictures.painting(d, palette(d))), (0, 0.02, 0.015), width - 0.04, height - 0.04)
    return m


ORNAMENTS: tuple[Maker, ...] = (vase, vase, book_pile, photo, pot_plant, fruit_bowl)


def scatter(d: Designer, m: Model, width: float, height: float, makers: Sequence[Maker] = ORNAMENTS) -> Model:
    """Stand a few things in a row on a top of that width and height. Each takes up to 0.42 m of it."""
    slots = max(1, int(width / 0.42))
    for slot, maker in zip(d.shuffled(range(slots)), d.shuffled(makers)[: d.whole(1, 3)], strict=False):
        m.attach(maker(d), width * ((slot + 0.5) / slots - 0.5), height, 0.01)
    return m


def _framed(m: Model, frame: Paint, face: Paint, x: float, width: float, height: float, mount: float) -> None:
    m.box(frame, (x, -height / 2, 0), (width, height, 0.025))
    if mount:
        m.panel(WHITE, (x, 0.025 - height / 2, 0.015), width - 0.05, height - 0.05)
    border = 0.025 + mount
    m.panel(face, (x, border - height / 2, 0.018), width - 2 * border, height - 2 * border)


def picture(d: Designer) -> Model:
    """One picture or a row of small ones, centred on the origin."""
    m, count = Model("picture", shadow=0.0), d.pick((1, 1, 1, 1, 2, 3))
    width = d.between(0.45, 1.15) if count == 1 else d.between(0.32, 0.48)
    height = min(width * d.between(0.65, 1.4), 0.85) if count == 1 else width * d.between(1.0, 1.4)
    frame, mount = d.pick((d.wood(), d.metal(), BLACK, WHITE)), d.pick((0.0, 0.0, 0.05))
    for index in range(count):
        art = Paint(texture=pictures.painting(d, palette(d)))
        _framed(m, frame, art, (index - (count - 1) / 2) * (width + 0.08), width, height, mount)
    return m


def mirror(d: Designer) -> Model:
    m, width = Model("mirror", shadow=0.0), d.between(0.45, 0.62)
    frame, glass = d.pick((d.wood(), d.metal())), Paint(MIRROR, pictures.sheen())
    if d.chance(0.4):
        m.disc(frame, (0, -width / 2, 0), width)
        m.disc(glass, (0, 0.025 - width / 2, 0.006), width - 0.05)
    else:
        _framed(m, frame, glass, 0, width, d.between(0.6, 0.75), 0.0)
    return m


def clock(d: Designer) -> Model:
    m, width = Model("clock", shadow=0.0), d.between(0.28, 0.42)
    m.disc(d.pick((d.metal(), Paint(d.bold()))), (0, -width / 2, 0), width)
    m.disc(WHITE, (0, 0.03 - width / 2, 0.004), width - 0.06)
    for z, share in ((0.008, 0.25), (0.011, 0.36)):
        m.panel(BLACK, (0, 0, z), 0.02, share * width, (0, 0, d.whole(0, 359)))
    return m


def wall_shelf(d: Designer) -> Model:
    m, width = Model("shelf", shadow=0.15), d.between(0.7, 1.2)
    m.box(d.casework(), (0, -0.135, 0), (width, 0.035, 0.22))
    return scatter(d, m, width, -0.1, (photo, bottles, book_pile, photo))


def light_switch(d: Designer) -> Model:
    m = Model("switch", shadow=0.0)
    m.panel(d.pick((WHITE.shaded(1.1), d.metal())), (0, 0, 0), 0.085, 0.085)
    m.panel(WHITE.shaded(0.7), (0, 0.025, 0.003), 0.03, 0.035)
    return m


def radiator(d: Designer, width: float) -> Model:
    m, height = Model("radiator", shadow=0.3), d.between(0.45, 0.6)
    m.box(WHITE, (0, 0.15, 0), (width, height, 0.05))
    m.add(shapes.drape(int(width / 0.09)), WHITE, (0, 0.17, 0.035), (width - 0.04, height - 0.04, 0.015))
    return m


def curtains(d: Designer, cloth: Paint, width: float, bottom: float, top: float) -> Model:
    """Drawn back on both sides of a window of that width, in its wall's frame."""
    m, spread = Model("curtain", shadow=0.0), min(d.between(0.3, 0.45), 0.3 * width)
    m.box(d.metal(), (0, top, 0.085), (width + 0.44, 0.025, 0.025))
    for side in SIDES:
        at = (side * (width / 2 + 0.2 - spread / 2), bottom, 0.085)
        m.add(shapes.drape(4), cloth, at, (spread, top - bottom, 0.05))
    return m


def blind(d: Designer, cloth: Paint, width: float, top: float) -> Model:
    m, drop = Model("blind", shadow=0.0), d.between(0.2, 0.45)
    m.box(cloth, (0, top - drop, 0.034), (width + 0.1, drop, 0.012))
    m.box(cloth.shaded(0.8), (0, top, 0.04), (width + 0.12, 0.06, 0.03))
    m.box(cloth.shaded(0.6), (0, top - drop - 0.02, 0.036), (width + 0.1, 0.02, 0.018))
    return m


def rug(d: Designer, width: float, depth: float) -> Model:
    m = Model("rug", shadow=0.0)
    colors = d.shuffled((d.neutral(0.65, 0.9), d.muted(), d.pick((d.muted, d.bold, d.neutral))()))
    cells = shapes.panel(max(2, int((width + depth) / 0.5)))
    m.add(cells, Paint(texture=pictures.carpet(d, colors)), (0, 0.012, depth / 2), (width, depth, 0.001), FACE_UP)
    return m


def basket(d: Designer) -> Model:
    """A bin or a laundry basket."""
    m, height = Model("basket", shadow=0.35), d.between(LOWEST_TOP + 0.03, 0.6)
    paint = d.pick((d.cloth((0.75, 0.62, 0.42)), d.metal(), Paint(d.any_color())))
    lidded = ((0.8, 0), (0.95, 0.9), (1, 0.9), (1, 0.97), (1, 0.97), (0, 1))
    m.round(paint, (0, 0, 0), d.between(0.3, 0.42), height, lidded)
    return m


def box_stack(d: Designer) -> Model:
    m, y, width = Model("boxes", shadow=0.4), 0.0, d.between(0.38, 0.5)
    for index in range(d.whole(2, 3)):
        paint, height = Paint(d.pick(((0.72, 0.56, 0.37), d.any_color()))), d.between(0.23, 0.3)
        size, turn = width - 0.03 * index, (d.whole(-6, 6), 0, 0)
        m.box(paint, (0, y, 0), (size - 0.02, height - 0.05, 0.8 * size - 0.02), turn=turn)
        m.box(paint.shaded(0.85), (0, y + height - 0.05, 0), (size, 0.05, 0.8 * size), turn=turn)
        y += height
    return m
