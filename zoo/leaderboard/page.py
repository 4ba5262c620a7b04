"""The HTML page. It is one file that fetches nothing, and every value is escaped on its way in."""

import dataclasses
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from agents.evaluation.boards import Board, Entry
from agents.evaluation.navigation import NAVIGATION
from agents.evaluation.statistics import Estimate, group
from imagenav_gym.errors import ImageNavError
from zoo.leaderboard.charts import Chart, make_charts
from zoo.leaderboard.comparison import compare
from zoo.leaderboard.paths import Picture, draw_paths
from zoo.leaderboard.published import WARNING, published_for
from zoo.leaderboard.text import FEATURED, short_count
from zoo.tables import printable

log = logging.getLogger("imagenav_gym")

# A board's table has all its entries. These limits keep the rest legible, and the page quick to make and to open.
COMPARED = 16
MOST_GROUPS = 24
MOST_DRAWN = 24  # entries on the whole page


@dataclass(frozen=True)
class Section:
    board: Board
    featured: Sequence[Entry]
    charts: list[Chart]
    breakdowns: dict[str, dict[str, tuple[int, list[Estimate]]]]  # by field and value: the episodes, and the scores
    compared: Sequence[Entry]
    differences: list[list[list[dict[str, Any]]]]  # by two of the compared, and headline metric
    paths: list[tuple[Entry, list[Picture]]]
    no_paths: str  # why some are missing


def render_page(boards: Sequence[Board], paths: bool = True) -> str:
    sections: list[Section] = []
    for board in boards:
        room = MOST_DRAWN - sum(len(section.paths) for section in sections)
        sections.append(_section(board, room if paths and board.scoring is NAVIGATION else 0))
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["short_count"] = short_count
    return templates.get_template("page.html").render(
        sections=sections, published=published_for(boards), warning=WARNING
    )


def _section(board: Board, drawn: int) -> Section:
    featured, compared, breakdowns = board.entries[:FEATURED], board.entries[:COMPARED], {}
    for field in board.scoring.groups:
        if 1 < len(groups := group(board.result.episodes, field, board.scoring)) <= MOST_GROUPS:
            breakdowns[field] = {
                name: (len(members), [entry.over(members) for entry in featured]) for name, members in groups.items()
            }
    differences = [[list(map(dataclasses.asdict, compare(one, other))) for other in compared] for one in compared]
    paths, no_paths = [], ""
    for entry in sorted(featured, key=lambda entry: not entry.is_ranked)[:drawn]:
        try:
            paths.append((entry, draw_paths(entry)))
        except ImageNavError as error:
            no_paths = "Some paths are left out: their scenes were missing or different where this page was made."
            log.warning(printable(f"No paths for {entry.files[0].path}. {error}"))
    return Section(board, featured, make_charts(board, featured), breakdowns, compared, differences, paths, no_paths)
