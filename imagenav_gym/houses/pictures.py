"""Colour images, drawn anew for each use: paintings, patterns, rugs, book spines and the view from a window."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from imagenav_gym.houses.dice import Dice
from imagenav_gym.houses.model import Color
from imagenav_gym.houses.textures import noise, ramp, to_texture
from imagenav_gym.scenes.parts import Texture

SIZE = 128
X, Y = ramp(SIZE)[None, :], ramp(SIZE)[:, None]  # from the top left corner
Colors = Sequence[Color]


def _filled(color: Color) -> np.ndarray:
    return np.full((SIZE, SIZE, 3), color, np.float32)


def _halved(image: np.ndarray) -> np.ndarray:
    """At half the size, which smooths the edges of shapes."""
    rows = image[::2] + image[1::2]
    return (rows[:, ::2] + rows[:, 1::2]) / 4


def _blend(first: Color, second: Color, share: np.ndarray) -> np.ndarray:
    """From one colour to another, by shares given for each texel or for each row."""
    image = np.empty((len(share), len(share), 3), np.float32)
    for channel, (start, end) in enumerate(zip(first, second, strict=True)):
        image[..., channel] = start + (end - start) * share
    return image


def _oval(x: float, y: float, across: float, down: float) -> np.ndarray:
    u, v = (X - x) / across, (Y - y) / down
    return u * u + v * v < 1


def _oblong(x: float, y: float, across: float, down: float) -> np.ndarray:
    return (np.abs(X - x) < across) & (np.abs(Y - y) < down)


def _zigzag(values: np.ndarray) -> np.ndarray:
    """A triangle wave of period 1, from 1 at whole numbers to 0 between them."""
    return np.abs(2 * (values - np.floor(values)) - 1)


def _skyline(d: Dice, level: float, height: float, bumps: int) -> np.ndarray:
    """Everything below a wavy line."""
    return level + height * noise(d, SIZE, 1, bumps)[:1] < Y


def _landscape(d: Dice, colors: Colors) -> np.ndarray:
    image = _blend(d.pick(((0.35, 0.55, 0.85), colors[0])), d.pick(((0.98, 0.8, 0.55), (0.9, 0.93, 0.95))), Y * 1.5)
    image[_oval(d.between(0.2, 0.8), d.between(0.15, 0.4), 0.08, 0.09)] = (1.0, 0.93, 0.7)
    for layer in range(3):
        ridge = _skyline(d, 0.45 + 0.17 * layer, d.between(0.1, 0.45), d.whole(2, 6))
        image[ridge] = [channel * (0.95 - 0.22 * layer) for channel in colors[layer + 1]]
    return image


def _abstract(d: Dice, colors: Colors) -> np.ndarray:
    image = _filled(colors[0])
    for index in range(d.whole(3, 7)):
        size = d.between(0.08, 0.3)
        mask = d.pick((_oval, _oblong))(d.between(0.15, 0.85), d.between(0.15, 0.85), size, size * d.between(0.6, 1.5))
        image[mask] = colors[1 + index % 4]
    return image


def _marbled(d: Dice, colors: Colors) -> np.ndarray:
    field = noise(d, SIZE, d.whole(2, 5), d.whole(2, 4)) + 0.5 + Y * d.between(0, 1)
    return np.array(colors, np.float32)[(field * d.between(3, 6)).astype(int) % len(colors)]


def _portrait(d: Dice, colors: Colors) -> np.ndarray:
    image = _blend(colors[0], colors[1], Y)
    people = d.whole(1, 3)
    for person in range(people):
        x, y, size = (person + 0.5) / people, d.between(0.35, 0.5), 0.2 - 0.035 * people
        image[_oval(x, 1.0, 2 * size, 0.97 - y - size)] = colors[2 + person]
        image[_oval(x, y - 0.03, 1.2 * size, 1.3 * size)] = d.pick(
            ((0.1, 0.08, 0.07), (0.4, 0.24, 0.1), (0.8, 0.7, 0.4))
        )
        image[_oval(x, y + 0.02, 0.9 * size, 1.1 * size)] = d.pick(
            ((0.93, 0.75, 0.62), (0.72, 0.5, 0.35), (0.45, 0.3, 0.2))
        )
    return image


def _flowers(d: Dice, colors: Colors) -> np.ndarray:
    image = _filled(colors[0])
    image[_oblong(0.5, 1, 1, d.between(0.1, 0.25))] = colors[1]
    image[_oval(0.5, 0.73, d.between(0.1, 0.18), 0.19)] = colors[2]
    for index in range(12):
        size = d.between(0.05, 0.1)
        color = (0.2, 0.42, 0.2) if index < 5 else colors[3 + index % 2]
        image[_oval(d.between(0.25, 0.75), d.between(0.18, 0.52), size, size)] = color
    return image


def _town(d: Dice, colors: Colors) -> np.ndarray:
    image = _blend(colors[0], (0.95, 0.9, 0.8), Y)
    lit = (_zigzag(X * 16) > 0.5) & (_zigzag(Y * 8) > 0.7)
    for index in range(8):
        block = _oblong(d.between(0, 1), 1, d.between(0.06, 0.13), d.between(0.25, 0.8))
        image[block] = colors[1 + index % 4]
        image[block & lit] = (0.98, 0.92, 0.7)
    return image


def _poster(d: Dice, colors: Colors) -> np.ndarray:
    image = _filled(colors[0])
    x, size = d.between(0.35, 0.65), d.between(0.24, 0.34)
    for ring in range(d.whole(1, 4)):
        image[_oval(x, 0.38, size * (1 - ring / 4), size * (1 - ring / 4))] = colors[1 + ring]
    letters = d.array(1, SIZE // 4).repeat(4, axis=1) > 0.25
    for line in range(2):
        image[_oblong(0.5, 0.8 + 0.1 * line, d.between(0.2, 0.4), 0.025) & letters] = colors[1]
    return image


GENRES: tuple[Callable[[Dice, Colors], np.ndarray], ...] = (
    _landscape,
    _landscape,
    _abstract,
    _marbled,
    _portrait,
    _flowers,
    _town,
    _poster,
)


def painting(d: Dice, colors: Colors) -> Texture:
    """A picture in five colours, of which the first is its ground."""
    image = _halved(d.pick(GENRES)(d, colors))
    return to_texture(image * (0.96 + 0.07 * d.array(SIZE // 2, SIZE // 2, 1)), "clamp")


def _motif(d: Dice, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """How much of the figure's colour each point takes, in a pattern of period 1."""
    u, v = _zigzag(x), _zigzag(y)
    size = d.between(0.3, 0.6)
    motifs: tuple[Callable[[], np.ndarray], ...] = (
        lambda: (u < size) & (v < 2),  # stripes
        lambda: 0.5 * (u < size) + 0.5 * (v < size),  # gingham
        lambda: (u * u + v * v < size * size / 2) | ((1 - u) * (1 - u) + (1 - v) * (1 - v) < size * size / 2),  # dots
        lambda: np.abs(u + v - 1) < size / 3,  # trellis
        lambda: _zigzag(y + u / 2) < size,  # chevrons
        lambda: (u + v < size * 1.3) & (u + v > size / 2) | (u + v > 1.75),  # diamonds
        lambda: np.abs(u * u + v * v - 0.7) < size / 2,  # rings
    )
    return d.pick(motifs)().astype(np.float32)


def pattern(d: Dice, ground: Color, figure: Color) -> Texture:
    """One repeat of a wallpaper or a printed cloth."""
    return to_texture(_blend(ground, figure, _halved(_motif(d, X, Y))))


def carpet(d: Dice, colors: Colors) -> Texture:
    """A rug in three colours: a patterned field, perhaps with borders and a medallion."""
    image = _blend(colors[0], colors[1], _motif(d, X * d.whole(3, 8), Y * d.whole(3, 6)) * d.between(0.3, 0.9))
    if d.chance(0.45):
        for ring, size in enumerate((0.3, 0.22, 0.1)):
            image[np.abs(X - 0.5) + np.abs(Y - 0.5) < size] = colors[2 - ring]
    if d.chance(0.75):
        for ring, size in enumerate((0.39, 0.41, 0.47)):
            image[~_oblong(0.5, 0.5, size + 0.02, size)] = colors[(1 + ring) % 3]
    return to_texture(image * (0.92 + 0.14 * d.array(SIZE, SIZE, 1)), "clamp")


def spines(d: Dice, colors: Colors) -> Texture:
    """A row of books."""
    book = np.cumsum(d.array(SIZE) > 0.85)
    image = np.array(colors, np.float32)[(d.array(SIZE + 1) * len(colors)).astype(int)[book]] * np.ones((SIZE, 1, 1))
    image[(np.abs(Y - d.array(SIZE + 1)[book]) < 0.05) & (book % 3 > 0)] = (0.85, 0.8, 0.65)
    image[:, 1:][:, book[1:] != book[:-1]] *= 0.5
    return to_texture(_halved(image))


def outdoors(d: Dice, upstairs: bool) -> Texture:
    """Sky and clouds over hills, neighbours' houses, trees and a lawn."""
    horizon = d.between(0.6, 0.7) + 0.13 * upstairs
    image = _blend((0.55, 0.74, 0.98), (0.93, 0.96, 1.0), np.minimum(Y / horizon, 1))
    image += (1 - image) * np.clip(4 * noise(d, SIZE, 8, 3), 0, 1)[..., None]
    image[_skyline(d, horizon - 0.07, 0.16, 3)] = (0.62, 0.74, 0.72)
    image[_oblong(0.5, 1, 1, 1 - horizon)] = (0.56, d.between(0.7, 0.8), 0.38)
    for _ in range(d.whole(0, 2)):
        x, half, eaves = d.between(0, 1), d.between(0.1, 0.18), horizon - d.between(0.08, 0.16)
        image[_oblong(x, eaves + 0.1, half, 0.1)] = d.pick(((0.95, 0.92, 0.85), (0.8, 0.55, 0.45), (0.9, 0.82, 0.6)))
        image[(eaves >= Y) & (eaves - 0.12 < Y) & (np.abs(X - x) < half + 0.02 + 0.7 * (Y - eaves))] = (
            0.55,
            0.38,
            0.35,
        )
        image[_oblong(x, eaves + 0.08, half * 0.7, 0.03) & (np.abs(X - x) > half * 0.25)] = (0.35, 0.42, 0.5)
    leaves = noise(d, SIZE, 16, 16)
    for _ in range(d.whole(1, 4)):
        x, size, green = d.between(0, 1), d.between(0.08, 0.2), d.between(0.5, 0.68)
        image[_oblong(x, horizon, 0.012, 0.12)] = (0.4, 0.32, 0.25)
        u, v = X - x, (Y - horizon + size + 0.04) * 0.8
        crown = u * u + v * v < size * size * (1 + leaves)
        image[crown] = np.array((d.between(0.3, 0.5), green, 0.3), np.float32) * (1 + 0.6 * leaves[crown])[:, None]
    hedge = _skyline(d, horizon + 0.24, 0.06, 16)
    image[hedge] = np.array((0.33, 0.52, 0.3), np.float32) * (1 + 0.5 * leaves[hedge])[:, None]
    return to_texture(image, "clamp")


@functools.cache
def sheen() -> Texture:
    """Streaks of light, for mirrors and dark screens."""
    streak = np.maximum(1 - 7 * np.abs(X + Y - 0.75), 0) + np.maximum(0.6 - 12 * np.abs(X + Y - 1.1), 0)
    return to_texture(0.9 - 0.2 * Y + 0.16 * streak, "clamp")
