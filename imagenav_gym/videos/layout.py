"""A video's frame: a heading, a row of captioned panels, and a legend."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from imagenav_gym.envs.drawing import BACKGROUND

PAPER, TEXT, FAINT = "#14171c", "#f2f4f7", "#9aa3b0"
GAP, BAND = 12, 40  # pixels around a panel, and above and below the row


@dataclass(frozen=True)
class Panel:
    picture: Image.Image
    caption: str = ""
    """At the left, under the picture."""
    note: str = ""
    """At the right."""
    colour: str = FAINT
    """The note's."""


def lay_out(panels: Sequence[Panel], title: str, status: str = "", legend: Mapping[str, str] = {}) -> np.ndarray:
    """(H, W, 3) uint8. `legend` gives the colour of each name, and follows the last panel's caption."""
    height = max(panel.picture.height for panel in panels)
    frame = Image.new("RGB", (sum(panel.picture.width + GAP for panel in panels) + GAP, height + 2 * BAND), PAPER)
    taken = write(frame, (frame.width - GAP, BAND // 2), status, TEXT, 16, right=True)
    write(frame, (GAP, BAND // 2), title, TEXT, 16, room=frame.width - taken - 4 * GAP)
    left, line = GAP, BAND + height + BAND // 2
    for panel in panels:
        frame.paste(panel.picture, (left, BAND))
        taken = write(frame, (left + panel.picture.width, line), panel.note, panel.colour, right=True)
        end = left + write(frame, (left, line), panel.caption, FAINT, room=panel.picture.width - taken - GAP)
        left += panel.picture.width + GAP
    for name, colour in legend.items():
        ImageDraw.Draw(frame).rectangle((end, line - 4, end + 8, line + 4), colour)
        end += 14 + write(frame, (end + 14, line), name, FAINT) + GAP
    return np.asarray(frame)


def write(
    image: Image.Image,
    at: tuple[int, int],
    text: str,
    colour: str,
    size: int = 14,
    right: bool = False,
    room: int | None = None,
) -> int:
    """One line, whose middle is at that height, cut to `room` pixels. Gives its width."""
    mask = _lettering(text, size)
    width = mask.width if room is None else max(min(mask.width, room), 0)
    image.paste(colour, (at[0] - width * right, at[1] - size), mask.crop((0, 0, width, mask.height)))
    return width


def banner(picture: Image.Image, text: str, colour: str) -> None:
    """A verdict across the foot of a picture."""
    width, height = picture.size
    ImageDraw.Draw(picture, "RGBA").rectangle((0, height - BAND, width, height), f"{colour}e6")
    write(picture, ((width - _lettering(text, 17).width) // 2, height - BAND // 2), text, TEXT, 17)


def boxed(picture: Image.Image, size: tuple[int, int]) -> Image.Image:
    """In the middle of a panel of this size."""
    box = Image.new("RGB", size, BACKGROUND)
    box.paste(picture, ((box.width - picture.width) // 2, (box.height - picture.height) // 2))
    return box


@functools.lru_cache(256)
def _lettering(text: str, size: int) -> Image.Image:
    """Cached, since most words stay from frame to frame, and drawing them takes longer than drawing the view."""
    font, text = _font(size), " ".join(text.split())
    mask = Image.new("L", (round(font.getlength(text)), 2 * size))
    ImageDraw.Draw(mask).text((0, size), text, 255, font, "lm")
    return mask


_font = functools.cache(ImageFont.load_default)
