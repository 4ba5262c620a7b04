"""Walk with the keyboard, beside the goal image and a map."""

import argparse
import contextlib
import os
from typing import Any

import gymnasium as gym

from imagenav_gym.commands.options import add_env_options, env_options
from imagenav_gym.envs.registration import ENVS
from imagenav_gym.errors import ImageNavError, check_options
from imagenav_gym.protocols import Action

KEYS = {  # by pygame's names
    **dict.fromkeys(["up", "w"], Action.FORWARD),
    **dict.fromkeys(["left", "a"], Action.LEFT),
    **dict.fromkeys(["right", "d"], Action.RIGHT),
    **dict.fromkeys(["page up", "r"], Action.LOOK_UP),
    **dict.fromkeys(["page down", "f"], Action.LOOK_DOWN),
    "space": Action.STOP,
}
BAR, FONT_SIZE, MARGIN = 56, 24, 8  # pixels
BACKGROUND, TEXT, FAINT = "#23272e", "#ffffff", "#aab2bd"
REPEAT = 200, 80  # milliseconds before a held key repeats, and between repeats


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_env_options(parser)
    parser.add_argument("--episode", type=int, metavar="N", help="the index of the first episode (default: any)")
    parser.add_argument("--seed", type=int, metavar="N", help="of the order of episodes")


class Game:
    """An environment, and what the player is told of it."""

    def __init__(self, env: Any, seed: int | None, episode: int | None) -> None:
        self.env = env
        self.begin(seed=seed, options={"episode": episode})
        look = "R/F: look up/down    " if Action.LOOK_UP in env.action_space else ""
        self.help = f"arrows or W/A/D: move    {look}space: stop    N: next episode    Esc: quit"

    def begin(self, **how: Any) -> None:
        _, self.info = self.env.reset(**how)
        self.steps, self.ended = 0, False

    def press(self, key: str) -> None:
        if key == "n":
            self.begin()
        elif key in KEYS and KEYS[key] in self.env.action_space and not self.ended:
            _, _, terminated, truncated, self.info = self.env.step(int(KEYS[key]))
            self.steps, self.ended = self.steps + 1, terminated or truncated
            if self.ended:
                print(self.status)

    @property
    def status(self) -> str:
        place = f"{self.steps} steps, {self.info['distance_to_goal']:.2f} m from the goal"
        if self.ended:
            return f"{'Success' if self.info['success'] else 'Failure'}: {place}, SPL {self.info['spl']:.2f}"
        return place + (", blocked" if self.info["collided"] else "")


def main(arguments: argparse.Namespace) -> None:
    pygame = _import_pygame()
    check_options([arguments.env], ENVS)
    with contextlib.ExitStack() as stack:
        stack.callback(pygame.quit)
        _open_display(pygame)
        env = stack.enter_context(gym.make(arguments.env, **env_options(arguments, render_mode="rgb_array")))
        game = Game(env, arguments.seed, arguments.episode)
        pygame.display.set_caption(arguments.env)
        pygame.key.set_repeat(*REPEAT)
        font = pygame.font.Font(None, FONT_SIZE)
        _show(pygame, font, game)
        while (event := pygame.event.wait(250)).type != pygame.QUIT:  # with a limit, so that Ctrl-C gets through
            if event.type == pygame.KEYDOWN:
                if event.key == pygame.K_ESCAPE:
                    break
                game.press(pygame.key.name(event.key))
            if event.type in (pygame.KEYDOWN, pygame.WINDOWEXPOSED):
                _show(pygame, font, game)


def _import_pygame() -> Any:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    try:
        import pygame
    except ImportError as error:
        raise ImageNavError("play needs pygame, which the extra `play` installs: pip install pygame-ce") from error
    return pygame


def _open_display(pygame: Any) -> None:
    remedy = "Run it on a desktop, or record a video with Gymnasium's RecordVideo."
    try:
        pygame.display.init()
        pygame.font.init()
    except pygame.error as error:
        raise ImageNavError(f"play cannot open a window ({error}). {remedy}") from error
    # With no display SDL draws into memory, and we would wait for a key for ever.
    if pygame.display.get_driver() in ("dummy", "offscreen") and not os.environ.get("SDL_VIDEODRIVER"):
        raise ImageNavError(f"play found no display. {remedy}")


def _show(pygame: Any, font: Any, game: Game) -> None:
    picture = pygame.surfarray.make_surface(game.env.render().swapaxes(0, 1))
    width, height = picture.get_size()
    window = pygame.display.get_surface() or pygame.display.set_mode((width, height + BAR))
    window.fill(BACKGROUND)
    window.blit(picture, (0, 0))
    for line, (text, colour) in enumerate([(game.status, TEXT), (game.help, FAINT)]):
        window.blit(font.render(text, True, colour), (MARGIN, height + MARGIN + line * FONT_SIZE))
    pygame.display.flip()
