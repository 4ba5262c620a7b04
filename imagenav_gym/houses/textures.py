"""Grey, tiling textures that a paint's colour tints. Each comes in a few variants, which all houses share."""

import functools

import numpy as np

from imagenav_gym.houses.dice import Dice
from imagenav_gym.scenes.parts import Texture, Wrap

VARIANTS = 4


def to_texture(image: np.ndarray, wrap: Wrap = "repeat") -> Texture:
    """(H, W) or (H, W, 3) values from 0 to 1."""
    levels = np.rint(np.clip(image, 0, 1) * 255).astype(np.uint8)
    pixels = levels if levels.ndim == 3 else np.repeat(levels[..., None], 3, axis=2)
    pixels.flags.writeable = False
    return Texture(pixels, (wrap, wrap))


def ramp(size: int) -> np.ndarray:
    """The centres of `size` texels, from 0 to 1."""
    return (np.arange(size, dtype=np.float32) + 0.5) / size


def noise(d: Dice, size: int, rows: int, columns: int) -> np.ndarray:
    """(size, size) smooth, tiling noise from -0.5 to 0.5, with that many bumps down and across."""
    values = d.array(rows, columns) - 0.5
    for count in (rows, columns):
        at = ramp(size) * count
        cell, blend = at.astype(int), (at - np.floor(at))[:, None]
        blend = blend * blend * (3 - 2 * blend)
        values = (values[cell] * (1 - blend) + values[(cell + 1) % count] * blend).T
    return values


def _courses(
    d: Dice, size: int, rows: int, columns: int, shifts: np.ndarray, spread: float, joint: float
) -> np.ndarray:
    """Rows of blocks, each with its own shade, shifted by `shifts` texels and parted by joints one texel wide."""
    row, down = np.divmod(np.arange(size)[:, None], size // rows)
    column, across = np.divmod((np.arange(size) + shifts[row]) % size, size // columns)
    return np.where((down == 0) | (across == 0), joint, 0.97 - spread * d.array(rows, columns)[row, column])


@functools.cache
def planks(variant: int) -> Texture:
    d = Dice(variant)
    rows = 16 if variant % 2 else 32
    boards = _courses(d, 256, rows, 2 + 2 * (variant == 2), (d.array(rows) * 256).astype(int), 0.22, 0.66)
    return to_texture(boards + 0.12 * noise(d, 256, 128, 8))


@functools.cache
def parquet(variant: int) -> Texture:
    d = Dice(variant)
    strips = _courses(d, 128, 16, 4, np.zeros(16, int), 0.2, 0.68) + 0.1 * noise(d, 128, 64, 8)
    block = np.arange(128) // 32
    return to_texture(np.where((block + block[:, None]) % 2, strips, strips.T))


@functools.cache
def tiles(variant: int) -> Texture:
    """Squares, mottled slabs, a chequerboard, or offset oblongs."""
    d = Dice(variant)
    rows = 8 if variant == 3 else 4
    image = _courses(d, 128, rows, 4, np.arange(rows) % 2 * 16 * (variant == 3), 0.12 if variant == 1 else 0.05, 0.62)
    if variant == 2:
        block = np.arange(128) // 32
        image = image * np.where((block + block[:, None]) % 2, 1.0, 0.45)
    return to_texture(image + (0.1 if variant == 1 else 0.03) * noise(d, 128, 16, 16))


@functools.cache
def bricks(variant: int) -> Texture:
    d = Dice(variant)
    shades = _courses(d, 128, 16, 4, np.arange(16) % 2 * 16, 0.25, 1.35)
    return to_texture(0.75 * shades + 0.12 * noise(d, 128, 64, 32))


@functools.cache
def grain(variant: int) -> Texture:
    d = Dice(variant)
    return to_texture(0.9 + 0.14 * noise(d, 64, 32, 2) + 0.08 * noise(d, 64, 8, 2))


@functools.cache
def speckle(variant: int) -> Texture:
    """Carpet, plain cloth and stone, depending on the scale."""
    d = Dice(variant)
    return to_texture(0.92 + 0.13 * (d.array(64, 64) - 0.5) + 0.06 * noise(d, 64, 16, 16))


@functools.cache
def plaster(variant: int) -> Texture:
    d = Dice(variant)
    return to_texture(0.975 + 0.025 * noise(d, 64, 8, 8) + 0.02 * noise(d, 64, 32, 32))


@functools.cache
def boards(variant: int) -> Texture:
    """Upright panelling."""
    d = Dice(variant)
    return to_texture(np.where(np.arange(64) % 16 == 0, 0.72, 0.96) + 0.05 * noise(d, 64, 2, 16))
