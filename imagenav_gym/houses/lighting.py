"""Bakes light into vertex colours, room by room: lamps, daylight, dark corners and soft shadows."""

from collections.abc import Sequence

import numpy as np

from imagenav_gym.houses.mesh import Mesh, Placed, length
from imagenav_gym.houses.model import Box, Color, Vector
from imagenav_gym.houses.plan import Space

DAYLIGHT = (0.93, 0.98, 1.05)
CORNER_REACH = 0.55  # metres over which a corner darkens
SHADOW_REACH = 0.42


def _column(values: Sequence[float]) -> np.ndarray:
    return np.array(values, np.float32)[:, None]


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _fade(distance: np.ndarray, reach: float) -> np.ndarray:
    near = np.maximum(1 - distance / reach, 0)
    return near * near


def _source(points: np.ndarray, normals: np.ndarray, at: Vector, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """The light from a broad source, which halves at `reach`, and the unit vectors towards it."""
    towards = _column(at) - points
    distance = length(towards) + 0.01
    towards /= distance
    facing = np.maximum(_dot(towards, normals) * 0.8 + 0.2, 0)
    return facing / (1 + distance * distance / (reach * reach)), towards


def _corners(points: np.ndarray, normals: np.ndarray, room: Box) -> np.ndarray:
    """The share of light left by the room's floor, walls and ceiling."""
    gap = np.minimum(points - _column(room[:3]), _column(room[3:]) - points)
    left = 1 - _column((0.24, 0.22, 0.24)) * _fade(np.abs(gap), CORNER_REACH) * (1 - np.abs(normals)) * (gap > -0.02)
    return left[0] * left[1] * left[2]


def _shadows(probes: np.ndarray, owners: np.ndarray, casters: list[tuple[int, Placed]]) -> np.ndarray:
    """The share of light left by furniture, from how close each probe is to each piece's box."""
    left = np.ones(len(owners), np.float32)
    for owner, (model, pose, _, _) in casters:
        box = pose.around(model.boxes[0]._replace(y1=min(model.boxes[0].y1, model.bulk)))
        outside = np.maximum(np.maximum(_column(box[:3]) - probes, probes - _column(box[3:])), 0)
        shade = model.shadow * _fade(length(outside), SHADOW_REACH)
        shade[owners == owner] = 0
        left *= 1 - shade
    return np.maximum(left, 0.4)


def _room_light(mesh: Mesh, own: slice, space: Space, contents: list[tuple[int, Placed]], lamp: Color) -> np.ndarray:
    points, normals = mesh.points[:, own], mesh.normals[:, own]
    # Walls at right angles get different shares of the ambient light, so that every corner shows.
    ambient = 0.68 + 0.045 * normals[0] + 0.02 * normals[2] - 0.05 * np.abs(normals[2]) + 0.03 * np.abs(normals[1])
    light = _column([0.7 + 0.3 * channel for channel in lamp]) * ambient
    flow = np.zeros_like(points)  # points to where most light comes from
    sources: list[tuple[Vector, float, float, Color]] = []  # position, reach, power, colour
    for _, (model, pose, _, _) in contents:
        if model.bulb:
            x, y, z, _ = pose.moved(*model.bulb)
            overhead = model.category == "ceiling_lamp"
            sources.append(((x, y, z), 2.0, 0.42, lamp) if overhead else ((x, y, z), 0.6, 0.5, (1.0, 0.82, 0.55)))
    for wall in space.walls:
        for opening in wall.openings:
            if opening.kind == "window":
                x, y, z, _ = wall.pose.moved(opening.along, (opening.bottom + opening.top) / 2, -0.25)
                sources.append(((x, y, z), 2.3, 0.2 + 0.16 * opening.width, DAYLIGHT))
    exposure = 1 / (0.72 + 0.3 * _total([power * reach / 2 for _, reach, power, _ in sources]))
    for at, reach, power, color in sources:
        strength, towards = _source(points, normals, at, reach)
        strength *= power * exposure
        light += _column(color) * strength
        flow += towards * strength
    probes = points + normals * 0.06 + flow * (0.16 / (length(flow) + 0.02))
    casters = [(owner, item) for owner, item in contents if item.instance and item.model.shadow]
    light *= _corners(points, normals, space.box) * _shadows(probes, mesh.owner[own], casters)
    return np.minimum(light, 0.63 + 0.3 * light)


def _total(values: list[float]) -> float:
    """A sum in whole thousandths, because the rounding of `sum` on floats depends on the version of Python."""
    return sum(round(1000 * value) for value in values) / 1000


def bake(mesh: Mesh, placed: Sequence[Placed], spaces: Sequence[Space], lamps: Sequence[Color]) -> np.ndarray:
    """(3, V) uint8 colours. `placed` is in room order, and `lamps` is the colour of each room's lamplight."""
    starts = np.searchsorted(np.array([item.room for item in placed])[mesh.owner], np.arange(len(spaces) + 1))
    light = np.empty_like(mesh.colors)
    for room, (space, lamp) in enumerate(zip(spaces, lamps, strict=True)):
        own = slice(starts[room], starts[room + 1])
        contents = [(owner, item) for owner, item in enumerate(placed) if item.room == room]
        light[:, own] = _room_light(mesh, own, space, contents, lamp)
    return np.rint(np.clip(mesh.colors * np.where(mesh.glows, 1, light), 0, 1) * 255).astype(np.uint8)
