"""Pictures of what pre-training has taught, as (height, width, 3) uint8 arrays."""

import colorsys
import math
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from agents.debit.sizes import GRID, RESOLUTION
from imagenav_gym.datasets.pair_labels import VISIBLE, Pairs
from imagenav_gym.datasets.pairs import PairSampler

EXAMPLES = 6
CANDIDATES = 60
STEPS = 10
WALKS = 6
LINES = 12
GAP = 6
MARGIN = 84
"""For the rows' names."""
SHARPNESS = 2
"""Lines are drawn this many times larger, then reduced, because Pillow does not smooth them."""
TRUE, PREDICTED, INK, PAPER, RULE = "#1a7f37", "#d1242f", "#1f2328", "#ffffff", "#d0d7de"


def examples(sampler: PairSampler) -> Pairs:
    """A few fixed pairs that overlap well, but not wholly."""
    pairs = Pairs.join(list(sampler.fixed(CANDIDATES)))
    chosen = np.argsort(np.abs(pairs.visibility - 0.6), kind="stable")[:EXAMPLES]
    return Pairs(*(field[chosen] for field in pairs))


def example_walk(sampler: PairSampler) -> Pairs:
    """Of a few fixed approaches, the one whose goal is in sight the longest."""
    walks = (sampler.approach(STEPS, seed) for seed in range(WALKS))
    return max(walks, key=lambda walk: (walk.visibility > VISIBLE).sum())


def sheet(rows: Mapping[str, Sequence[np.ndarray] | np.ndarray]) -> np.ndarray:
    """Named rows of equally wide images."""
    return np.vstack([_row(name, images) for name, images in rows.items()])


def correspondences(pairs: Pairs, strengths: np.ndarray) -> np.ndarray:
    """The paper's Figure 3: lines for the strongest of (N, own patch, goal patch), at most one from each own patch."""
    side, panels = 2 * RESOLUTION * SHARPNESS, []
    for images, strength in zip(pairs.images, strengths, strict=True):
        panel = Image.fromarray(np.vstack(images)).resize((side, 2 * side), Image.Resampling.BICUBIC)
        draw, strongest = ImageDraw.Draw(panel), np.sort(np.argsort(-strength.max(1))[:LINES])
        draw.line([(0, side), (side, side)], PAPER, GAP)
        for index, patch in enumerate(strongest):
            cells = (patch % GRID, patch // GRID), divmod(GRID**2 + strength[patch].argmax(), GRID)[::-1]
            ends = [((column + 0.5) * side / GRID, (row + 0.5) * side / GRID) for column, row in cells]
            colour = tuple(round(255 * value) for value in colorsys.hsv_to_rgb(index / LINES, 1, 1))
            draw.line(ends, colour, 3)
            for end in ends:
                draw.circle(end, 8, colour, INK, 2)
        panels.append(np.split(np.asarray(panel.reduce(SHARPNESS)), 2))
    own, goal = zip(*panels, strict=True)
    return np.vstack([_row("own view", own, gap=0), _row("goal", goal)])


def episode(pairs: Pairs, translation: np.ndarray, rotation: np.ndarray, visibility: np.ndarray) -> np.ndarray:
    """Steps towards one goal, with the true pose and visibility in green and the predicted ones in red."""
    steps = range(len(visibility))
    reach = 1 + max(1.0, float(np.linalg.norm(pairs.translation[pairs.visibility > VISIBLE], axis=1).max(initial=0)))
    poses = [
        _plan((pairs.translation[step], pairs.rotation[step]), (translation[step], rotation[step]), reach, shown)
        for step, shown in zip(steps, visibility > VISIBLE, strict=True)
    ]
    bars = [_bars(pairs.visibility[step], visibility[step], pairs.distance[step]) for step in steps]
    rows = {"goal": pairs.images[:, 1], "own view": pairs.images[:, 0]}
    return sheet({**rows, "goal's pose\nfrom above,\n1 m rings": poses, "visibility": bars})


def _row(name: str, images: Sequence[np.ndarray] | np.ndarray, gap: int = GAP) -> np.ndarray:
    height, width, _ = images[0].shape
    row = Image.new("RGB", (MARGIN + len(images) * (width + GAP), height + gap), PAPER)
    ImageDraw.Draw(row).text((GAP, height / 2), name, INK, ImageFont.load_default(13), "lm")
    for index, image in enumerate(images):
        row.paste(Image.fromarray(image), (MARGIN + index * (width + GAP), 0))
    return np.asarray(row)


def _plan(true: Sequence[np.ndarray], predicted: Sequence[np.ndarray], reach: float, shown: bool) -> np.ndarray:
    """The own camera looks up from the centre. The prediction is drawn only if the goal is predicted to be visible."""
    side = RESOLUTION * SHARPNESS
    plan, scale = Image.new("RGB", (side, side), PAPER), side / 2 / reach
    draw = ImageDraw.Draw(plan)
    for metres in range(1, math.ceil(reach)):
        draw.circle((side / 2, side / 2), metres * scale, None, RULE, 2)
    draw.rectangle((0, 0, side - 1, side - 1), None, RULE, 2)
    cameras = [((np.zeros(3), np.eye(3)), INK, 6), (true, TRUE, 9), (predicted, PREDICTED, 5)]
    for (position, turn), colour, radius in cameras[: 2 + shown]:
        place = side / 2 + scale * position[::2]
        draw.line([tuple(place), tuple(place - 32 * turn[::2, 2])], colour, radius - 1)
        draw.circle(tuple(place), radius, colour)
    return np.asarray(plan.reduce(SHARPNESS))


def _bars(true: float, predicted: float, distance: float) -> np.ndarray:
    bars, font = Image.new("RGB", (RESOLUTION, 68), PAPER), ImageFont.load_default(13)
    draw = ImageDraw.Draw(bars)
    for top, name, value, colour in (0, "true", true, TRUE), (25, "predicted", predicted, PREDICTED):
        draw.text((0, top), f"{name} {value:.2f}", colour, font)
        draw.rectangle((0, top + 16, RESOLUTION, top + 21), RULE)
        draw.rectangle((0, top + 16, np.nan_to_num(value) * RESOLUTION, top + 21), colour)
    draw.text((0, 50), f"{distance:.1f} m to go", INK, font)
    return np.asarray(bars)
