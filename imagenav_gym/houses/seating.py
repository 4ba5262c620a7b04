"""What people sit and lie on."""

from imagenav_gym.houses import shapes
from imagenav_gym.houses.joinery import LOWEST_TOP, SIDES, legs
from imagenav_gym.houses.model import Model, Paint
from imagenav_gym.houses.style import WHITE, Designer


def _cushion(d: Designer, m: Model, paint: Paint, x: float, y: float, z: float) -> None:
    size = d.between(0.32, 0.4)
    m.box(paint, (x, y, z), (size, size, 0.12), 0.05, (d.whole(-12, 12), -22, 0))


def _upholstered(d: Designer, category: str, width: float, seats: int) -> Model:
    m, cloth = Model(category, bulk=0.6), d.print() if d.chance(0.1) else d.cloth()
    depth, foot, arm = d.between(0.8, 0.92), d.pick((0.05, 0.1, 0.15)), d.between(0.1, 0.2)
    back, arm_height, soft = d.between(0.72, 0.8), d.between(0.55, 0.68), d.between(0.03, 0.07)
    inner, rolled = width - 2 * arm, d.chance(0.3)
    legs(d, m, d.wood(), width - 0.1, depth - 0.1, foot + 0.01, 0.05)
    m.box(cloth.shaded(0.85), (0, foot, 0), (inner + 0.04, 0.32 - foot, depth - 0.06))
    m.box(cloth.shaded(0.92), (0, foot, 0.08 - depth / 2), (inner + 0.08, back - foot, 0.16), soft)
    for side in SIDES:
        x = side * (width - arm) / 2
        m.box(cloth, (x, foot, 0.005), (arm, arm_height - foot, depth - 0.03), soft)
        if rolled:
            m.round(cloth, (x, arm_height - 0.04, 0.05 - depth / 2), arm + 0.05, depth - 0.05, turn=(0, 90, 0))
    for seat in range(seats):
        x, wide = inner * ((seat + 0.5) / seats - 0.5), inner / seats - 0.008
        m.box(cloth.shaded(1.08), (x, 0.31, 0.085), (wide, LOWEST_TOP - 0.28, depth - 0.17), soft)
        m.box(cloth, (x, 0.44, 0.26 - depth / 2), (wide, back - 0.39, 0.17), 0.06, (0, -12, 0))
    accent = d.pick((d.print(), d.cloth(d.bold()), d.cloth(d.pastel())))
    for side in SIDES if seats > 1 else (0,):
        if d.chance(0.7):
            _cushion(d, m, accent, side * (inner / 2 - 0.22), 0.45, 0.45 - depth / 2)
    return m


def sofa(d: Designer, longest: float = 2.4) -> Model:
    width = d.between(0.75, 1.0) * longest
    return _upholstered(d, "sofa", width, 3 if width > 2.05 else 2)


def armchair(d: Designer) -> Model:
    return _upholstered(d, "chair", d.between(0.78, 0.92), 1)


def chair(d: Designer) -> Model:
    m, frame = Model("chair", shadow=0.2, bulk=0.45), d.pick((d.wood(), d.wood(), d.casework(), d.metal()))
    seat, width, top = d.pick((frame, d.cloth(), d.cloth())), d.between(0.4, 0.45), d.between(0.8, 0.98)
    legs(d, m, frame, width, 0.42, LOWEST_TOP - 0.02, 0.035)
    m.box(seat, (0, LOWEST_TOP - 0.02, 0), (width, 0.05, 0.43), 0.02)
    style = d.pick(("padded", "ladder", "spindle"))
    if style == "padded":
        m.box(seat, (0, LOWEST_TOP + 0.02, -0.18), (width, top - LOWEST_TOP, 0.05), 0.02, (0, -7, 0))
        return m
    for x in (-0.45, 0.45) if style == "ladder" else (-0.42, -0.14, 0.14, 0.42):
        m.round(frame, (x * width, LOWEST_TOP, -0.19), 0.036, top - LOWEST_TOP - 0.02, shapes.TUBE, 4)
    for drop in (0.08, 0.22, 0.36)[: 1 if style == "spindle" else 2 + (top > 0.9)]:
        m.box(frame, (0, top - drop, -0.19), (width, 0.075, 0.034))
    return m


def office_chair(d: Designer) -> Model:
    m, cloth, metal = Model("chair", shadow=0.2, bulk=0.45), d.cloth(), d.metal()
    for yaw in range(0, 360, 72):
        m.box(metal, (0, 0.08, 0), (0.04, 0.28, 0.03), turn=(yaw, 102, 0))
    m.round(metal, (0, 0.06, 0), 0.06, 0.38, shapes.TUBE, 6)
    m.box(cloth, (0, LOWEST_TOP, 0), (0.47, 0.08, 0.46), 0.035)
    m.box(metal, (0, LOWEST_TOP, -0.245), (0.06, 0.3, 0.025))
    m.box(cloth, (0, 0.58, -0.2), (0.43, d.between(0.32, 0.52), 0.07), 0.03, (0, -6, 0))
    for side in SIDES if d.chance(0.5) else ():
        m.box(metal, (side * 0.25, 0.46, -0.05), (0.025, 0.2, 0.04))
        m.box(metal, (side * 0.25, 0.66, 0), (0.05, 0.025, 0.26))
    return m


def stool(d: Designer) -> Model:
    m, height = Model("stool", shadow=0.15), d.between(0.6, 0.68)
    legs(d, m, d.pick((d.wood(), d.metal())), 0.26, 0.26, height, 0.03)
    m.round(d.pick((d.wood(), d.cloth())), (0, height, 0), 0.37, 0.05, sides=10)
    return m


def pouffe(d: Designer) -> Model:
    m, plump = Model("pouffe", shadow=0.4), ((0.85, 0), (1, 0.25), (1, 0.75), (0.85, 0.97), (0, 1))
    m.round(d.pick((d.cloth(), d.print())), (0, 0, 0), d.between(0.42, 0.55), LOWEST_TOP + 0.03, plump, 10)
    return m


def bench(d: Designer) -> Model:
    m, width = Model("bench", shadow=0.3), d.between(0.85, 1.2)
    legs(d, m, d.wood(), width - 0.04, 0.32, LOWEST_TOP - 0.04, 0.045)
    m.box(d.pick((d.wood(), d.cloth())), (0, LOWEST_TOP - 0.04, 0), (width, 0.08, 0.36), 0.025)
    return m


def bed(d: Designer, double: bool) -> Model:
    m, frame = Model("bed", bulk=0.5), d.pick((d.wood(), d.casework(), d.cloth()))
    width = d.between(1.4, 1.75) if double else d.between(0.9, 1.05)
    long, top, head = d.between(1.92, 2.02), d.between(0.5, 0.58), d.between(0.85, 1.2 if double else 0.88)
    sheet = d.cloth(d.pick((WHITE.color, d.pastel())))
    duvet = d.pick((d.print(), d.print(), d.cloth(), d.cloth(d.pastel())))
    legs(d, m, frame, width, long, 0.13, 0.07)
    m.box(frame, (0, 0.12, 0), (width + 0.02, 0.18, long + 0.02))
    m.box(sheet, (0, 0.29, 0), (width, top - 0.29, long), 0.05)
    m.box(duvet, (0, 0.25, 0.3), (width + 0.07, top - 0.2, long - 0.55), 0.06)
    m.box(sheet, (0, top - 0.1, 0.62 - long / 2), (width + 0.09, 0.17, 0.22), 0.05)
    if d.chance(0.5):
        m.box(d.cloth(), (0, 0.22, long / 2 - 0.42), (width + 0.1, top - 0.155, 0.5), 0.06)
    accent = d.pick((None, duvet, d.cloth(d.bold())))
    for x in (-width / 4, width / 4) if double else (0,):
        m.box(sheet.shaded(1.05), (x, top + 0.06, 0.24 - long / 2), (0.6, 0.13, 0.4), 0.055, (0, 18, 0))
        if accent:
            m.box(accent, (x, top + 0.05, 0.52 - long / 2), (0.38, 0.3, 0.11), 0.05, (d.whole(-8, 8), -38, 0))
    ends = [(-long / 2 - 0.035, head), *[(long / 2 + 0.06, top + 0.1)] * d.chance(0.3)]
    slatted = d.chance(0.35)
    for z, height in ends:
        if slatted:
            m.box(frame, (0, height - 0.07, z), (width + 0.06, 0.07, 0.06))
            for slat in range(7):
                m.box(frame, (width * (slat / 6 - 0.5), 0, z), (0.055, height - 0.07, 0.04))
        else:
            m.box(frame, (0, 0, z), (width + 0.1, height, 0.07), 0.025)
    return m
