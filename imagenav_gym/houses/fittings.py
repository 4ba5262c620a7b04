"""Kitchens, bathrooms and laundries."""

from collections.abc import Sequence
from dataclasses import dataclass

from imagenav_gym.houses import decor, pictures, seating, shapes
from imagenav_gym.houses.joinery import LOWEST_TOP, SIDES, cabinet, fronts
from imagenav_gym.houses.model import FACE_UP, Model, Paint
from imagenav_gym.houses.style import BLACK, STEEL, WHITE, Designer

UNIT = 0.6  # the width and depth of a kitchen unit
WORKTOP = 0.9
GLASS = Paint((0.13, 0.15, 0.18), pictures.sheen())


@dataclass(frozen=True)
class KitchenStyle:
    lower: Paint
    upper: Paint
    top: Paint
    handle: Paint
    splashback: Paint

    @classmethod
    def draw(cls, d: Designer) -> "KitchenStyle":
        lower = d.casework()
        return cls(lower, d.pick((lower, lower, WHITE)), d.pick((d.stone(), d.wood())), d.metal(), d.wall_tiles())


def _tap(m: Model, x: float, y: float, z: float, height: float) -> None:
    m.round(STEEL, (x, y, z), 0.035, height, shapes.TUBE, 5)
    m.box(STEEL, (x, y + height, z + 0.06), (0.03, 0.025, 0.16))


def _sink(m: Model, x: float) -> None:
    m.panel(STEEL.shaded(1.15), (x, WORKTOP + 0.003, 0.24), 0.54, 0.44, FACE_UP)
    m.panel(STEEL.shaded(0.55), (x, WORKTOP + 0.006, 0.21), 0.46, 0.33, FACE_UP)
    _tap(m, x, WORKTOP, -0.17, 0.26)


def _cooker(m: Model, x: float) -> None:
    m.panel(STEEL, (x, 0.12, 0.282), 0.58, 0.73)
    m.panel(GLASS, (x, 0.22, 0.286), 0.5, 0.42)
    m.box(STEEL.shaded(1.2), (x, 0.66, 0.29), (0.48, 0.025, 0.02))
    m.panel(BLACK, (x, WORKTOP + 0.003, 0.26), 0.56, 0.5, FACE_UP)
    for ring in range(4):
        m.panel(BLACK, (x + 0.12 * ring - 0.18, 0.75, 0.286), 0.04, 0.04)
        m.disc(
            STEEL.shaded(0.6), (x + 0.27 * (ring % 2 - 0.5), WORKTOP + 0.006, 0.22 - 0.23 * (ring // 2)), 0.18, FACE_UP
        )


def saucepan(d: Designer) -> Model:
    m = Model("pan", shadow=0.0)
    m.round(d.pick((STEEL, Paint(d.bold()))), (0, 0, 0), 0.2, d.between(0.1, 0.17))
    m.box(BLACK, (0, 0.07, 0), (0.28, 0.02, 0.03))
    return m


def kettle(d: Designer) -> Model:
    m = Model("kettle", shadow=0.0)
    m.round(d.pick((STEEL, Paint(d.any_color()))), (0, 0, 0), 0.17, 0.23, ((1, 0), (0.75, 0.88), (0, 1)))
    m.box(BLACK, (0.1, 0.05, 0), (0.035, 0.16, 0.025))
    return m


def microwave(d: Designer) -> Model:
    m = Model("microwave", shadow=0.0)
    m.box(d.pick((WHITE, STEEL, BLACK.shaded(2))), (0, 0, 0), (0.46, 0.27, 0.32))
    m.panel(GLASS, (-0.05, 0.035, 0.163), 0.3, 0.2)
    return m


def counter(d: Designer, style: KitchenStyle, units: Sequence[str]) -> Model:
    """A run of base units, each "sink", "cooker" or "cupboard", under one worktop."""
    m, width = Model("counter", bulk=0.8), UNIT * len(units)
    m.box(style.lower.shaded(0.35), (0, 0, -0.04), (width - 0.01, 0.1, UNIT - 0.08))
    m.box(style.lower, (0, 0.1, -0.015), (width - 0.01, WORKTOP - 0.14, UNIT - 0.03))
    clutter = d.shuffled((kettle, microwave, decor.bottles, decor.fruit_bowl, decor.bottles, decor.pot_plant))
    for index, unit in enumerate(units):
        x = UNIT * (index + 0.5) - width / 2
        m.box(style.top, (x, WORKTOP - 0.04, 0), (UNIT, 0.04, UNIT))
        if unit == "cooker":
            _cooker(m, x)
            if d.chance(0.6):
                m.attach(saucepan(d), x - 0.135, WORKTOP + 0.007, 0.13)
            continue
        columns, rows = (2, 1) if unit == "sink" else d.pick(((1, 1), (1, 3), (2, 1)))
        fronts(m, style.lower, style.handle, (x, 0.11, 0.27), UNIT - 0.015, WORKTOP - 0.16, columns, rows)
        if unit == "sink":
            _sink(m, x)
        elif clutter and d.chance(0.7):
            m.attach(clutter.pop()(d), x, WORKTOP, -0.07)
    return m


def wall_unit(style: KitchenStyle, unit: str) -> Model:
    """What hangs above one base unit, in that unit's frame: a hood or a cupboard."""
    m = Model("hood" if unit == "cooker" else "cabinet", shadow=0.3)
    if unit == "cooker":
        m.box(STEEL, (0, 1.55, -0.07), (UNIT - 0.004, 0.05, 0.46))
        m.box(STEEL, (0, 1.56, -0.08), (UNIT - 0.04, 0.17, 0.43), 0.07)
        m.box(STEEL.shaded(0.9), (0, 1.6, -0.14), (0.27, 0.6, 0.32))
    else:
        m.box(style.upper, (0, 1.48, -0.14), (UNIT - 0.004, 0.7, 0.32))
        fronts(m, style.upper, style.handle, (0, 1.49, 0.02), UNIT - 0.02, 0.68, 2, 1)
    return m


def splashback(style: KitchenStyle, height: float) -> Model:
    m = Model()
    m.add(shapes.panel(2), style.splashback._replace(repeat=UNIT), (0, WORKTOP - 0.02, -0.303), (UNIT, height, 0.001))
    return m


def island(d: Designer, style: KitchenStyle) -> Model:
    units = d.whole(2, 3)
    m, seat = counter(d, style, ["cupboard"] * units), seating.stool(d)
    for index in range(units):
        m.attach(seat, UNIT * (index - (units - 1) / 2), 0, -0.52)
    return m


def fridge(d: Designer) -> Model:
    m, body = Model("fridge"), d.pick((WHITE, WHITE, STEEL, STEEL, Paint(d.any_color())))
    width, height, split = d.between(0.58, 0.72), d.between(1.65, 1.9), d.pick((0.65, 1.2))
    m.box(body.shaded(0.8), (0, 0, -0.03), (width - 0.01, height - 0.005, 0.56))
    for bottom, top, grip in ((0.05, split - 0.008, split - 0.36), (split + 0.008, height, split + 0.06)):
        m.box(body, (0, bottom, 0.28), (width, top - bottom, 0.06), 0.02)
        m.box(STEEL.shaded(0.6), (0.07 - width / 2, grip, 0.32), (0.025, 0.3, 0.03))
    for note in range(d.whole(0, 4)):
        at = (0.11 * note - 0.12, d.between(1.25, height - 0.2), 0.313)
        m.panel(Paint(d.any_color()), at, 0.09, 0.12, (0, 0, d.whole(-8, 8)))
    return m


def washing_machine(d: Designer) -> Model:
    m, body = Model("washing_machine"), d.pick((WHITE, WHITE, STEEL))
    m.box(body, (0, 0, 0), (0.6, 0.85, 0.58), 0.02)
    m.disc(STEEL.shaded(0.8), (0, 0.2, 0.293), 0.44)
    m.disc(GLASS, (0, 0.25, 0.297), 0.34)
    m.panel(body.shaded(0.75), (0, 0.72, 0.293), 0.54, 0.09)
    m.panel(BLACK, (0.15, 0.74, 0.296), 0.14, 0.05)
    return decor.scatter(d, m, 0.4, 0.85, (decor.bottles, towel_pile))


def _porcelain(d: Designer) -> Paint:
    return Paint(d.pastel()) if d.chance(0.25) else Paint(d.color(0.0, 0.07, 0.98, 1.0, d.pick((0.12, 0.58))))


def toilet(d: Designer) -> Model:
    m, china = Model("toilet", shadow=0.35), _porcelain(d)
    long, tank, seat = (
        d.between(0.46, 0.54),
        d.between(0.76, 0.87),
        d.pick((china, china, d.wood(), Paint(d.any_color()))),
    )
    pan = ((0.66, 0), (0.58, 0.35), (0.92, 0.75), (1, 1))
    m.add(shapes.lathe(pan, 12), china, (0, 0, long / 2 + 0.15), (0.38, LOWEST_TOP - 0.02, long))
    m.box(china.shaded(0.92), (0, 0, 0.16), (0.22, LOWEST_TOP - 0.02, 0.3), 0.03)
    wide = d.between(0.36, 0.46)
    m.box(china, (0, 0.4, 0.09), (wide, tank - 0.42, 0.17), d.between(0.015, 0.05))
    m.box(china, (0, tank - 0.035, 0.095), (wide + 0.02, 0.035, 0.19), 0.012)
    m.round(STEEL, (0, tank, 0.095), 0.05, 0.012, sides=6)
    at, size = (0, LOWEST_TOP - 0.02, long / 2 + 0.16), (0.4, 0.04, long)
    if d.chance(0.5):
        m.add(shapes.lathe(shapes.CYLINDER, 12), seat, at, size)
    else:
        m.add(shapes.lathe(((1, 0), (1, 1), (1, 1), (0.62, 1)), 12), seat, at, size)
        m.add(shapes.lathe(((0.66, 0.6), (0, 0)), 12), Paint((0.55, 0.65, 0.7)), at, size)
        m.add(shapes.disc(12), seat.shaded(0.93), (0, LOWEST_TOP + 0.01, 0.196), (0.36, 0.42, 0.001))
    return m


def basin(d: Designer) -> Model:
    china = _porcelain(d)
    if d.chance(0.6):
        m = cabinet(d, "sink", d.between(0.55, 0.95), 0.78, 0.46, *d.pick(((2, 1), (1, 2))))
        m.add(shapes.lathe(shapes.BOWL, 12), china, (0, 0.78, 0.04), (0.44, 0.12, 0.34))
    else:
        m = Model("sink", shadow=0.3)
        m.round(china, (0, 0, -0.05), 0.24, 0.74, ((1, 0), (0.7, 0.3), (0.8, 1)))
        m.add(shapes.lathe(shapes.BOWL, 12), china, (0, 0.68, 0.02), (0.54, 0.18, 0.42))
        m.box(china, (0, 0.76, -0.17), (0.5, 0.105, 0.12), 0.02)
    _tap(m, 0, 0.78, -0.17, 0.2)
    return m


def bath(d: Designer) -> Model:
    m, china, long = Model("bathtub", bulk=0.5), _porcelain(d), d.between(1.55, 1.72)
    if d.chance(0.35):
        outside = d.pick((china, Paint(d.muted())))
        m.add(shapes.lathe(((0.7, 0), (0.9, 0.35), (0.97, 1)), 18), outside, (0, 0, 0), (long, 0.56, 0.78))
        inside = ((0.97, 0.9), (1, 1), (0.9, 1), (0.9, 1), (0.7, 0.35), (0, 0.3))
        m.add(shapes.lathe(inside, 18), china, (0, 0, 0), (long, 0.6, 0.78))
    else:
        m.box(china.shaded(0.8), (0, 0, 0), (long - 0.1, 0.2, 0.62))
        for side in SIDES:
            m.box(china, (0, 0, side * 0.32), (long, 0.56, 0.09), 0.025)
            m.box(china, (side * (long / 2 - 0.062), 0, 0), (0.12, 0.555, 0.62), 0.025)
        m.panel(d.pick((china, d.wall_tiles(), d.wood())), (0, 0, 0.368), long - 0.06, 0.5)
    _tap(m, 0, 0.55, -0.34, 0.15)
    return m


def shower(d: Designer) -> Model:
    """A tiled cubicle with its curtain partly drawn."""
    m, tiles, width = Model("shower", shadow=0.3), d.wall_tiles(), d.between(0.85, 1.0)
    m.box(WHITE, (0, 0, 0), (width - 0.08, 0.1, 0.8))
    m.box(tiles.shaded(0.85), (0, 0.1, -0.39), (width - 0.08, 1.95, 0.02))
    for side in SIDES:
        m.box(tiles, (side * (width / 2 - 0.02), 0, 0), (0.04, 2.05, 0.8))
    m.box(STEEL, (0, 1.97, 0.35), (width - 0.08, 0.025, 0.025))
    m.add(shapes.drape(6), d.print(), (0.16 - 0.04 * width, 0.14, 0.35), (width - 0.4, 1.83, 0.06))
    _tap(m, -0.2, 1.0, -0.36, 0.9)
    m.round(STEEL, (-0.2, 1.87, -0.22), 0.18, 0.03, shapes.DRUM)
    return m


def towel_pile(d: Designer) -> Model:
    m = Model("towel", shadow=0.0)
    for index in range(d.whole(2, 3)):
        m.box(d.cloth(d.any_color()), (0, 0.06 * index, 0), (0.32, 0.06, 0.24), 0.025)
    return m


def towel_rail(d: Designer) -> Model:
    """To hang about 1.3 m up."""
    m, towels = Model("towel", shadow=0.15), d.whole(1, 2)
    m.box(d.metal(), (0, -0.035, 0.03), (0.36 * towels + 0.12, 0.02, 0.06))
    for index in range(towels):
        long, cloth = d.between(0.45, 0.7), d.pick((d.cloth(d.any_color()), d.print()))
        m.box(cloth, (0.36 * (index - (towels - 1) / 2), -long, 0.055), (0.33, long, 0.04), 0.015)
    return m
