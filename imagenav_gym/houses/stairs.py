"""A staircase of two flights and a half landing, which fills its room."""

from imagenav_gym.houses.model import Model, Paint
from imagenav_gym.houses.plan import STOREY_HEIGHT, WALL, Wall
from imagenav_gym.houses.style import WHITE, Designer

RISERS = 8  # a flight
RISE = STOREY_HEIGHT / (2 * RISERS)  # under the 0.2 m that a robot climbs
GOING = 0.27
PITCH = 34  # degrees
RUN = (RISERS - 1) * GOING
WELL = 0.06  # between the flights
RAIL_HEIGHT = 0.92


def _step(m: Model, tread: Paint, x: float, z: float, width: float, depth: float, top: float) -> None:
    bottom = top - RISE - 0.1 if top > STOREY_HEIGHT / 2 + 0.01 else 0.0
    m.box(WHITE.shaded(1.1), (x, bottom, z), (width, top - 0.035 - bottom, depth))
    m.box(tread, (x, top - 0.035, z), (width + 0.01, 0.035, depth + 0.03))


def staircase(d: Designer, wall: Wall) -> Model:
    """In the frame of the wall that opens on the halls: up and away on one side, up and back on the other."""
    m = Model()
    tread = d.pick((d.wood(), d.wood(), d.cloth(d.neutral(0.5, 0.8))))
    rail, baluster = d.wood(), d.pick((d.trim, d.trim, d.metal()))
    hand, width, half = d.pick((-1, 1)), (wall.length - WELL) / 2, STOREY_HEIGHT / 2
    _step(m, tread, 0, (RUN + wall.reach) / 2, wall.length, wall.reach - RUN, half)
    for side, base, start, heading in ((hand, 0.0, 0.0, 1), (-hand, half, RUN, -1)):
        edge = side * (WELL / 2 + 0.035)
        for index in range(RISERS - 1):
            z, top = start + heading * (index + 0.5) * GOING, base + (index + 1) * RISE
            _step(m, tread, side * (WELL + width) / 2, z, width, GOING, top)
            for shift in (-0.25, 0.25):
                m.box(baluster, (edge, top, z + heading * shift * GOING), (0.025, RAIL_HEIGHT + shift * RISE, 0.025))
        foot = (edge, base + RISE / 2 + RAIL_HEIGHT, start)
        m.box(rail, foot, (0.055, RUN * 1.205, 0.05), turn=(0, heading * (90 - PITCH), 0))
        m.box(rail, (edge, base, start), (0.08, RAIL_HEIGHT + 0.25, 0.08))
        m.box(rail, (edge, base + half - RISE, start + heading * RUN), (0.08, RAIL_HEIGHT + 0.3, 0.08))
    for index in range(1, 9):  # upstairs, a guard above the lower flight
        m.box(baluster, (hand * index * width / 9, STOREY_HEIGHT, -WALL / 2), (0.025, RAIL_HEIGHT, 0.025))
    m.box(rail, (hand * (width / 2 - 0.04), STOREY_HEIGHT + RAIL_HEIGHT, -WALL / 2), (width + 0.08, 0.05, 0.055))
    return m
