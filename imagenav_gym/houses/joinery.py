"""Parts that many pieces of furniture share.

A robot climbs 0.2 m, which voxels round up to 0.4 m, so nothing wide enough to stand on is lower than `LOWEST_TOP`.
"""

import itertools

from imagenav_gym.houses import shapes
from imagenav_gym.houses.model import Model, Paint, Vector
from imagenav_gym.houses.style import Designer

LOWEST_TOP = 0.43
SIDES = (-1, 1)


def legs(d: Designer, m: Model, paint: Paint, width: float, depth: float, height: float, thickness: float) -> None:
    """Four legs, square, round or tapered, under the corners of a top of that size."""
    profile, sides = d.pick(((shapes.TUBE, 4), (shapes.TUBE, 6), (shapes.TAPER, 6), (shapes.TAPER, 4)))
    x, z = width / 2 - 0.7 * thickness, depth / 2 - 0.7 * thickness
    for across, deep in itertools.product(SIDES, SIDES):
        m.round(paint, (across * x, 0, deep * z), 1.3 * thickness, height, profile, sides)


def fronts(
    m: Model, paint: Paint, handle: Paint, at: Vector, width: float, height: float, columns: int = 1, rows: int = 1
) -> None:
    """Doors or drawers, with dark gaps between them, on the face whose bottom middle is `at`."""
    x, y, z = at
    wide, high = width / columns, height / rows
    m.panel(paint.shaded(0.52), (x, y, z + 0.002), width, height)
    for column, row in itertools.product(range(columns), range(rows)):
        middle, bottom = x + (column + 0.5) * wide - width / 2, y + row * high
        m.panel(paint, (middle, bottom + 0.007, z + 0.005), wide - 0.014, high - 0.014)
        if high < wide:
            m.panel(handle, (middle, bottom + 0.6 * high, z + 0.012), min(0.16, wide / 3), 0.022)
        else:
            level = min(max(1.0, bottom + 0.05), bottom + high - 0.19)
            m.panel(handle, (middle + (wide / 2 - 0.05) * (-1 if column % 2 else 1), level, z + 0.012), 0.022, 0.14)


def cabinet(d: Designer, category: str, width: float, height: float, depth: float, columns: int, rows: int) -> Model:
    """A carcass on legs or a plinth, with an overhanging top."""
    m, body = Model(category), d.casework()
    base = d.pick((0.06, 0.12, 0.16)) if height < 1.3 else 0.06
    if base > 0.1:
        legs(d, m, d.pick((d.wood(), d.metal())), width - 0.06, depth - 0.06, base, 0.04)
    else:
        m.box(body.shaded(0.5), (0, 0, -0.01), (width - 0.06, base, depth - 0.06))
    m.box(body, (0, base, -0.008), (width - 0.03, height - base - 0.03, depth - 0.016))
    m.box(d.pick((body, body, d.wood())), (0, height - 0.03, 0), (width, 0.03, depth))
    face = d.pick((body, body, body, d.casework()))
    at = (0, base + 0.02, depth / 2 - 0.016)
    fronts(m, face, d.metal(), at, width - 0.07, height - base - 0.07, columns, rows)
    return m
