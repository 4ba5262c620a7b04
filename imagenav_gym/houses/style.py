"""Taste: the colours and finishes of one house."""

import colorsys
from dataclasses import dataclass

from imagenav_gym.houses import textures
from imagenav_gym.houses.dice import Dice
from imagenav_gym.houses.model import Color, Paint
from imagenav_gym.houses.pictures import pattern

WHITE = Paint((0.95, 0.95, 0.93))
BLACK = Paint((0.07, 0.07, 0.08))
STEEL = Paint((0.68, 0.7, 0.72))
BRASS = Paint((0.76, 0.6, 0.28))
WOODS = (
    (0.86, 0.71, 0.5),
    (0.78, 0.6, 0.39),
    (0.7, 0.48, 0.28),
    (0.62, 0.41, 0.27),
    (0.5, 0.35, 0.24),
    (0.4, 0.29, 0.22),
    (0.68, 0.61, 0.53),
)
HUES = (0.0, 0.03, 0.05, 0.07, 0.11, 0.13, 0.22, 0.33, 0.45, 0.52, 0.57, 0.6, 0.62, 0.78, 0.96)
GARISH = {0.22: 0.75, 0.33: 0.55, 0.45: 0.75, 0.78: 0.45, 0.96: 0.8}  # hues that homes use at less saturation
WET_ROOMS = ("bathroom", "toilet", "laundry")


@dataclass(frozen=True)
class Finish:
    """A room's surfaces. `dado` covers the walls up to `dado_height`; `feature` replaces one wall's paint."""

    floor: Paint
    wall: Paint
    feature: Paint | None = None
    dado: Paint | None = None
    dado_height: float = 0.0


class Designer(Dice):
    """Dice that also hold what runs through a whole house, and draw colours and materials that go with it."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.variant = self.whole(0, textures.VARIANTS - 1)
        self.hues = [self.pick(HUES) for _ in range(3)]
        self.timber = self.pick(WOODS)
        self.plainness = self.pick((0.15, 0.3, 0.5, 0.9))  # the share of rooms in the house's own paint and floor
        self.base_wall = self._emulsion(self.color(0.02, 0.13, 0.9, 0.97, self.pick((0.09, 0.11, 0.13, 0.58))))
        self.base_floor = self._wooden_floor()
        self.trim = self.wood() if self.chance(0.25) else WHITE
        self.door = self.pick((self.trim, self.trim, self.wood(), Paint(self.muted())))
        self.door_panels = self.pick(((0, 0), (1, 2), (2, 2), (2, 3), (1, 4)))  # across, down
        self.glazing_bars = self.chance(0.4)
        self.cornice = self.chance(0.4)
        self.skirting = self.between(0.08, 0.14)

    def color(self, pale: float, vivid: float, dark: float, bright: float, hue: float | None = None) -> Color:
        """A colour within those saturations and values, usually in one of the house's hues."""
        if hue is None:
            hue = self.pick(self.hues if self.chance(0.5) else HUES)
        saturation = self.between(pale, vivid) * GARISH.get(hue, 1.0)
        return colorsys.hsv_to_rgb((hue + self.between(-0.015, 0.015)) % 1, saturation, self.between(dark, bright))

    def neutral(self, dark: float = 0.3, bright: float = 0.92) -> Color:
        return self.color(0.02, 0.18, dark, bright, self.pick((0.08, 0.1, 0.12, 0.6)))

    def pastel(self) -> Color:
        return self.color(0.1, 0.28, 0.78, 0.94)

    def muted(self) -> Color:
        return self.color(0.22, 0.5, 0.4, 0.75)

    def bold(self) -> Color:
        return self.color(0.45, 0.8, 0.5, 0.9)

    def any_color(self) -> Color:
        return self.pick((self.neutral, self.pastel, self.muted, self.bold))()

    def lamplight(self) -> Color:
        warmth = self.between(0.0, 0.2)
        return 1.05, 1.03 - 0.45 * warmth, 1.0 - warmth

    def wood(self) -> Paint:
        tone = self.timber if self.chance(0.5) else self.pick(WOODS)
        return Paint(tone, textures.grain(self.variant), 0.7).shaded(self.between(0.9, 1.08))

    def casework(self) -> Paint:
        """What a cupboard is made of: wood, or something painted."""
        if self.chance(0.55):
            return self.wood()
        return Paint(self.pick((WHITE.color, self.neutral(), self.muted(), self.pastel())))

    def metal(self) -> Paint:
        return self.pick((STEEL, BLACK.shaded(2), BRASS))

    def cloth(self, color: Color | None = None) -> Paint:
        color = color or self.pick((self.neutral, self.muted, self.muted, self.bold))()
        return Paint(color, textures.speckle(self.variant), 0.6)

    def print(self) -> Paint:
        """Patterned cloth."""
        ground, figure = self.shuffled((self.neutral(0.8, 0.97), self.pick((self.muted, self.bold))()))
        return Paint(texture=pattern(self, ground, figure), repeat=self.between(0.16, 0.34))

    def stone(self) -> Paint:
        return Paint(self.pick((self.neutral(0.15, 0.35), self.neutral(0.75, 0.97))), textures.speckle(0), 0.9)

    def wall_tiles(self) -> Paint:
        color = self.pick((WHITE.color, self.pastel(), self.pastel(), self.muted(), self.neutral(0.6)))
        return Paint(color, textures.tiles(self.pick((0, 1, 3))), self.between(0.6, 1.1))

    def _emulsion(self, color: Color) -> Paint:
        return Paint(color, textures.plaster(self.variant), 1.6)

    def _wallpaper(self) -> Paint:
        ground = self.pick((self.pastel(), self.neutral(0.8, 0.95)))
        figure = self.pick((Paint(ground).shaded(0.8).color, self.pastel(), self.color(0.15, 0.35, 0.6, 0.8)))
        return Paint(texture=pattern(self, ground, figure), repeat=self.between(0.25, 0.5))

    def _wooden_floor(self) -> Paint:
        if self.chance(0.2):
            return Paint(self.pick(WOODS[:5]), textures.parquet(self.variant), 1.4)
        return Paint(self.pick(WOODS), textures.planks(self.whole(0, textures.VARIANTS - 1)), 3.0).shaded(1.08)

    def _floor(self, kind: str) -> Paint:
        if kind in WET_ROOMS or self.chance({"kitchen": 0.7, "hall": 0.15}.get(kind, 0)):
            color = self.pick((self.neutral(0.4), self.neutral(0.7), self.pastel(), (0.72, 0.45, 0.33)))
            return Paint(color, textures.tiles(self.whole(0, textures.VARIANTS - 1)), self.between(1.1, 2.0))
        if kind in ("hall", "stairs") or self.chance(0.3 + 0.6 * self.plainness):
            return self.base_floor
        if kind not in ("kitchen", "dining_room") and self.chance(0.65):
            return self.cloth(self.pick((self.neutral(0.5, 0.85), self.color(0.15, 0.35, 0.45, 0.7))))._replace(
                repeat=1
            )
        return self._wooden_floor()

    def finish(self, kind: str) -> Finish:
        floor = self._floor(kind)
        if kind in WET_ROOMS:
            wall = self.pick((self.base_wall, self._emulsion(self.pastel())))
            return Finish(floor, wall, None, self.wall_tiles(), self.pick((1.15, 1.15, 2.0)))
        if self.chance(self.plainness):
            return Finish(floor, self.base_wall)
        scheme = self.between(0, 1)
        if scheme < 0.4:
            brick = Paint(self.pick(((0.85, 0.52, 0.4), (1.15, 1.13, 1.1))), textures.bricks(self.variant), 1.1)
            feature = self.pick((self._emulsion(self.muted()), self._emulsion(self.muted()), self._wallpaper(), brick))
            return Finish(floor, self.base_wall, feature)
        wall = self._wallpaper() if self.chance(0.3) else self._emulsion(self.pastel())
        if scheme < 0.8 or kind == "stairs":
            return Finish(floor, wall)
        panelling = Paint(self.pick((WHITE.color, self.muted(), self.timber)), textures.boards(self.variant), 0.6)
        return Finish(floor, wall, None, panelling, 0.86)
